//! The OpenAPI documents of a set of resources, in versions 2 and 3, as JSON and as protobuf.
//!
//! Every call builds its document anew and keeps nothing: the caller decides what to cache.
//! The same resources always give the same bytes. This crate knows no HTTP.

mod definitions;
mod gnostic;
mod parameters;
mod routes;
mod v2;
mod v3;

use std::hash::{DefaultHasher, Hash, Hasher};

use pintle_object::resource::Resource;
use pintle_object::{Value, json, map};

/// The version of Kubernetes that the table of facts describes.
const API_VERSION: &str = "1.34";

pub fn v2_json(resources: &[&Resource]) -> Vec<u8> {
    json::to_vec(&v2::document(resources))
}

/// As gnostic's `openapi.v2.Document`.
pub fn v2_protobuf(resources: &[&Resource]) -> Vec<u8> {
    gnostic::encode(&gnostic::v2::DOCUMENT, &v2::document(resources))
}

/// The names of the documents below `/openapi/v3/`, sorted: `api`, `api/v1`, `apis/apps`, `apis/apps/v1` and so on.
pub fn v3_names(resources: &[&Resource]) -> Vec<String> {
    routes::roots(resources).into_keys().collect()
}

/// None if `name` is not one of [`v3_names`].
pub fn v3_json(resources: &[&Resource], name: &str) -> Option<Vec<u8>> {
    v3::document(resources, name).map(|document| json::to_vec(&document))
}

/// As gnostic's `openapi.v3.Document`.
pub fn v3_protobuf(resources: &[&Resource], name: &str) -> Option<Vec<u8>> {
    v3::document(resources, name).map(|document| gnostic::encode(&gnostic::v3::DOCUMENT, &document))
}

/// A hash that changes with the release and the resources, for an index or an ETag. It builds no document.
pub fn fingerprint(resources: &[&Resource]) -> String {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), definitions::PACKED).hash(&mut hasher);
    for each in resources {
        (&each.group, &each.version, &each.plural, &each.kind, each.namespaced).hash(&mut hasher);
        each.verbs.names().for_each(|name| name.hash(&mut hasher));
        each.subresources.iter().for_each(|sub| sub.name.hash(&mut hasher));
    }
    format!("{:016X}", hasher.finish())
}

fn info() -> Value {
    map! {"title" => "Kubernetes", "version" => API_VERSION}
}

fn security_schemes() -> Value {
    let description = "A bearer token in the Authorization header.";
    map! {"BearerToken" => map! {"type" => "apiKey", "name" => "authorization", "in" => "header", "description" => description}}
}

fn texts(items: &[&str]) -> Value {
    Value::List(items.iter().map(|item| Value::from(*item)).collect())
}

/// A map without its entries that are null or empty lists.
fn compact(mut value: Value) -> Value {
    if let Some(map) = value.as_map_mut() {
        map.retain(|_, item| !item.is_null() && item.as_list().is_none_or(|list| !list.is_empty()));
    }
    value
}
