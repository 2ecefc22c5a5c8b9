//! The admission plugins, one module each. They know nothing of how objects are stored.

mod claim_resize;
mod default_toleration_seconds;
mod namespace_lifecycle;
mod priority;
mod service_account;
mod storage_protection;
mod taint_nodes;

use pintle_registry::Setup;

/// Adds the plugins that are on by default, in upstream's order.
pub fn install(setup: &mut Setup) {
    setup
        .admit(Box::new(namespace_lifecycle::NamespaceLifecycle))
        .admit(Box::new(service_account::ServiceAccounts))
        .admit(Box::new(taint_nodes::TaintNodesByCondition))
        .admit(Box::new(priority::Priority))
        .admit(Box::new(default_toleration_seconds::DefaultTolerationSeconds))
        .admit(Box::new(storage_protection::StorageObjectInUseProtection))
        .admit(Box::new(claim_resize::PersistentVolumeClaimResize));
}
