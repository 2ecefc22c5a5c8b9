//! The system's namespaces, priority classes and ConfigMaps.

use std::sync::Arc;

use futures_util::future::try_join_all;
use pintle_object::Time;
use pintle_registry::{Registry, Result};
use pintle_types::core::v1::{ConfigMap, Namespace};
use pintle_types::scheduling::v1::PriorityClass;

use crate::keep::{keep, named};
use crate::{Facts, default_accounts};

const NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];
const CLIENT_CA: &str = "client-ca-file";
const PRIORITY_CLASSES: [(&str, i32, &str); 2] = [
    ("system-node-critical", 2_000_001_000, "must not be moved from their current node"),
    (
        "system-cluster-critical",
        2_000_000_000,
        "must run in the cluster, but can be moved to another node if necessary",
    ),
];

pub async fn ensure_namespaces(registry: &Arc<Registry>, facts: &Facts) -> Result<()> {
    let namespaces = NAMESPACES.map(|name| async move {
        keep(registry, &Namespace { metadata: named("", name, &[]), ..Namespace::default() }, |_, _| {}).await
    });
    // Without it the first pod would have to wait.
    let account =
        async { if facts.housekeeping { default_accounts::ensure(registry, "default").await } else { Ok(()) } };
    tokio::try_join!(try_join_all(namespaces), account).map(drop)
}

pub async fn ensure_priority_classes(registry: &Arc<Registry>) -> Result<()> {
    let each = PRIORITY_CLASSES.map(|(name, value, rule)| async move {
        let description = format!("Used for system critical pods that {rule}.").into();
        let class = PriorityClass { metadata: named("", name, &[]), value, description, ..PriorityClass::default() };
        keep(registry, &class, |_, _| {}).await
    });
    try_join_all(each).await.map(drop)
}

pub async fn ensure_config_maps(registry: &Arc<Registry>, facts: &Facts) -> Result<()> {
    let map = |name, key: &str, value: &str| ConfigMap {
        metadata: named("kube-system", name, &[]),
        data: Some((key.into(), value.into())).filter(|_| !value.is_empty()).into_iter().collect(),
        ..ConfigMap::default()
    };
    let now = Time::now().to_string();
    let today = now.split('T').next().unwrap_or_default();
    let tracking = map("kube-apiserver-legacy-service-account-token-tracking", "since", today);
    let authorities = map("extension-apiserver-authentication", CLIENT_CA, &facts.client_ca);
    tokio::try_join!(keep(registry, &tracking, |_, _| {}), keep(registry, &authorities, add_authorities)).map(drop)
}

/// Other servers' authorities stay.
fn add_authorities(stored: &mut ConfigMap, wanted: &ConfigMap) {
    const END: &str = "-----END CERTIFICATE-----";
    let ours = wanted.data.get(CLIENT_CA).into_iter().flat_map(|bundle| bundle.split_inclusive(END)).map(str::trim);
    for certificate in ours.filter(|text| text.ends_with(END)) {
        let bundle = stored.data.entry(CLIENT_CA.into()).or_default();
        if !bundle.contains(certificate) {
            *bundle = format!("{}\n{certificate}\n", bundle.trim_end()).trim_start().into();
        }
    }
}
