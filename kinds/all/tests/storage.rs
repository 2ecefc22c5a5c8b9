//! Every stored resource keeps upstream's key, version and encoding, and reads back as it was written.

use std::sync::Arc;

use pintle_object::protobuf::envelope;
use pintle_object::resource::Encoding;
use pintle_object::{Value, json};
use pintle_registry::{Context, Registry, Setup, User};
use pintle_storage::Embedded;
use pintle_testkit::{Bench, Call, MastersOnly, overlaid, parse};
use pintle_types::RESOURCES;
use pintle_types::apiextensions::v1::CustomResourceDefinition;

fn install(setup: &mut Setup) {
    pintle_kinds::install(setup, &Default::default()).unwrap();
}

fn call(registry: &Arc<Registry>, resource: &pintle_object::resource::Resource) -> Call {
    let mut cx = Context::new(registry.clone(), Arc::new(User::new("admin", &[User::MASTERS])));
    cx.namespace = if resource.namespaced { "default" } else { "" }.into();
    Call { cx, endpoint: registry.endpoint(&resource.group, &resource.version, &resource.plural).unwrap() }
}

/// A second server on the same store, which has nothing but the stored bytes to go by.
fn another(bench: &Bench) -> Arc<Registry> {
    let mut setup = Setup::new(Arc::new(Embedded(bench.store.clone())), "/registry");
    install(&mut setup);
    setup.finish(Box::new(MastersOnly))
}

#[tokio::test]
async fn every_resource_is_stored_as_upstream_stores_it() {
    let (bench, samples) = (Bench::new(install).await, parse(include_str!("samples.yaml")));
    let reader = another(&bench);
    for (number, resource) in RESOURCES.iter().enumerate() {
        let Some(layout) = &resource.storage else { continue };
        let what = format!("{}/{}", resource.api_version(), resource.kind);
        let sample = samples.get(&what).or(samples.get(&resource.kind)).map_or("{}".to_owned(), Value::to_string);
        let sample = overlaid(&format!("metadata: {{name: sample-{number}}}"), &sample);
        let created = call(&bench.registry, resource).create(&sample).await.unwrap_or_else(|e| panic!("{what}: {e}"));

        let (folder, name) = (if resource.namespaced { "default/" } else { "" }, &created["metadata"]["name"]);
        let key = format!("/registry/{}/{folder}{}", layout.prefix, name.as_str().unwrap());
        let stored = bench.registry.backend().get(key.into()).await.unwrap().expect(&what).value;
        let (api_version, kind) = match layout.encoding {
            Encoding::Protobuf => envelope::unwrap(&stored).map(|found| (found.api_version.into(), found.kind.into())),
            Encoding::Json => pintle_object::decode::type_meta(&stored),
        }
        .unwrap();
        assert_eq!((&api_version, &kind), (&layout.api_version, &layout.kind), "{what}");

        let list = call(&reader, resource).list().await.unwrap();
        assert!(list["items"].items().contains(&created), "{what}: {list} lacks {created}");
    }
}

#[tokio::test]
async fn a_definition_is_stored_with_what_its_versions_share_at_the_top() {
    let bench = Bench::new(install).await;
    let version = |name: &str| {
        format!(
            "{{name: {name}, served: true, storage: {}, schema: {{openAPIV3Schema: {{type: object}}}},
              additionalPrinterColumns: [{{name: x, type: string, jsonPath: .{name}}}]}}",
            name == "v1"
        )
    };
    let spec = format!(
        "{{group: example.com, scope: Cluster, names: {{plural: as, singular: a, kind: A, listKind: AList}},
          versions: [{}, {}], conversion: {{strategy: Webhook,
          webhook: {{clientConfig: {{url: 'https://example.com'}}, conversionReviewVersions: [v1]}}}}}}",
        version("v1"),
        version("v2")
    );
    let object = format!("{{metadata: {{name: as.example.com}}, spec: {spec}}}");
    assert_eq!(bench.at::<CustomResourceDefinition>("").create(&object).await.unwrap()["spec"], parse(&spec));

    let key = "/registry/apiextensions.k8s.io/customresourcedefinitions/as.example.com";
    let stored = json::parse(&bench.registry.backend().get(key.into()).await.unwrap().unwrap().value).unwrap();
    let want = "{group: example.com, scope: Cluster, names: {plural: as, singular: a, kind: A, listKind: AList},
        version: v1, validation: {openAPIV3Schema: {type: object}}, preserveUnknownFields: false, versions: [
          {name: v1, served: true, storage: true, additionalPrinterColumns: [{name: x, type: string, JSONPath: .v1}]},
          {name: v2, served: true, storage: false, additionalPrinterColumns: [{name: x, type: string, JSONPath: .v2}]}],
        conversion: {strategy: Webhook, webhookClientConfig: {url: 'https://example.com'}, conversionReviewVersions: [v1]}}";
    assert_eq!(stored["spec"], parse(want));
}
