//! The system's namespaces, priority classes and ConfigMaps.

use std::sync::Arc;

use futures_util::future::try_join_all;
use pintle_object::{Str, Time, Value, json};
use pintle_registry::{Registry, Result};
use pintle_types::core::v1::{ConfigMap, Namespace};
use pintle_types::scheduling::v1::PriorityClass;

use crate::keep::{keep, named};
use crate::{Facts, default_accounts};

const NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];
const CLIENT_CA: &str = "client-ca-file";
const PROXY_CA: &str = "requestheader-client-ca-file";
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
    let mut authorities = map("extension-apiserver-authentication", CLIENT_CA, &facts.client_ca);
    if let Some(proxy) = &facts.front_proxy {
        authorities.data.insert(PROXY_CA.into(), proxy.client_ca.as_str().into());
        for (name, items) in proxy.lists.iter().filter(|(name, items)| *name != "uid-headers" || !items.is_empty()) {
            let items = Value::List(items.iter().map(|item| item.as_str().into()).collect());
            authorities.data.insert(format!("requestheader-{name}").into(), items.to_string().into());
        }
    }
    tokio::try_join!(keep(registry, &tracking, |_, _| {}), keep(registry, &authorities, add_ours)).map(drop)
}

/// What other servers have put there stays.
fn add_ours(stored: &mut ConfigMap, wanted: &ConfigMap) {
    for (key, ours) in &wanted.data {
        let theirs = stored.data.entry(key.clone()).or_default();
        if [CLIENT_CA, PROXY_CA].contains(&&**key) { add_authorities(theirs, ours) } else { add_items(theirs, ours) }
    }
}

fn add_authorities(bundle: &mut Str, ours: &str) {
    const END: &str = "-----END CERTIFICATE-----";
    for certificate in ours.split_inclusive(END).map(str::trim).filter(|text| text.ends_with(END)) {
        if !bundle.contains(certificate) {
            *bundle = format!("{}\n{certificate}\n", bundle.trim_end()).trim_start().into();
        }
    }
}

/// Both are lists in JSON.
fn add_items(list: &mut Str, ours: &str) {
    let parse = |text: &str| json::parse(text.as_bytes()).map(|list| list.items().to_vec()).unwrap_or_default();
    let (mut all, mut ours) = (parse(list), parse(ours));
    ours.retain(|item| !all.contains(item));
    all.extend(ours);
    *list = Value::from(all).to_string().into();
}
