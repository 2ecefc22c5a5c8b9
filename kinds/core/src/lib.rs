//! Namespaces, configuration, service accounts, leases, priorities and events.

mod config_map;
mod data;
mod event;
mod lease;
mod namespace;
mod priority_class;
mod secret;
mod service_account;

use pintle_registry::Setup;

pub fn install(setup: &mut Setup) {
    setup
        .kind(namespace::Namespaces)
        .kind(config_map::ConfigMaps)
        .kind(secret::Secrets)
        .kind(service_account::ServiceAccounts)
        .kind(lease::Leases)
        .kind(priority_class::PriorityClasses)
        .kind(event::CoreEvents)
        .kind(event::Events);
}
