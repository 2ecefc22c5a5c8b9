//! Authentication: by the connection's certificate, then by a bearer token, and else as the anonymous user.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::RwLock;
use pintle_object::{ApiError, Str};
use pintle_registry::{Authenticate, Credentials, Registry, Result, User};
use pintle_runtime::pki::CertificateDer;
use pintle_runtime::tls::ClientAuthority;

pub(crate) const CREDENTIAL_ID: &str = "authentication.kubernetes.io/credential-id";

pub struct Gate {
    authority: RwLock<ClientAuthority>,
    tokens: Arc<dyn Authenticate>,
    anonymous: Arc<User>,
}

/// What a connection's certificate proves. It is worked out once for the connection.
pub struct Client(Proof);

enum Proof {
    None,
    Refused,
    Of { user: Arc<User>, until: SystemTime },
}

impl Gate {
    pub fn new(authority: ClientAuthority, tokens: Arc<dyn Authenticate>) -> Gate {
        let anonymous = Arc::new(User::new(User::ANONYMOUS, &[User::UNAUTHENTICATED]));
        Gate { authority: RwLock::new(authority), tokens, anonymous }
    }

    /// New connections are checked against this authority.
    pub fn trust(&self, authority: ClientAuthority) {
        *self.authority.write() = authority;
    }

    /// `chain` is what the client sent in a handshake that proved it to hold the first certificate's key.
    pub fn client(&self, chain: &[CertificateDer<'static>]) -> Client {
        if chain.is_empty() {
            return Client(Proof::None);
        }
        Client(match self.authority.read().verify(chain, SystemTime::now()) {
            Ok(identity) if identity.common_name.is_empty() => Proof::None,
            Ok(identity) => {
                let mut user = User {
                    name: identity.common_name.into(),
                    groups: identity.organizations.iter().map(Str::from).collect(),
                    extra: [(CREDENTIAL_ID.into(), vec![format!("X509SHA256={}", identity.fingerprint).into()])].into(),
                    ..User::default()
                };
                mark_authenticated(&mut user);
                Proof::Of { user: Arc::new(user), until: identity.not_after }
            }
            Err(error) => {
                tracing::info!("a client's certificate was refused: {error}");
                Proof::Refused
            }
        })
    }

    /// Credentials that are presented and do not hold get 401, never the anonymous user's rights.
    pub async fn authenticate(
        &self,
        registry: &Arc<Registry>,
        client: &Client,
        token: Option<&str>,
    ) -> Result<Arc<User>> {
        match (&client.0, token) {
            (Proof::Of { user, until }, _) if SystemTime::now() <= *until => Ok(user.clone()),
            (Proof::None, None) => Ok(self.anonymous.clone()),
            (_, None) => Err(ApiError::unauthorized()),
            (_, Some(token)) => match self.tokens.authenticate(registry, Credentials::Token(token, &[])).await {
                Ok(Some(authenticated)) => Ok(authenticated.user),
                Ok(None) => Err(ApiError::unauthorized()),
                Err(why) => {
                    tracing::info!("a client's token was refused: {why}");
                    Err(ApiError::unauthorized())
                }
            },
        }
    }
}

/// Adds the group of all who have proved who they are, unless the user says otherwise.
pub(crate) fn mark_authenticated(user: &mut User) {
    if user.name != User::ANONYMOUS && !user.is_in(User::AUTHENTICATED) && !user.is_in(User::UNAUTHENTICATED) {
        user.groups.push(User::AUTHENTICATED.into());
    }
}

pub(crate) fn service_account_groups(namespace: &str) -> Vec<Str> {
    vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}").into()]
}
