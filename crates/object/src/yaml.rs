//! YAML as upstream has it: version 1.1, and only as another way to write JSON.
//!
//! libyaml scans and emits, as a translation of it does upstream, so both accept the same text
//! and fold lines at the same places. What a scalar means is decided here.

mod reader;
mod scalar;
mod writer;

pub use writer::write;

use crate::Value;
use crate::json::{self, SyntaxError};

#[derive(Debug, PartialEq)]
pub struct Converted {
    pub json: Vec<u8>,
    /// One for each repeated key, as a warning shows it: `line 2: key "a" already set in map`.
    pub strict: Vec<String>,
}

/// Converts the first document. Of repeated keys, the last wins.
pub fn to_json(text: &[u8]) -> Result<Converted, SyntaxError> {
    let (value, strict) = reader::read(text)?;
    Ok(Converted { json: json::to_vec(&value), strict })
}

/// The first document, as [`json::parse`] would give it after [`to_json`].
pub fn parse(text: &[u8]) -> Result<Value, SyntaxError> {
    reader::read(text).map(|(value, _)| value)
}

/// As [`parse`], with the repeated keys.
///
/// Most clients send JSON where YAML is asked for. That is read as JSON, several times faster, unless the two would
/// differ: in how a repeated key is reported, or in a number such as `2.0`, which YAML makes whole.
pub fn parse_strict(text: &[u8]) -> Result<(Value, Vec<String>), SyntaxError> {
    match json::parse_strict(text) {
        Ok(json) if json.strict.is_empty() && is_plain(&json.value, json::MAX_DEPTH) => Ok((json.value, Vec::new())),
        _ => reader::read(text),
    }
}

fn is_plain(value: &Value, room: usize) -> bool {
    match value {
        Value::Float(_) => false,
        Value::List(items) => room > 0 && items.iter().all(|item| is_plain(item, room - 1)),
        Value::Map(map) => room > 0 && map.iter().all(|(_, item)| is_plain(item, room - 1)),
        _ => true,
    }
}

/// The repeated keys of [`Converted::strict`] as the one error that refuses a strict request.
pub fn strict_error(repeated: &[String]) -> String {
    format!("yaml: unmarshal errors:\n  {}", repeated.join("\n  "))
}
