//! What a new cluster holds, and the upkeep of it.
//!
//! All objects are written at once, past admission, so that none waits for its namespace and they share a few syncs.
//! What is in place is only read.

mod api_services;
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
        Box::pin(rbac::ensure(registry)),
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
    tokio::join!(restore(&registry, &facts), repair(&registry), accounts);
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
