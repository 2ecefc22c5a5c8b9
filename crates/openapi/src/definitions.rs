//! The built-in definitions that a document refers to.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use flate2::read::DeflateDecoder;
use pintle_object::{Map, Str, Value, json};

use crate::routes::{self, Route};

/// Deflated lines of a name, a space, and a definition as in OpenAPI 3, but with nothing around a `$ref`.
pub static PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/definitions.deflate"));

fn unpacked() -> String {
    let mut text = String::new();
    DeflateDecoder::new(PACKED).read_to_string(&mut text).expect("the build wrote the definitions");
    text
}

/// The description of each field of these built-in definitions, by field.
pub fn descriptions<const N: usize>(names: [&str; N]) -> [Value; N] {
    let text = unpacked();
    names.map(|name| {
        let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).unwrap_or_default();
        let mut fields =
            json::parse(line.as_bytes()).unwrap_or_default()["properties"].as_map().cloned().unwrap_or_default();
        fields.iter_mut().for_each(|(_, field)| *field = field["description"].clone());
        fields.into()
    })
}

/// The built-in definitions that the routes need, each schema in them rewritten by `adapt`, inner ones first.
pub fn reachable(routes: &[Route], adapt: fn(Map) -> Map) -> Map {
    let text = unpacked();
    let built_in: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(' ')).collect();

    let operations = routes.iter().flat_map(|route| &route.operations);
    let mut wanted: Vec<Str> = operations.flat_map(|each| [each.body.clone(), each.reply.clone()]).flatten().collect();
    let mut found = BTreeMap::new();
    while let Some(name) = wanted.pop() {
        match built_in.get(name.as_str()).filter(|_| !found.contains_key(&name)) {
            Some(line) => {
                let parsed = json::parse(line.as_bytes()).unwrap_or_default();
                found.insert(name, rewrite(&parsed, adapt, &mut wanted));
            }
            // It is a custom resource's, which refers to these.
            None if !found.contains_key(&name) => wanted.extend(["ObjectMeta", "ListMeta"].map(routes::meta)),
            None => {}
        }
    }
    Map::from_sorted(found.into_iter().collect())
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
