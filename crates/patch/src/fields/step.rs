//! The steps of a path, as `fieldsV1` spells them: `f:name` for a field, `k:{"port":80}` for the item with
//! those keys, `v:"text"` for the item of a set, and `i:3` for an index.

use std::fmt::Write;

use pintle_object::schema::{ListRelation, ListType};
use pintle_object::text::quoted;
use pintle_object::{Str, Type, Value, json};

use crate::text::{GoText, go_json};

pub(super) fn field(name: &str) -> Str {
    // Most names fit, and so need no allocation but that of a long `Str`.
    let mut buffer = [0; 64];
    if let Some(step) = buffer.get_mut(..name.len() + 2) {
        step[..2].copy_from_slice(b"f:");
        step[2..].copy_from_slice(name.as_bytes());
        if let Ok(step) = str::from_utf8(step) {
            return step.into();
        }
    }
    ["f:", name].concat().into()
}

/// The step to an item of a list that is not atomic. A missing key takes its default, or else is left out.
pub(super) fn item(list: &ListType, item: &Value) -> Str {
    let mut step = String::with_capacity(64);
    let ListRelation::Keyed(keys) = &list.relation else {
        step.push_str("v:");
        push_json(&mut step, item);
        return step.into();
    };
    step.push_str("k:{");
    let mut push_key = |key: &Str| {
        let value = item.get(key);
        let default = if value.is_none() { default_of(&list.item, key) } else { None };
        if let Some(value) = value.or(default.as_ref()) {
            if !step.ends_with('{') {
                step.push(',');
            }
            push_string(&mut step, key);
            step.push(':');
            push_json(&mut step, value);
        }
    };
    if keys.is_sorted() {
        keys.iter().for_each(push_key);
    } else {
        let mut keys = keys.to_vec();
        keys.sort();
        keys.iter().for_each(&mut push_key);
    }
    step.push('}');
    step.into()
}

fn default_of(item: &Type, key: &str) -> Option<Value> {
    let Type::Struct(item) = item else { return None };
    json::parse(item.field(key)?.default.as_ref()?.as_bytes()).ok()
}

fn push_json(out: &mut String, value: &Value) {
    match value {
        Value::Str(text) => push_string(out, text),
        Value::Int(number) => drop(write!(out, "{number}")),
        _ => out.push_str(&go_json(value)),
    }
}

fn push_string(out: &mut String, text: &Str) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !b"\"\\<>&".contains(&byte)) {
        out.extend(["\"", text, "\""]);
    } else {
        out.push_str(&go_json(&text.into()));
    }
}

pub(super) struct Malformed;

/// The one spelling of a step, or `None` for a kind of step that a later release may add.
pub(super) fn canonical(step: &Str) -> Result<Option<Str>, Malformed> {
    let (Some(&[kind, b':']), Some(rest)) = (step.as_bytes().get(..2), step.get(2..)) else { return Err(Malformed) };
    let value = || json::parse(rest.as_bytes()).map_err(|_| Malformed);
    Ok(Some(match kind {
        b'f' => step.clone(),
        b'v' => format!("v:{}", go_json(&value()?)).into(),
        b'k' => format!("k:{}", value()?.as_map().map(|keys| go_json(&keys.clone().into())).ok_or(Malformed)?).into(),
        b'i' => format!("i:{}", rest.parse::<i64>().map_err(|_| Malformed)?).into(),
        _ => return Ok(None),
    }))
}

/// A step as messages show it: `.name`, `[port=80]`, `[="text"]` or `[3]`.
pub(crate) fn describe(step: &str) -> String {
    let show = |value: &Value| match value {
        Value::Str(text) => quoted(text),
        Value::Null => "null".to_owned(),
        _ => GoText(value).to_string(),
    };
    let (kind, rest) = step.split_once(':').unwrap_or_default();
    let value = || json::parse(rest.as_bytes()).unwrap_or_default();
    match kind {
        "f" => format!(".{rest}"),
        "v" => format!("[={}]", show(&value())),
        "k" => {
            let keys = value().as_map().cloned().unwrap_or_default();
            let keys: Vec<String> = keys.iter().map(|(key, value)| format!("{key}={}", show(value))).collect();
            format!("[{}]", keys.join(","))
        }
        _ => format!("[{rest}]"),
    }
}
