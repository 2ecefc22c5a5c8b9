//! Services, and the addresses and ports that they are given.

use pintle_registry::Setup;

pub fn install(_setup: &mut Setup) {}
