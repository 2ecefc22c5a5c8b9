//! Namespaces, configuration, service accounts, quotas, nodes, leases, priorities and events.

mod config_map;
mod data;
mod event;
mod lease;
mod limit_range;
mod namespace;
mod node;
mod priority_class;
mod resource_quota;
mod runtime_class;
mod secret;
mod service_account;

use pintle_registry::Setup;

pub fn install(setup: &mut Setup) {
    setup
        .kind(namespace::Namespaces)
        .kind(config_map::ConfigMaps)
        .kind(secret::Secrets)
        .kind(service_account::ServiceAccounts)
        .kind(resource_quota::ResourceQuotas)
        .kind(limit_range::LimitRanges)
        .kind(node::Nodes)
        .kind(runtime_class::RuntimeClasses)
        .kind(lease::Leases)
        .kind(priority_class::PriorityClasses)
        .kind(event::CoreEvents)
        .kind(event::Events);
}
