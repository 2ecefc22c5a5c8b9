//! kube-rs against the server that `KUBECONFIG` names.

use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::{DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{conditions, wait::await_condition};
use kube::{Api, Client, Discovery, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(60);

fn object<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

async fn new_namespace() -> (Client, String) {
    let client = Client::try_default().await.unwrap();
    let namespace: Namespace = object(json!({"metadata": {"generateName": "kube-rs-"}}));
    let made = Api::all(client.clone()).create(&Default::default(), &namespace).await.unwrap();
    (client, made.name_any())
}

fn refusal<T: std::fmt::Debug>(result: kube::Result<T>) -> String {
    match result {
        Err(kube::Error::Api(status)) => format!("{} {}", status.code, status.reason),
        other => panic!("not a refusal: {other:?}"),
    }
}

async fn next(events: &mut (impl Stream<Item = watcher::Result<Event<ConfigMap>>> + Unpin)) -> String {
    match timeout(PATIENCE, events.next()).await.unwrap().unwrap().unwrap() {
        Event::Init => "start".into(),
        Event::InitApply(map) => format!("have {}", map.name_any()),
        Event::InitDone => "synced".into(),
        Event::Apply(map) => format!("apply {}", map.name_any()),
        Event::Delete(map) => format!("delete {}", map.name_any()),
    }
}

#[tokio::test]
async fn a_watcher_gets_the_pages_of_a_list_and_then_each_change() {
    let (client, namespace) = new_namespace().await;
    let maps: Api<ConfigMap> = Api::namespaced(client, &namespace);
    let create = async |name: &str| {
        let map = object(json!({"metadata": {"name": name, "labels": {"chosen": ""}}}));
        maps.create(&Default::default(), &map).await.unwrap();
    };
    for name in ["a", "b", "c"] {
        create(name).await;
    }
    let mut events = pin!(watcher::watcher(maps.clone(), watcher::Config::default().labels("chosen").page_size(2)));
    for want in ["start", "have a", "have b", "have c", "synced"] {
        assert_eq!(next(&mut events).await, want);
    }
    create("d").await;
    let unlabel = Patch::Merge(json!({"metadata": {"labels": null}}));
    maps.patch("a", &Default::default(), &unlabel).await.unwrap();
    maps.delete("b", &Default::default()).await.unwrap();
    for want in ["apply d", "delete a", "delete b"] {
        assert_eq!(next(&mut events).await, want);
    }
    let left = maps.list_metadata(&ListParams::default().labels("chosen")).await.unwrap();
    assert_eq!(left.iter().map(|map| map.name_any()).collect::<Vec<_>>(), ["c", "d"]);
    assert_eq!(refusal(maps.get("b").await), "404 NotFound");
}

#[tokio::test]
async fn an_applied_deployment_has_defaults_and_a_scale() {
    let (client, namespace) = new_namespace().await;
    let deployments: Api<Deployment> = Api::namespaced(client, &namespace);
    let wanted =
        Patch::Apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": {
        "replicas": 1, "selector": {"matchLabels": {"app": "a"}},
        "template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}}}));
    let manager = PatchParams::apply("test");
    let made = deployments.patch("a", &manager, &wanted).await.unwrap();
    assert_eq!(made.spec.as_ref().unwrap().revision_history_limit, Some(10));

    let more = Patch::Merge(json!({"spec": {"replicas": 3}}));
    let scale = deployments.patch_scale("a", &Default::default(), &more).await.unwrap();
    assert_eq!(scale.spec.unwrap().replicas, Some(3));
    assert_eq!(refusal(deployments.replace("a", &Default::default(), &made).await), "409 Conflict");
    assert_eq!(refusal(deployments.patch("a", &manager, &wanted).await), "409 Conflict");
    let forced = deployments.patch("a", &manager.force(), &wanted).await.unwrap();
    assert_eq!((forced.metadata.generation, forced.spec.unwrap().replicas), (Some(3), Some(1)));
}

#[tokio::test]
async fn a_new_kind_is_discovered_and_served() {
    let (client, namespace) = new_namespace().await;
    let group = format!("{namespace}.example.com");
    let name = format!("gears.{group}");
    let definitions: Api<CustomResourceDefinition> = Api::all(client.clone());
    let definition = object(json!({"metadata": {"name": name}, "spec": {
        "group": group, "scope": "Namespaced", "names": {"plural": "gears", "kind": "Gear"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
            "type": "object", "properties": {"teeth": {"type": "integer", "minimum": 3, "default": 12}}}}}]}}));
    definitions.create(&Default::default(), &definition).await.unwrap();
    timeout(PATIENCE, await_condition(definitions, &name, conditions::is_crd_established())).await.unwrap().unwrap();

    let discover = async {
        loop {
            let discovery = Discovery::new(client.clone()).run_aggregated().await.unwrap();
            if let Some((resource, _)) = discovery.resolve_gvk(&GroupVersionKind::gvk(&group, "v1", "Gear")) {
                return resource;
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    let resource = timeout(PATIENCE, discover).await.unwrap();
    let gears: Api<DynamicObject> = Api::namespaced_with(client, &namespace, &resource);
    let create = async |data| gears.create(&Default::default(), &DynamicObject::new("a", &resource).data(data)).await;
    assert_eq!(refusal(create(json!({"teeth": 2})).await), "422 Invalid");
    assert_eq!(create(json!({"unknown": 1})).await.unwrap().data, json!({"teeth": 12}));
}
