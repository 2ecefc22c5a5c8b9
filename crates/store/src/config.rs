//! What a store is opened with.

use std::path::PathBuf;

use crate::Member;

#[derive(Debug, Clone)]
pub struct Config {
    /// Created if it is missing. It may hold other files.
    pub data_dir: PathBuf,
    /// Recorded when the directory is first used, and ignored afterwards. Zero picks one at random.
    pub cluster_id: u64,
    /// Likewise; its id, too, may be zero.
    pub member: Member,
    pub max_request_bytes: usize,
    pub max_txn_ops: usize,
    /// A lease that asks for fewer seconds gets this many.
    pub min_lease_ttl: i64,
    /// A write that would take the keys and their history past this raises the alarm of no space.
    pub quota_bytes: Option<u64>,
    /// False for a tool that only looks at a directory, and must not change its keys.
    pub expire_leases: bool,
    /// Skips every sync, so that a power cut may lose or damage the data.
    pub unsafe_no_fsync: bool,
    pub tuning: Tuning,
}

impl Config {
    /// etcd's defaults, but without a quota.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            cluster_id: 0,
            member: Member { name: "default".into(), ..Member::default() },
            max_request_bytes: 1536 << 10,
            max_txn_ops: 128,
            min_lease_ttl: 2,
            quota_bytes: None,
            expire_leases: true,
            unsafe_no_fsync: false,
            tuning: Tuning::default(),
        }
    }
}

/// Sizes that trade memory against disk work. None of them is part of the format.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// A checkpoint starts when changes hold this much memory. It also bounds what a restart replays.
    pub checkpoint_bytes: usize,
    /// Writes are held back while changes hold this much memory.
    pub backlog_bytes: usize,
    /// Writes are held back while this much is proposed and not yet applied.
    pub in_flight_bytes: u32,
    /// The cache of checkpoint pages.
    pub cache_bytes: usize,
    pub log: pintle_wal::Options,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            checkpoint_bytes: 6 << 20,
            backlog_bytes: 32 << 20,
            in_flight_bytes: 16 << 20,
            cache_bytes: 4 << 20,
            log: pintle_wal::Options::default(),
        }
    }
}
