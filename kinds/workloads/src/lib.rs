//! Pods, and the kinds that run them.

use pintle_registry::Setup;

pub fn install(_setup: &mut Setup) {}
