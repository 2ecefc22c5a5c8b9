//! Text in the forms that clients see in messages.

use std::fmt::Write;

use crate::go_string;

/// A string in double quotes, escaped as Go's `%q` does it.
pub fn quoted(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.push('"');
    for chunk in go_string::to_bytes(text).utf8_chunks() {
        escape(chunk.valid(), &mut out);
        out.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    out.push('"');
    out
}

fn escape(text: &str, out: &mut String) {
    for character in text.chars() {
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\x07' => out.push_str("\\a"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x0b' => out.push_str("\\v"),
            _ if is_printable(character) => out.push(character),
            '\0'..='\x7f' => drop(write!(out, "\\x{:02x}", u32::from(character))),
            '\u{80}'..='\u{ffff}' => drop(write!(out, "\\u{:04x}", u32::from(character))),
            _ => drop(write!(out, "\\U{:08x}", u32::from(character))),
        }
    }
}

/// Whether a character leaves a visible mark, or is the plain space.
pub fn is_printable(character: char) -> bool {
    let invisible = matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{feff}');
    character == ' ' || !(character.is_control() || character.is_whitespace() || invisible)
}

/// The short name by which messages refer to a group: `core` for `v1`, `rbac` for `rbac.authorization.k8s.io/v1`.
pub fn package_of(api_version: &str) -> &str {
    api_version.split_once('/').and_then(|(group, _)| group.split('.').next()).unwrap_or("core")
}

/// Several messages as one: the distinct ones, in brackets if there is more than one.
pub fn aggregate(messages: impl IntoIterator<Item = String>) -> String {
    let mut seen = std::collections::HashSet::new();
    let distinct: Vec<String> = messages.into_iter().filter(|message| seen.insert(message.clone())).collect();
    if distinct.len() == 1 { distinct.concat() } else { format!("[{}]", distinct.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoting() {
        for (text, want) in [("é a", r#""é a""#), ("\"\\\n", r#""\"\\\n""#), ("\x01\u{2028}", r#""\x01\u2028""#)] {
            assert_eq!(quoted(text), want);
        }
    }

    #[test]
    fn aggregating() {
        for (messages, want) in [(&["a", "a"][..], "a"), (&["a", "b", "a"], "[a, b]")] {
            assert_eq!(aggregate(messages.iter().map(ToString::to_string)), want);
        }
    }
}
