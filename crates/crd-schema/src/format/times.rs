//! Dates, times and durations.

use pintle_object::Time;

use super::decimal;

pub fn is_date(text: &str) -> bool {
    text.len() == 10 && format!("{text}T00:00:00Z").parse::<Time>().is_ok()
}

pub fn is_date_time(text: &str) -> bool {
    let mut parts = text.split(['T', 't']);
    parts.next().is_some_and(is_date) && parts.next().and_then(time_of_day).is_some()
}

fn time_of_day(text: &str) -> Option<()> {
    let within = |clock: &str, limits: &[u64]| {
        clock.len() == 3 * limits.len() - 1
            && clock
                .split(':')
                .zip(limits)
                .all(|(part, &limit)| part.len() == 2 && decimal(part).is_some_and(|it| it < limit))
    };
    let (clock, rest) = text.split_at_checked(8)?;
    let fraction = match rest.strip_suffix(['Z', 'z']) {
        Some(fraction) => fraction,
        None => rest.rsplit_once(['+', '-']).filter(|(_, offset)| within(offset, &[100, 100]))?.0,
    };
    // Any one character may stand for the decimal point.
    let digits: String = fraction.chars().skip(1).collect();
    let is_fraction = fraction.is_empty() || (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()));
    (within(clock, &[24, 60, 60]) && is_fraction).then_some(())
}

/// It is enough that some number in it is followed by a unit.
pub fn is_duration(text: &str) -> bool {
    const SHORT: &[&str] = &["ns", "us", "µs", "μs", "ms", "s", "m", "h", "hr", "d", "w", "wk"];
    const BEGINNINGS: &[&str] = &["nano", "micro", "milli", "sec", "min", "hour", "day", "week"];
    let (mut rest, mut found) = (text, matches!(text, "0" | "+0" | "-0"));
    while let Some(start) = rest.find(|each: char| each.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|each: char| each.is_ascii_digit());
        let number = &rest[start..rest.len() - after.len()];
        let word = after.strip_prefix('.').unwrap_or(after).trim_ascii_start();
        rest = word.trim_start_matches(|each: char| each.is_ascii_alphabetic() || "µμ".contains(each));
        let unit = word[..word.len() - rest.len()].to_ascii_lowercase();
        if !unit.is_empty() && number.parse::<i64>().is_err() {
            return false;
        }
        found |= SHORT.contains(&&*unit) || BEGINNINGS.iter().any(|beginning| unit.starts_with(beginning));
    }
    found
}
