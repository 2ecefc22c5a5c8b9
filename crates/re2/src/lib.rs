//! Regular expressions in Go's syntax, run by the `regex` crate.
//!
//! The two dialects look alike but differ: in Go `\w` is ASCII, `a{` and `[[]` are literals, `[a&&b]` is no
//! intersection, and `\Q..\E` quotes. So a pattern is read here, with Go's errors, and written anew.

mod translate;

use std::sync::OnceLock;

pub use regex::Regex;

/// Room for a Unicode class that is repeated some hundred times, as in the patterns of cloud providers' tags.
const AUTOMATON_BYTES_MAX: usize = 64 << 20;

/// A pattern whose syntax is right. Its automaton, which is costly, is built on first use.
#[derive(Debug)]
pub struct Pattern {
    translation: translate::Translation,
    regex: OnceLock<Result<Regex, String>>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Pattern, String> {
        Ok(Pattern { translation: translate::translate(text)?, regex: OnceLock::new() })
    }

    pub fn regex(&self) -> Result<&Regex, String> {
        let build = || {
            let built = regex::RegexBuilder::new(&self.translation.text).size_limit(AUTOMATON_BYTES_MAX).build();
            built.map_err(|_| "error parsing regexp: expression too large".to_owned())
        };
        self.regex.get_or_init(build).as_ref().map_err(String::clone)
    }

    /// How many characters and classes there are once repetitions are written out. At worst, a search takes a step
    /// for each of them and each byte of the text.
    pub fn steps(&self) -> u64 {
        self.translation.steps
    }

    /// Whether it has a class such as `\pL`, which makes each step of the automaton far larger.
    pub fn has_unicode_class(&self) -> bool {
        self.translation.has_unicode_class
    }
}

pub fn compile(text: &str) -> Result<Regex, String> {
    Pattern::new(text)?.regex().cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_go() {
        let cases = [
            (r"^\w+$", "é", false),
            (r"^[\d\s]+$", "1 2", true),
            (r"^[^\W]$", "a", true),
            (r"^\pL\p{^Greek}\P{Lu}$", "éaa", true),
            (r"^a{$", "a{", true),
            (r"^a{,2}$", "a{,2}", true),
            (r"^a{2,}?$", "aaa", true),
            (r"^[[]$", "[", true),
            (r"^[]a]$", "]", true),
            (r"^[a&&b]$", "&", true),
            (r"^[\w-.]+$", "a-.", true),
            (r"^[[:alpha:][:^ascii:]]+$", "aé", true),
            (r"^\Qa.\E+$", "a..", true),
            (r"^\101\x42\x{43}\_\<$", "ABC_<", true),
            (r"(?i)^(?P<x>a)(?-i:b)(?<y>c)$", "AbC", true),
            (r"a\b", "aé", true),
            (r"a\Bb|", "ab", true),
            (r"^a.b$", "a\nb", false),
            (r"^[\x{0}-\x{d800}]$", "a", true),
        ];
        for (pattern, text, want) in cases {
            assert_eq!(compile(pattern).map(|regex| regex.is_match(text)), Ok(want), "{pattern}");
        }
    }

    #[test]
    fn errors_are_worded_as_in_go() {
        let cases = [
            ("a(", "missing closing ): `a(`"),
            ("a)", "unexpected ): `a)`"),
            ("a[b", "missing closing ]: `[b`"),
            ("*", "missing argument to repetition operator: `*`"),
            ("a**", "invalid nested repetition operator: `**`"),
            ("a{1001}", "invalid repeat count: `{1001}`"),
            ("(a{100}){11}", "invalid repeat count: `{11}`"),
            ("[z-a]", "invalid character class range: `z-a`"),
            ("[[:foo:]]", "invalid character class range: `[:foo:]`"),
            (r"\p{Foo}", r"invalid character class range: `\p{Foo}`"),
            (r"\1", r"invalid escape sequence: `\1`"),
            (r"\u0041", r"invalid escape sequence: `\u`"),
            (r"a\", "trailing backslash at end of expression: ``"),
            ("(?!a)", "invalid or unsupported Perl syntax: `(?!`"),
            ("(?<=a)", "invalid named capture: `(?<=a)`"),
        ];
        for (pattern, want) in cases {
            assert_eq!(Pattern::new(pattern).unwrap_err(), format!("error parsing regexp: {want}"));
        }
    }
}
