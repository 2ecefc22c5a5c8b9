//! JSON without a schema.

use std::fmt;

use crate::Value;

/// Compact JSON.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&to_serde(self).to_string())
    }
}

/// Text that is not JSON.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

pub fn parse(text: &[u8]) -> Result<Value, SyntaxError> {
    serde_json::from_slice(text).map(from_serde).map_err(|error| SyntaxError(error.to_string()))
}

fn from_serde(value: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match value {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.into(),
        Json::Array(items) => Value::List(items.into_iter().map(from_serde).collect()),
        Json::Object(entries) => Value::Map(entries.into_iter().map(|(key, item)| (key, from_serde(item))).collect()),
    }
}

fn to_serde(value: &Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Int(value) => (*value).into(),
        Value::Float(value) => (*value).into(),
        Value::Str(text) => text.as_str().into(),
        Value::List(items) => items.iter().map(to_serde).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key.as_str(), to_serde(item))).collect(),
    }
}
