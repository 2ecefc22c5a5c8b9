//! Searches by regular expression.

use pintle_re2::{Pattern, Regex};

use super::strings::limit;
use super::{Args, Library, Price};
use crate::eval::{Outcome, fail};

/// The work of building an automaton: once, and for each step of a plain pattern or of one with a Unicode class.
const BUILD_WORK: [u64; 3] = [16_384, 512, 32_768];

pub fn declare(library: &mut Library) {
    for (signature, price) in
        [("string.matches(string) bool", Price::Matches), ("matches(string, string) bool", Price::FreeMatches)]
    {
        library.add(signature, price, |args| search(args, "", |regex| Ok(regex.is_match(args.text(0)).into())));
    }
    library.add("string.find(string) string", Price::Find, |args| {
        search(args, "Illegal regex: ", |regex| Ok(regex.find(args.text(0)).map_or("", |found| found.as_str()).into()))
    });
    library.add("string.findAll(string, [int]) list<string>", Price::Find, |args| {
        search(args, "Illegal regex: ", |regex| {
            let (text, mut parts) = (args.text(0), Vec::new());
            for found in regex.find_iter(text).take(limit(args.int(2))) {
                // Each search may read to the end.
                args.meter.work((text.len() - found.start()) / 32)?;
                parts.push(found.as_str());
            }
            args.strings(parts.into_iter())
        })
    });
}

/// `blame` comes before the error of a pattern that is wrong.
fn search(args: &Args<'_>, blame: &str, run: impl Fn(&Regex) -> Outcome) -> Outcome {
    let wrong = |error: String| fail(format!("{blame}{error}"));
    let work = |amount: u64| args.meter.work(amount.try_into().unwrap_or(usize::MAX));
    let computed;
    let pattern = match args.pattern {
        Some(constant) => constant,
        None => {
            work(BUILD_WORK[1].saturating_mul(args.text(1).len() as u64))?;
            computed = match Pattern::new(args.text(1)) {
                Ok(pattern) => pattern,
                Err(error) => return wrong(error),
            };
            let step = BUILD_WORK[1 + usize::from(computed.has_unicode_class())];
            work(computed.steps().saturating_mul(step).saturating_add(BUILD_WORK[0]))?;
            &computed
        }
    };
    work(pattern.steps().saturating_mul(args.text(0).len() as u64) / 32)?;
    pattern.regex().map_or_else(wrong, run)
}
