//! The list of built-in kinds.

mod plain;
mod stored_as;

use std::ops::RangeInclusive;

use pintle_registry::Setup;

/// What the rules of some kinds depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    pub allow_privileged: bool,
    /// The ranges of cluster IPs, in CIDR notation: one, or one of each family. The first is the primary.
    pub service_ranges: Vec<String>,
    pub node_ports: RangeInclusive<u16>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings { allow_privileged: true, service_ranges: vec!["10.96.0.0/12".to_owned()], node_ports: 30000..=32767 }
    }
}

/// The error is one sentence about a setting that cannot be used.
pub fn install(setup: &mut Setup, settings: &Settings) -> Result<(), String> {
    plain::install(setup);

    pintle_extensions::install(setup);

    pintle_kinds_core::install(setup);

    pintle_kinds_workloads::install(
        setup,
        pintle_kinds_workloads::Policy { allow_privileged: settings.allow_privileged },
    );

    pintle_kinds_autoscaling::install(setup);

    pintle_kinds_storage::install(setup);

    pintle_kinds_network::install(setup, &settings.service_ranges, settings.node_ports.clone())?;

    pintle_kinds_auth::install(setup);
    Ok(())
}
