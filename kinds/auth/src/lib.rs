//! The kinds of RBAC, the reviews, and requests for tokens.

use pintle_registry::Setup;

pub fn install(_setup: &mut Setup) {}
