//! The numbers, names and protocols of ports.

use pintle_object::{At, IntOrString, Str, names};

pub const PROTOCOLS: &[&str] = &["SCTP", "TCP", "UDP"];
pub const TCP: &str = "TCP";

pub fn validate_number(number: i32, at: At<'_>) {
    if !(1..=65535).contains(&number) {
        at.invalid(number, "must be between 1 and 65535, inclusive");
    }
}

/// Checks the name of a container's port.
pub fn validate_name(name: &str, at: At<'_>) {
    at.check(name, names::longer_than(name, 15));
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    for (broken, rule) in [
        (
            name.is_empty() || !name.bytes().all(allowed),
            "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)",
        ),
        (!name.bytes().any(|byte| byte.is_ascii_lowercase()), "must contain at least one letter (a-z)"),
        (name.contains("--"), "must not contain consecutive hyphens"),
        (name.starts_with('-') || name.ends_with('-'), "must not begin or end with a hyphen"),
    ] {
        if broken {
            at.invalid(name, rule);
        }
    }
}

pub fn validate_number_or_name(port: &IntOrString, at: At<'_>) {
    match port {
        IntOrString::Int(number) => validate_number(*number, at),
        IntOrString::Str(name) => validate_name(name, at),
    }
}

/// Checks the name that a port has in a list of `count`. One that is alone needs none.
pub fn validate_label(name: &str, count: usize, at: At<'_>) {
    if !name.is_empty() {
        at.check(name, names::dns_label(name));
    } else if count > 1 {
        at.required("");
    }
}

/// `at` is the place of the port.
pub fn validate_protocols(protocol: &str, application: Option<&Str>, at: At<'_>) {
    at.field("protocol").one_of(protocol, PROTOCOLS);
    if let Some(name) = application {
        at.field("appProtocol").check(name, names::qualified_name(name));
    }
}
