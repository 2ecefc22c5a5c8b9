use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use base64::Engine;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use pintle_object::{json, map};
use pintle_registry::PatchType;
use pintle_runtime::Shutdown;
use pintle_runtime::pki::{LocalPki, Subject};
use pintle_runtime::serve::{self, Incoming};
use pintle_runtime::tls::ServerTls;
use pintle_testkit::parse;

use crate::*;

/// The field that v1 calls `host`, v2 calls `server`.
fn answer(review: &Value) -> Value {
    let (request, wanted) = (&review["request"], &review["request"]["desiredAPIVersion"]);
    let (from, to) = if *wanted == "example.com/v2".into() { ("host", "server") } else { ("server", "host") };
    let mut object = request["objects"].items()[0].clone();
    object.as_map_mut().unwrap().insert("apiVersion", wanted.clone());
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_map_mut) {
        spec.remove(from).map(|value| spec.insert(to, value));
    }
    let result = map! {"status" => "Success"};
    let response = map! {"uid" => request["uid"].clone(), "result" => result, "convertedObjects" => vec![object]};
    map! {"apiVersion" => review["apiVersion"].clone(), "kind" => "ConversionReview", "response" => response}
}

/// Widgets that are stored as v1, with a webhook on loopback that fails once `broken` is set.
async fn converted(broken: Arc<AtomicBool>) -> Bench {
    let (folder, subject) =
        (tempfile::tempdir().unwrap(), Subject { common_name: "a".into(), organization: "b".into() });
    let pki = LocalPki::ensure(folder.path(), &["127.0.0.1".into()], &subject, SystemTime::now()).unwrap();
    let tls = ServerTls::new(pki.serving.certificate.as_bytes(), pki.serving.key.as_bytes()).unwrap();
    let listener = serve::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let (address, bundle) = (listener.address(), base64::prelude::BASE64_STANDARD.encode(&pki.ca.certificate));
    tokio::spawn(listener.serve(Some(tls), Shutdown::new(), move |_| {
        let broken = broken.clone();
        move |request: Request<Incoming>| {
            let code = if broken.load(Ordering::SeqCst) { 500 } else { 200 };
            async move {
                let review = json::parse(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
                Response::builder().status(code).body(Full::new(Bytes::from(answer(&review).to_string()))).unwrap()
            }
        }
    }));
    let spec = format!(
        "spec: {{versions: [{{name: v1, served: true, storage: true, {OPEN}}}, {{name: v2, served: true, {OPEN}}}],
          conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v9, v1],
            clientConfig: {{url: 'https://{address}/', caBundle: '{bundle}'}}}}}}}}"
    );
    established(&overlaid(&definition(OPEN), &spec)).await
}

async fn newer(bench: &Bench, path: &str) -> Call {
    widgets_in(&bench.registry, "v2", path).await.unwrap()
}

#[tokio::test]
async fn a_webhook_converts_both_ways_and_only_other_versions_depend_on_it() {
    let broken = Arc::new(AtomicBool::new(false));
    let bench = converted(broken.clone()).await;
    widgets(&bench, "").await.create(&widget("spec: {host: a}")).await.unwrap();
    let other = widget("{apiVersion: example.com/v2, metadata: {name: other}, spec: {server: b}}");
    assert_eq!(newer(&bench, "").await.create(&other).await.unwrap()["spec"], parse("server: b"));
    assert_eq!(newer(&bench, "w").await.get().await.unwrap()["spec"], parse("server: a"));

    broken.store(true, Ordering::SeqCst);
    let error = newer(&bench, "w").await.get().await.unwrap_err();
    assert!(error.message.starts_with("conversion webhook for example.com/v1, Kind=Widget failed"), "{error}");
    assert_eq!(widgets(&bench, "other").await.get().await.unwrap()["spec"], parse("host: b"));
    widgets(&bench, "other").await.merge("spec: {host: c}").await.unwrap();

    broken.store(false, Ordering::SeqCst);
    let listed = newer(&bench, "").await.list().await.unwrap();
    assert_eq!(
        Vec::from_iter(listed["items"].items().iter().map(|it| it["spec"]["server"].clone())),
        ["c".into(), "a".into()]
    );
}

#[tokio::test]
async fn managers_conflict_over_a_field_that_their_versions_name_differently() {
    let bench = converted(Arc::default()).await;
    widgets(&bench, "w?fieldManager=one").await.patch(PatchType::Apply, &widget("spec: {host: a}")).await.unwrap();
    let second = widget("{apiVersion: example.com/v2, spec: {server: b}}");
    let error = newer(&bench, "w?fieldManager=two").await.patch(PatchType::Apply, &second).await.unwrap_err();
    assert!(error.message.ends_with(r#"conflict with "one": .spec.host"#), "{error}");
    newer(&bench, "w?fieldManager=two&force=true").await.patch(PatchType::Apply, &second).await.unwrap();
    // The same manager, back in the other version, lets go of the field.
    let emptied = widgets(&bench, "w?fieldManager=two").await.patch(PatchType::Apply, &widget("spec: {a: 1}")).await;
    assert_eq!(emptied.unwrap()["spec"], parse("a: 1"));
}
