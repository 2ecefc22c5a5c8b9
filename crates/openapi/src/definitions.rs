//! The definitions that a document refers to.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use flate2::read::DeflateDecoder;
use pintle_object::resource::Resource;
use pintle_object::{Map, Str, Value, json, map};

use crate::routes::{self, Route};

/// Deflated lines of a name, a space, and a definition as in OpenAPI 3, but with nothing around a `$ref`.
pub static PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/definitions.deflate"));

/// The definitions that the routes need, each schema in them rewritten by `adapt`, inner ones first.
pub fn reachable(routes: &[Route], resources: &[&Resource], adapt: fn(Map) -> Map) -> Value {
    let mut text = String::new();
    DeflateDecoder::new(PACKED).read_to_string(&mut text).expect("the build wrote the definitions");
    let built_in: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(' ')).collect();

    let operations = routes.iter().flat_map(|route| &route.operations);
    let mut wanted: Vec<Str> = operations.flat_map(|each| [each.body.clone(), each.reply.clone()]).flatten().collect();
    let mut found = BTreeMap::new();
    while let Some(name) = wanted.pop() {
        found.entry(name).or_insert_with_key(|name| {
            let parsed = built_in.get(name.as_str()).and_then(|line| json::parse(line.as_bytes()).ok());
            rewrite(&parsed.unwrap_or_else(|| open_object(name, resources)), adapt, &mut wanted)
        });
    }
    Map::from_sorted(found.into_iter().collect()).into()
}

/// A kind that is not built in is published as an object that may hold anything.
fn open_object(name: &str, resources: &[&Resource]) -> Value {
    let kinds = resources.iter().flat_map(|resource| {
        let own =
            [(routes::definition(resource), &resource.kind), (routes::list_definition(resource), &resource.list_kind)];
        let own = own.into_iter().filter(|(definition, _)| definition == name);
        own.map(|(_, kind)| routes::kind_extension(&resource.group, &resource.version, kind))
    });
    crate::compact(map! {
        "type" => "object",
        "x-kubernetes-preserve-unknown-fields" => true,
        "x-kubernetes-group-version-kind" => kinds.collect::<Vec<_>>(),
    })
}

fn rewrite(schema: &Value, adapt: fn(Map) -> Map, wanted: &mut Vec<Str>) -> Value {
    let mut schema = schema.as_map().cloned().unwrap_or_default();
    for (key, value) in schema.iter_mut() {
        match (key.as_str(), &mut *value) {
            ("$ref", Value::Str(target)) => wanted.push(referenced(target).into()),
            ("items" | "additionalProperties", _) => *value = rewrite(value, adapt, wanted),
            ("properties", Value::Map(all)) => {
                all.iter_mut().for_each(|(_, each)| *each = rewrite(each, adapt, wanted))
            }
            _ => {}
        }
    }
    adapt(schema).into()
}

/// The name of the definition that a `$ref` points to.
pub fn referenced(target: &str) -> &str {
    target.rsplit('/').next().unwrap_or_default()
}
