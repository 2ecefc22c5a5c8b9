//! TLS from an operator's files, which are read again when they change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{ClientAuthority, RequiredClients, ServerTls, TlsOptions};
use crate::files::plain;
use crate::pki::PkiError;

/// Polling also sees a changed link or mount, which is how Kubernetes replaces a secret's files.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub clients: Option<ClientFiles>,
}

/// Makes the handshake refuse every client that these do not admit.
#[derive(Clone, Debug, Default)]
pub struct ClientFiles {
    pub authority: PathBuf,
    /// A certificate revocation list, in DER or PEM.
    pub revoked: Option<PathBuf>,
    /// If there are any, a client's certificate must be valid for one of them.
    pub hosts: Vec<String>,
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {}", path.display(), plain(&error)))
}

fn unfit(path: &Path) -> impl Fn(PkiError) -> String {
    move |error| format!("cannot use {}: {error}", path.display())
}

impl ClientFiles {
    pub fn load(&self) -> Result<RequiredClients, String> {
        let authority = ClientAuthority::new(&read(&self.authority)?).map_err(unfit(&self.authority))?;
        let revoked =
            self.revoked.as_ref().map(|path| RequiredClients::read_revoked(&read(path)?).map_err(unfit(path)));
        Ok(RequiredClients { authority, revoked: revoked.transpose()?.unwrap_or_default(), hosts: self.hosts.clone() })
    }
}

impl TlsFiles {
    /// Reads the files, and goes on doing so for as long as the Tokio runtime runs. Files that cannot be used, as
    /// between the writing of a certificate and of its key, leave the earlier ones in force.
    pub fn follow(self, options: &TlsOptions) -> Result<ServerTls, String> {
        let mut seen = self.contents();
        let tls = ServerTls::with_options(&read(&self.certificate)?, &read(&self.key)?, options);
        let tls = tls.map_err(|error| self.unfit_pair(error))?;
        self.load_clients(&tls)?;
        let shared = Arc::new((self, tls.clone()));
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(POLL).await;
                let shared = shared.clone();
                match tokio::task::spawn_blocking(move || shared.0.reload(&shared.1, &seen)).await {
                    Ok(contents) => seen = contents,
                    Err(_) => return,
                }
            }
        });
        Ok(tls)
    }

    fn contents(&self) -> Vec<Option<Vec<u8>>> {
        let of_clients = self.clients.iter().flat_map(|clients| clients.revoked.iter().chain([&clients.authority]));
        [&self.certificate, &self.key].into_iter().chain(of_clients).map(|path| read(path).ok()).collect()
    }

    fn reload(&self, tls: &ServerTls, seen: &[Option<Vec<u8>>]) -> Vec<Option<Vec<u8>>> {
        let contents = self.contents();
        if contents != seen {
            let own =
                || tls.set_certificate(&read(&self.certificate)?, &read(&self.key)?).map_err(|e| self.unfit_pair(e));
            match own().and(self.load_clients(tls)) {
                Ok(()) => tracing::info!("read the changed TLS files"),
                Err(error) => tracing::warn!("{error}; what was read before stays in use"),
            }
        }
        contents
    }

    fn load_clients(&self, tls: &ServerTls) -> Result<(), String> {
        self.clients.iter().try_for_each(|clients| clients.load().map(|clients| tls.require_clients(clients)))
    }

    fn unfit_pair(&self, error: PkiError) -> String {
        format!("cannot use {} with {}: {error}", self.certificate.display(), self.key.display())
    }
}
