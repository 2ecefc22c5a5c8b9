//! Puts the parts of `pintle up` together, and runs them until it is time to stop.

use std::sync::Arc;
use std::time::Duration;

use pintle_access::{Gate, Rbac, Tokens};
use pintle_bootstrap::Facts;
use pintle_kinds::Settings;
use pintle_registry::{Registry, Setup};
use pintle_runtime::Shutdown;
use pintle_runtime::serve::{self, Listener};
use pintle_runtime::tls::{ClientAuthority, ServerTls};
use pintle_storage::Embedded;
use pintle_store::{Config, Store};

use super::Options;
use super::credentials::Credentials;
use crate::Failure;

const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
/// At least this much history is kept, for watches and for the pages of lists.
const COMPACTION_INTERVAL: Duration = Duration::from_secs(300);

/// A server that is ready, and whose clients wait until it runs.
pub(super) struct Server {
    store: Store,
    listener: Listener,
    credentials: Credentials,
    tls: ServerTls,
    gate: Arc<Gate>,
    registry: Arc<Registry>,
    facts: Facts,
    shutdown: Shutdown,
}

impl Server {
    pub async fn start(options: &Options, shutdown: Shutdown) -> Result<Server, Failure> {
        // The store comes first: its lock keeps a second process away from the keys and the kubeconfig too.
        let store = Store::open(Config { unsafe_no_fsync: !options.durable, ..Config::new(&options.data_dir) }).await?;
        let listener = serve::bind(options.address)?;
        let credentials = Credentials::new(options, listener.address());
        let pki = credentials.ensure().await?;
        let tokens = Arc::new(Tokens::new(ISSUER, &pki.token_key)?);

        let settings = Settings::default();
        let mut setup = Setup::new(Arc::new(Embedded(store.clone())), "/registry");
        pintle_kinds::install(&mut setup, &settings)?;
        pintle_kinds_auth::install_tokens(&mut setup, tokens.clone(), tokens.clone());
        let admission = pintle_admission::Config { enable: vec!["NodeRestriction".into()], ..Default::default() };
        pintle_admission::install(&mut setup, &admission)?;
        let registry = setup.finish(Box::new(Rbac));

        let facts = Facts {
            address: credentials.address(),
            service_ranges: settings.service_ranges,
            client_ca: pki.ca.certificate.clone(),
            housekeeping: options.housekeeping,
        };
        let ensured = pintle_bootstrap::ensure(&registry, &facts).await;
        ensured.map_err(|error| format!("cannot create the cluster's first objects: {error}"))?;
        Ok(Server {
            tls: ServerTls::new(pki.serving.certificate.as_bytes(), pki.serving.key.as_bytes())?,
            gate: Arc::new(Gate::new(ClientAuthority::new(pki.ca.certificate.as_bytes())?, tokens)),
            store,
            listener,
            credentials,
            registry,
            facts,
            shutdown,
        })
    }

    pub fn url(&self) -> String {
        self.credentials.url()
    }

    /// Returns after the signal to stop, or with the reason why the store cannot go on.
    pub async fn run(self) -> Result<(), Failure> {
        let Server { store, listener, credentials, tls, gate, registry, facts, shutdown } = self;
        let mut chores = tokio::task::JoinSet::new();
        chores.spawn(pintle_storage::compact_forever(registry.backend().clone(), COMPACTION_INTERVAL));
        chores.spawn(credentials.renew_forever(tls.clone(), gate.clone()));
        let api = pintle_apiserver::Server::new(registry.clone(), gate, facts.address.to_string(), shutdown.clone());
        chores.spawn(pintle_extensions::run(registry.clone()));
        chores.spawn(pintle_bootstrap::maintain(registry, facts));
        let serving = tokio::spawn(listener.serve(Some(tls), shutdown, move |peer| api.connection(&peer)));
        let outcome = tokio::select! {
            served = serving => Ok(served??),
            failure = store.failed() => Err(failure.into()),
        };
        chores.abort_all();
        store.shutdown().await;
        outcome
    }
}
