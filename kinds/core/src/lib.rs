//! Namespaces, configuration, service accounts and leases.

use pintle_registry::Setup;

pub fn install(_setup: &mut Setup) {}
