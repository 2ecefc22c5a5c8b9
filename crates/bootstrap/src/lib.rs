//! What a new cluster holds, and the upkeep of it.
//!
//! All objects are written at once, past admission, so that none waits for its namespace and they share a few syncs.
//! What is in place is only read.

mod api_services;
mod dangling;
mod default_accounts;
mod flow_control;
mod keep;
mod kubernetes_service;
mod rbac;
mod system;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kubernetes_service::Occasion;
use pintle_kinds_network::Repair;
use pintle_registry::{Registry, Result};

/// How soon a system namespace or the `kubernetes` service comes back once it has been deleted.
const INTERVAL: Duration = Duration::from_secs(10);

/// What the objects say about this server.
#[derive(Clone, Debug)]
pub struct Facts {
    /// Where clients of the `kubernetes` service are sent.
    pub address: SocketAddr,
    /// As in the settings of the kinds.
    pub service_ranges: Vec<String>,
    /// The authorities of client certificates, in PEM.
    pub client_ca: String,
    /// Whether to do what a controller manager otherwise would.
    pub housekeeping: bool,
    pub front_proxy: Option<ProxyFacts>,
    /// Whether the cluster has the usual roles and bindings.
    pub rbac: bool,
    /// That of the `kubernetes` service, or 0.
    pub node_port: u16,
    /// Whether the server names itself among that service's endpoints.
    pub endpoints: bool,
}

/// How aggregated APIs are to know a proxy, and the user whom it names.
#[derive(Clone, Debug)]
pub struct ProxyFacts {
    pub client_ca: String,
    /// By the names of their flags, without `--requestheader-`.
    pub lists: Vec<(&'static str, Vec<String>)>,
}

impl Facts {
    pub fn new(address: SocketAddr, service_ranges: Vec<String>) -> Facts {
        let client_ca = String::new();
        Facts {
            address,
            service_ranges,
            client_ca,
            housekeeping: false,
            front_proxy: None,
            rbac: true,
            node_port: 0,
            endpoints: true,
        }
    }
}

/// Makes whatever is missing. The server is ready once this has returned.
pub async fn ensure(registry: &Arc<Registry>, facts: &Facts) -> Result<()> {
    // Those that take several writes in a row come first.
    let outcome = tokio::try_join!(
        Box::pin(essentials(registry, facts, Occasion::Start)),
        Box::pin(api_services::ensure(registry)),
        Box::pin(flow_control::ensure(registry)),
        Box::pin(system::ensure_priority_classes(registry)),
        Box::pin(system::ensure_config_maps(registry, facts)),
        Box::pin(async { if facts.rbac { rbac::ensure(registry).await } else { Ok(()) } }),
    );
    outcome.map(drop)
}

async fn essentials(registry: &Arc<Registry>, facts: &Facts, occasion: Occasion) -> Result<()> {
    tokio::try_join!(kubernetes_service::ensure(registry, facts, occasion), system::ensure_namespaces(registry, facts))
        .map(drop)
}

/// Keeps it so, for as long as the future is polled.
pub async fn maintain(registry: Arc<Registry>, facts: Facts) {
    let accounts = async {
        if facts.housekeeping {
            default_accounts::maintain(&registry).await;
        }
    };
    tokio::join!(restore(&registry, &facts), repair(&registry), dangling::maintain(&registry), accounts);
}

/// While the store stands still, a round costs one read of its revision.
async fn restore(registry: &Arc<Registry>, facts: &Facts) {
    let mut seen = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let revision = registry.backend().revision().await.ok();
        if revision == seen {
            continue;
        }
        match Box::pin(essentials(registry, facts, Occasion::Upkeep)).await {
            Ok(()) => seen = revision,
            Err(error) => tracing::warn!("cannot restore the system's objects: {error}"),
        }
    }
}

async fn repair(registry: &Arc<Registry>) {
    let mut repair = Repair::default();
    tokio::time::sleep(INTERVAL).await;
    loop {
        if let Err(error) = repair.pass(registry).await {
            tracing::warn!("cannot repair the allocations of services: {error}");
        }
        tokio::time::sleep(Repair::INTERVAL).await;
    }
}
