//! The Kubernetes API over HTTP: filters in request order, routes, discovery, and the forms that replies take.
//!
//! It knows no single kind's rules. Every verb is the registry's.

mod body;
mod discovery;
mod filters;
mod health;
mod negotiate;
mod openapi;
mod paths;
mod render;
mod request;
mod resources;
mod respond;
mod watch;

use std::sync::Arc;

use pintle_access::Gate;
use pintle_registry::Registry;
use pintle_runtime::Shutdown;
use pintle_runtime::serve::{Handler, Peer};
use tokio::sync::Semaphore;

pub use paths::KUBERNETES_VERSION;

/// How many writes may be under way. More wait for their turn, within their timeout.
const WRITES_AT_ONCE: usize = 600;

pub struct Server {
    registry: Arc<Registry>,
    gate: Arc<Gate>,
    /// What discovery gives as the server's address.
    address: String,
    shutdown: Shutdown,
    writes: Arc<Semaphore>,
    documents: openapi::Documents,
}

impl Server {
    pub fn new(registry: Arc<Registry>, gate: Arc<Gate>, address: String, shutdown: Shutdown) -> Arc<Server> {
        let writes = Arc::new(Semaphore::new(WRITES_AT_ONCE));
        Arc::new(Server { registry, gate, address, shutdown, writes, documents: openapi::Documents::default() })
    }

    /// What answers the requests of one connection.
    pub fn connection(self: &Arc<Self>, peer: &Peer) -> impl Handler + use<> {
        let (server, client) = (self.clone(), Arc::new(self.gate.client(&peer.certificates)));
        move |request| filters::handle(server.clone(), client.clone(), request)
    }
}
