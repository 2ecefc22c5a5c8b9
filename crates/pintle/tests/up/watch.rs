//! Watches as they arrive.

use futures_util::StreamExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use pintle_object::protobuf::{envelope, wire};
use pintle_object::{Value, json};

use crate::server::Server;
use crate::{MAPS, config_map};

/// Reads `count` events, or all that come before the end.
pub async fn events(body: &mut Incoming, count: usize) -> Vec<Value> {
    let mut text = Vec::new();
    while text.iter().filter(|&&byte| byte == b'\n').count() < count
        && let Some(frame) = body.frame().await
    {
        text.extend_from_slice(&frame.unwrap().into_data().unwrap_or_default());
    }
    text.split_inclusive(|&byte| byte == b'\n').map(|line| json::parse(line).unwrap()).collect()
}

fn version(object: &Value) -> i64 {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn initial_events_end_with_a_bookmark_and_a_deletion_has_its_own_version() {
    let server = Server::start(&[]);
    let admin = server.admin();
    let made = admin.create(MAPS, &config_map("one")).await;
    let query = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut body = admin.open("GET", &format!("{MAPS}?{query}"), "").await.into_body();
    let [added, bookmark] = &events(&mut body, 2).await[..] else { panic!() };
    assert_eq!((&added["type"], &added["object"], &bookmark["type"]), (&"ADDED".into(), &made, &"BOOKMARK".into()));
    assert_eq!(bookmark["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true".into());
    admin.send("DELETE", &format!("{MAPS}/one"), "").await;
    let deleted = events(&mut body, 1).await.remove(0);
    assert_eq!(deleted["type"], "DELETED".into());
    assert!(
        version(&made) <= version(&bookmark["object"]) && version(&bookmark["object"]) < version(&deleted["object"])
    );
}

#[tokio::test]
async fn a_watch_resumes_across_a_restart_and_says_how_far_it_came_before_it_times_out() {
    let mut server = Server::start(&[]);
    let start = version(&server.admin().create(MAPS, &config_map("one")).await);
    let missed = server.admin().create(MAPS, &config_map("two")).await;
    server.kill();
    server.start_again(&[]);
    let elsewhere = server.admin().create("/api/v1/namespaces/kube-system/configmaps", &config_map("three")).await;
    let path = format!("{MAPS}?watch=1&resourceVersion={start}&allowWatchBookmarks=true&timeoutSeconds=4");
    let seen = events(&mut server.admin().open("GET", &path, "").await.into_body(), usize::MAX).await;
    assert_eq!((seen.len(), &seen[0]["object"], &seen[1]["type"]), (2, &missed, &"BOOKMARK".into()));
    assert!(version(&seen[1]["object"]) >= version(&elsewhere));
}

#[tokio::test]
pub async fn events_come_as_tables_as_protobuf_and_over_websocket() {
    let server = Server::start(&[]);
    let mut admin = server.admin();
    let one = admin.create(MAPS, &config_map("one")).await;
    admin.create(MAPS, &config_map("two")).await;
    let path = format!("{MAPS}?watch=1");

    let tables = admin.with("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
    let seen = events(&mut tables.open("GET", &path, "").await.into_body(), 2).await;
    assert_eq!(
        seen.iter().map(|event| event["object"]["columnDefinitions"].is_null()).collect::<Vec<_>>(),
        [false, true]
    );

    let binary = admin.with("accept", "application/vnd.kubernetes.protobuf");
    let stream = binary.get(&format!("{path}&timeoutSeconds=1")).await.body;
    let length = u32::from_be_bytes(stream[..4].try_into().unwrap()) as usize;
    let field = |message, index| match wire::fields(message).nth(index).unwrap().unwrap() {
        (_, wire::Payload::Bytes(bytes)) => bytes,
        other => panic!("{other:?}"),
    };
    let event = &stream[4..4 + length];
    assert_eq!(
        (field(event, 0), envelope::unwrap(field(field(event, 1), 0)).unwrap().kind),
        (&b"ADDED"[..], "ConfigMap")
    );

    admin.http2 = false;
    let url = format!("wss://{}{path}&timeoutSeconds=1", admin.address);
    let (mut socket, _) = tokio_tungstenite::client_async(url, admin.connect().await.unwrap()).await.unwrap();
    let message = socket.next().await.unwrap().unwrap().into_text().unwrap();
    assert_eq!(json::parse(message.as_bytes()).unwrap()["object"], one);
    let last = socket.filter_map(async |message| message.ok()).collect::<Vec<_>>().await.pop();
    assert!(
        matches!(last, Some(tokio_tungstenite::tungstenite::Message::Close(Some(end))) if u16::from(end.code) == 1000)
    );
}
