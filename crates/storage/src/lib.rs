//! Objects on a key-value store with revisions.
//!
//! A [`Collection`] is the objects under one key prefix. Its cache starts with its first list or watch,
//! or after a few gets.
//! This crate knows keys, revisions, labels and bytes, never verbs or kinds.

mod backend;
mod cache;
mod collection;
mod compactor;
mod embedded;
mod expiry;
mod filter;
mod item;
mod items;
mod list;
mod source;
mod subscribers;
#[cfg(test)]
mod tests;
mod wakeups;
mod watch;

pub use backend::{Backend, Batch, Change, Commit, Feed, Page, Record, Revision, Span, StoreError, Write};
pub use collection::{Collection, Draft, Freshness, Layout, Outcome};
pub use compactor::compact_forever;
pub use embedded::Embedded;
pub use filter::{Filter, Selectable};
pub use item::{Content, Decoder, Event, Item};
pub use list::{ListAt, Listing};
pub use tokio_util::sync::CancellationToken;
pub use watch::{Notice, Watch};
