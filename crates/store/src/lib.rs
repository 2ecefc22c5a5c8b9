//! The key-value store with etcd's semantics: Raft, over a log and the MVCC state.
//!
//! ```text
//! write: admit -> propose -> append -> one sync a batch -> apply in memory -> publish -> reply
//! read:  read index, unless this member is alone -> the published snapshot
//! later: a thread checkpoints the applied state, then old log segments go
//! ```
//!
//! No write is acknowledged, read or watched before it is synced, and nothing but a write waits for a sync. This crate
//! never knows Kubernetes. `docs/storage.md` has the files.

mod config;
mod directory;
mod error;
mod health;
mod lessor;
mod log;
mod machine;
mod maintenance;
mod open;
mod propose;
mod raft;
mod store;
mod watcher;
mod wire;

pub use config::{Config, Tuning};
pub use error::{Error, OpenError};
pub use pintle_disk::Fault;
pub use pintle_mvcc::{
    Compare, Delete, DeleteResult, Error as RequestError, Event, EventKind, KeyRange, KeyValue, MAX_TXN_DEPTH, Op,
    OpResult, ProgressRequester, Put, PutResult, Range, RangeResult, Relation, SortOrder, SortTarget, Target, Txn,
    TxnResult, Watch, WatchBatch,
};
pub use store::{Granted, LeaseStatus, Status, Store};
pub use watcher::Watcher;
pub use wire::{Caller, Member};
