//! Conversions between types.

use super::time::{Timestamp, parse_duration};
use super::{Library, Price};
use crate::eval::{Outcome, fail};
use crate::types::Type;
use crate::value::Val;

/// Two to the 63rd.
const INT_LIMIT: f64 = 9_223_372_036_854_775_808.0;

pub fn declare(library: &mut Library) {
    let table: [(&str, Type, &[&str]); 8] = [
        ("bool", Type::Bool, &["bool", "string"]),
        ("int", Type::Int, &["int", "uint", "double", "string", "duration", "timestamp"]),
        ("uint", Type::Uint, &["uint", "int", "double", "string"]),
        ("double", Type::Double, &["double", "int", "uint", "string"]),
        ("string", Type::String, &["string", "bool", "int", "uint", "double", "bytes", "duration", "timestamp"]),
        ("bytes", Type::Bytes, &["bytes", "string"]),
        ("duration", Type::Duration, &["duration", "string", "int"]),
        ("timestamp", Type::Timestamp, &["timestamp", "string", "int"]),
    ];
    for (name, target, sources) in table {
        for source in sources {
            let price = match (name, *source) {
                ("bytes", "string") => Price::ToBytes,
                ("string", "bytes") => Price::FromBytes,
                _ => Price::One,
            };
            let target = target.clone();
            library.add(&format!("{name}({source}) {name}"), price, move |args| convert(&args[0], &target));
        }
    }
    library.add("dyn(A) dyn", Price::One, |args| Ok(args[0].clone()));
    library.add("type(A) type<A>", Price::One, |args| Ok(Val::Type(args[0].type_name())));
}

pub fn convert(value: &Val, target: &Type) -> Outcome {
    let converted = match (target, value) {
        _ if value.scalar_type() == *target => Some(value.clone()),
        (Type::Bool, Val::Str(text)) => match text.as_str() {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true.into()),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false.into()),
            _ => None,
        },
        (Type::Int, &Val::Uint(number)) if number <= i64::MAX.cast_unsigned() => Some(Val::Int(number.cast_signed())),
        (Type::Int, &Val::Double(number)) if number.abs() < INT_LIMIT => Some(Val::Int(number as i64)),
        (Type::Int, Val::Uint(_) | Val::Double(_)) => return fail("integer overflow"),
        (Type::Int, Val::Str(text)) => text.parse().ok().map(Val::Int),
        (Type::Int, &Val::Duration(nanos)) => Some(Val::Int(nanos)),
        (Type::Int, Val::Timestamp(time)) => Some(Val::Int(time.seconds)),
        (Type::Uint, &Val::Int(number @ 0..)) => Some(Val::Uint(number.cast_unsigned())),
        (Type::Uint, &Val::Double(number)) if (0.0..2.0 * INT_LIMIT).contains(&number) => {
            Some(Val::Uint(number as u64))
        }
        (Type::Uint, Val::Int(_) | Val::Double(_)) => return fail("unsigned integer overflow"),
        (Type::Uint, Val::Str(text)) => text.parse().ok().filter(|_| !text.starts_with('+')).map(Val::Uint),
        (Type::Double, &Val::Int(number)) => Some(Val::Double(number as f64)),
        (Type::Double, &Val::Uint(number)) => Some(Val::Double(number as f64)),
        (Type::Double, Val::Str(text)) => {
            let has_digits = text.contains(|each: char| each.is_ascii_digit());
            text.parse().ok().filter(|number: &f64| number.is_finite() || !has_digits).map(Val::Double)
        }
        (Type::String, Val::Bool(_) | Val::Int(_) | Val::Uint(_)) => Some(value.brief().into()),
        (Type::String, &Val::Double(number)) => Some(shortest(number).into()),
        (Type::String, Val::Bytes(bytes)) => {
            return str::from_utf8(bytes)
                .map(Val::from)
                .or_else(|_| fail("invalid UTF-8 in bytes, cannot convert to string"));
        }
        (Type::String, &Val::Duration(nanos)) => {
            Some(format!("{}s", (nanos / 1_000_000_000) as f64 + (nanos % 1_000_000_000) as f64 / 1e9).into())
        }
        (Type::String, Val::Timestamp(time)) => Some(time.to_string().into()),
        (Type::Bytes, Val::Str(text)) => Some(Val::Bytes(text.as_bytes().into())),
        (Type::Duration, Val::Str(text)) => parse_duration(text).map(Val::Duration),
        (Type::Timestamp, Val::Str(text)) => match Timestamp::parse(text) {
            Some(time) => return time.shifted(0),
            None => None,
        },
        (Type::Timestamp, &Val::Int(seconds)) => {
            return Timestamp::default().shifted(i128::from(seconds) * 1_000_000_000);
        }
        _ => None,
    };
    converted.map_or_else(|| fail(format!("type conversion error from '{}' to '{target:#}'", value.type_name())), Ok)
}

/// A number as Go's `%g` writes it: `0.5`, `1e+06`, `+Inf`.
fn shortest(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ if number.is_infinite() => format!("{}Inf", if number < 0.0 { '-' } else { '+' }),
        _ => number.to_string(),
    }
}
