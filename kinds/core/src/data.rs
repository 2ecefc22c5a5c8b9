//! What ConfigMaps and Secrets have in common: named values, which can be frozen.

use pintle_object::At;

/// The most bytes that all values together may have.
pub const SIZE_MAX: usize = 1 << 20;

/// Reports what an update changes in an object that was marked as immutable.
pub fn validate_frozen(new: Option<bool>, old: Option<bool>, changes: &[(&str, bool)], at: At<'_>) {
    if old != Some(true) {
        return;
    }
    for (name, _) in [("immutable", new != old)].iter().chain(changes).filter(|(_, changed)| *changed) {
        at.field(name).forbidden("field is immutable when `immutable` is set");
    }
}

/// A key must be usable as the name of a file.
pub fn validate_key(key: &str, at: At<'_>) {
    let mut problems = pintle_object::names::longer_than(key, pintle_object::names::DNS_SUBDOMAIN_MAX);
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        problems.push(pintle_object::names::mismatch(
            "a valid config key must consist of alphanumeric characters, '-', '_' or '.'",
            "[-._a-zA-Z0-9]+",
            &["key.name", "KEY_NAME", "key-name"],
        ));
    }
    if matches!(key, "." | "..") {
        problems.push(format!("must not be '{key}'"));
    } else if key.starts_with("..") {
        problems.push("must not start with '..'".to_owned());
    }
    at.key(key).check(key, problems);
}
