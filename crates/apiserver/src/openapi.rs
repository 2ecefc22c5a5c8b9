//! `/openapi/v2` and `/openapi/v3`. A document is built when it is first asked for, and kept compressed.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CACHE_CONTROL, ETAG, IF_NONE_MATCH, LOCATION, VARY};
use pintle_object::resource::Resource;
use pintle_object::{ApiError, Map, json, map};
use pintle_registry::{Registry, Result};

use crate::Server;
use crate::body::Body;
use crate::negotiate::{Format, JSON, clauses};
use crate::request::Request;
use crate::respond::{self, Response, add};

/// The media types of a version's protobuf form: the one that is sent, and an older one that is also understood.
const V2_PROTOBUF: [&str; 2] = [
    "application/com.github.proto-openapi.spec.v2.v1.0+protobuf",
    "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
];
const V3_PROTOBUF: [&str; 2] = [
    "application/com.github.proto-openapi.spec.v3.v1.0+protobuf",
    "application/com.github.proto-openapi.spec.v3@v1.0+protobuf",
];

/// A document's name in version 3, or none for version 2; and whether it is protobuf.
type Key = (Option<String>, bool);

/// Its lock is held while one is built, so that many clients at once cause one build, and one at a time.
#[derive(Default)]
pub(crate) struct Documents(Arc<tokio::sync::Mutex<HashMap<Key, Bytes>>>);

fn resources(registry: &Registry) -> Vec<&Resource> {
    registry.endpoints().iter().map(|endpoint| &*endpoint.resource).collect()
}

pub(crate) async fn serve(server: &Server, request: &Request, segments: &[&str]) -> Result<Response> {
    let resources = resources(&server.registry);
    let hash = pintle_openapi::fingerprint(&resources);
    let url = |name: &str| format!("/openapi/v3/{name}?hash={hash}");
    let (name, protobuf_types) = match segments {
        ["v2"] => (None, V2_PROTOBUF),
        ["v3"] => {
            let names = pintle_openapi::v3_names(&resources);
            let paths: Map = names.iter().map(|name| (name, map! {"serverRelativeURL" => url(name)})).collect();
            return Ok(respond::whole(200, Format::plain(request), json::to_vec(&map! {"paths" => paths})));
        }
        ["v3", name @ ..] if pintle_openapi::v3_names(&resources).contains(&name.join("/")) => {
            (Some(name.join("/")), V3_PROTOBUF)
        }
        _ => return Ok(respond::no_such_page()),
    };
    let asked_hash = request.query.text("hash");
    if let Some(name) = name.as_ref().filter(|_| !asked_hash.is_empty() && asked_hash != hash) {
        let mut response = respond::text(301, "");
        add(&mut response, LOCATION, &url(name));
        return Ok(response);
    }
    let accept = Some(request.header(ACCEPT)).filter(|accept| !accept.is_empty()).unwrap_or(JSON);
    let chosen = clauses(accept).into_iter().find_map(|clause| match clause.covers(JSON) {
        true => Some(JSON),
        false => protobuf_types.iter().any(|name| clause.covers(name)).then_some(protobuf_types[0]),
    });
    let Some(content_type) = chosen else { return Ok(respond::text(406, "")) };
    let tag = format!("\"{hash}\"");
    let mut response = match request.header(IF_NONE_MATCH) == tag {
        true => respond::with_body(304, content_type, Body::Whole(Bytes::new())),
        false => document(server, (name, content_type != JSON), content_type, Format::plain(request).gzip).await?,
    };
    add(&mut response, ETAG, &tag);
    add(&mut response, VARY, "Accept");
    if asked_hash == hash {
        add(&mut response, CACHE_CONTROL, "public, immutable, max-age=31536000");
    }
    Ok(response)
}

async fn document(server: &Server, key: Key, content_type: &'static str, gzip: bool) -> Result<Response> {
    let (registry, mut documents) = (server.registry.clone(), server.documents.0.clone().lock_owned().await);
    let work = tokio::task::spawn_blocking(move || -> Result<Bytes> {
        let compressed = match documents.get(&key) {
            Some(compressed) => compressed.clone(),
            None => {
                let compressed = build(&registry, &key)?;
                documents.entry(key).or_insert(compressed).clone()
            }
        };
        drop(documents);
        if gzip {
            return Ok(compressed);
        }
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&*compressed).read_to_end(&mut plain).map_err(ApiError::internal)?;
        Ok(plain.into())
    });
    let mut response = respond::with_body(200, content_type, Body::Whole(work.await.map_err(ApiError::internal)??));
    if gzip {
        respond::mark_compressed(&mut response);
    }
    Ok(response)
}

fn build(registry: &Registry, (name, protobuf): &Key) -> Result<Bytes> {
    let resources = resources(registry);
    let plain = match (name, protobuf) {
        (None, false) => Some(pintle_openapi::v2_json(&resources)),
        (None, true) => Some(pintle_openapi::v2_protobuf(&resources)),
        (Some(name), false) => pintle_openapi::v3_json(&resources, name),
        (Some(name), true) => pintle_openapi::v3_protobuf(&resources, name),
    };
    let pieces: Result<Vec<_>> =
        respond::compress(std::iter::once(plain.ok_or_else(respond::no_such_resource))).collect();
    Ok(pieces?.concat().into())
}
