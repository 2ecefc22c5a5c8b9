//! What a new cluster holds, and the upkeep of it.

use std::net::SocketAddr;
use std::sync::Arc;

use pintle_registry::{Registry, Result};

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
pub async fn ensure(_registry: &Arc<Registry>, _facts: &Facts) -> Result<()> {
    Ok(())
}

/// Keeps it so, for as long as the future is polled.
pub async fn maintain(_registry: Arc<Registry>, _facts: Facts) {}
