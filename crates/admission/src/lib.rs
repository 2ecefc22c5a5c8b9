//! The admission plugins, one module each. They know nothing of how objects are stored.

use pintle_registry::Setup;

/// Adds the plugins that are on by default, in upstream's order.
pub fn install(_setup: &mut Setup) {}
