//! Writes `tracing` events to stderr, a line each:
//!
//! ```text
//! 2026-01-02T03:04:05.678Z WARN  slow sync took=1.2s
//! ```
//!
//! Spans are not recorded, so they cost nothing.

use std::fmt::{self, Write as _};
use std::io::Write as _;

use time::OffsetDateTime;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

/// Names a level (`off`, `error`, `warn`, `info`, `debug` or `trace`) that overrides the program's own choice.
const LEVEL_VARIABLE: &str = "PINTLE_LOG";

/// Starts logging at `level`, unless the environment asks for another. Only the first call counts.
pub fn init(level: Level) {
    let asked = std::env::var(LEVEL_VARIABLE).ok().filter(|name| !name.is_empty());
    let parsed = asked.as_deref().map(str::parse);
    let level = parsed.clone().and_then(Result::ok).unwrap_or(LevelFilter::from_level(level));
    let _ = tracing::subscriber::set_global_default(Lines { level, write: to_stderr });
    if let Some(Err(_)) = parsed {
        tracing::warn!("{LEVEL_VARIABLE} must be off, error, warn, info, debug or trace");
    }
}

fn to_stderr(line: &str) {
    // A closed stderr is no reason to stop serving.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

struct Lines {
    level: LevelFilter,
    write: fn(&str),
}

impl Subscriber for Lines {
    /// Below `trace`, libraries get to say only what has gone wrong.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let ours = metadata.target().starts_with("pintle") || self.level == LevelFilter::TRACE;
        metadata.is_event() && *metadata.level() <= if ours { self.level } else { self.level.min(LevelFilter::WARN) }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event<'_>) {
        let now = OffsetDateTime::now_utc();
        let (hour, minute, second, milli) = now.time().as_hms_milli();
        let (date, level) = (now.date(), event.metadata().level());
        let mut line = Line(format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z {level:<5}"));
        event.record(&mut line);
        line.0.push('\n');
        (self.write)(&line.0);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// Escapes control characters, so that text from a client cannot pass for a line of its own.
struct Line(String);

impl fmt::Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if character.is_control() { self.0.extend(character.escape_default()) } else { self.0.push(character) }
        }
        Ok(())
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self, " {value:?}"),
            name => write!(self, " {name}={value:?}"),
        };
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    thread_local!(static WRITTEN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

    #[test]
    fn events_become_single_lines() {
        let write = |line: &str| WRITTEN.with_borrow_mut(|lines| lines.push(line.to_owned()));
        tracing::subscriber::with_default(Lines { level: LevelFilter::INFO, write }, || {
            tracing::info!(port = 80, name = "a b", "two\nlines");
            tracing::debug!("too fine");
            tracing::info!(target: "library", "chatter");
            tracing::error!(target: "library", "trouble");
        });
        let lines = WRITTEN.take();
        let after_time: Vec<&str> = lines.iter().map(|line| &line["2026-01-02T03:04:05.678".len()..]).collect();
        assert_eq!(after_time, ["Z INFO  two\\nlines port=80 name=\"a b\"\n", "Z ERROR trouble\n"]);
    }
}
