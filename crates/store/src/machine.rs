//! Applies committed entries to the MVCC state.
//!
//! Apply is deterministic: all that is random or timed is in the entry. It publishes a batch before it replies, so
//! whoever has a reply can read the write. It never waits for a sync or for a checkpoint.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotMetaOf;
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use pintle_disk::Fault;
use pintle_mvcc::{Lease, Mvcc, Snapshot, TxnResult, Writer};
use prost::Message;

use crate::health::Health;
use crate::lessor::Lessor;
use crate::maintenance::Chores;
use crate::raft::{Entry, LogId, Outcome, RaftSnapshot, StoredMembership, Types};
use crate::wire::Command;
use crate::{Error, RequestError, Rules, Tally, wire};

const SLOW_APPLY: Duration = Duration::from_millis(100);

// The names of the checkpoint's records, beside those of `Rules`. Any other stops the member, since it may be one that
// restricts access.
const APPLIED: &[u8] = b"applied";
const IDENTITY: &[u8] = b"identity";
const MEMBERSHIP: &[u8] = b"membership";

/// What the state records beside its keys and leases.
#[derive(Clone, Default)]
pub struct Applied {
    pub identity: Option<wire::Identity>,
    pub last: Option<LogId>,
    pub membership: StoredMembership,
    pub rules: Arc<Rules>,
}

impl Applied {
    /// `path` names the checkpoint in errors.
    pub fn read(state: &Snapshot, path: &std::path::Path) -> Result<Self, Fault> {
        let mut applied = Self::default();
        for (name, value) in state.records()? {
            applied.take(&name, value).ok_or_else(|| {
                Fault::unreadable(
                    path,
                    format!("its record {:?} is of an unknown kind", String::from_utf8_lossy(&name)),
                )
            })?;
        }
        Ok(applied)
    }

    fn take(&mut self, name: &[u8], value: Bytes) -> Option<()> {
        match name {
            APPLIED => self.last = Some(wire::LogId::decode(value).ok()?.into()),
            IDENTITY => self.identity = Some(wire::Identity::decode(value).ok()?),
            MEMBERSHIP => {
                let stored = wire::AppliedMembership::decode(value).ok()?;
                self.membership = StoredMembership::new(stored.id.map(Into::into), stored.membership.try_into().ok()?);
            }
            _ => Arc::make_mut(&mut self.rules).take(str::from_utf8(name).ok()?, value)?,
        }
        Some(())
    }
}

/// The last durable checkpoint, which is what Raft calls a snapshot.
#[derive(Clone)]
pub struct Durable(Arc<Mutex<RaftSnapshot>>);

impl Durable {
    pub fn new(applied: Applied, state: Snapshot) -> Self {
        Self(Arc::new(Mutex::new(Self::describe(applied, state))))
    }

    pub fn replace(&self, applied: Applied, state: Snapshot) {
        let _before = std::mem::replace(&mut *self.0.lock(), Self::describe(applied, state));
    }

    fn describe(applied: Applied, snapshot: Snapshot) -> RaftSnapshot {
        let meta = SnapshotMetaOf::<Types> { last_log_id: applied.last, last_membership: applied.membership };
        RaftSnapshot { meta, snapshot }
    }
}

impl RaftSnapshotBuilder<Types> for Durable {
    type SnapshotData = Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<RaftSnapshot> {
        Ok(self.0.lock().clone())
    }
}

pub struct Machine {
    pub mvcc: Mvcc,
    pub applied: Applied,
    pub identity: wire::Identity,
    pub durable: Durable,
    pub lessor: Arc<Lessor>,
    pub chores: Arc<Chores>,
    pub health: Arc<Health>,
    pub tally: Arc<Tally>,
    pub checkpoint_bytes: usize,
    /// Names the log in errors.
    pub directory: PathBuf,
}

impl Machine {
    fn apply_batch(&mut self, batch: Vec<EntryResponder<Types>>) -> Result<(), Fault> {
        let (mvcc, began) = (self.mvcc.clone(), Instant::now());
        let mut writer = mvcc.write();
        let (compacted, mut replies) = (writer.state().compacted(), Vec::with_capacity(batch.len()));
        for (entry, responder) in batch {
            match self.apply_entry(&mut writer, entry) {
                Err(Error::Failed(fault)) => return Err(fault),
                outcome => replies.extend(responder.map(|responder| (responder, outcome))),
            }
        }
        if let Some(last) = self.applied.last {
            set_record(&mut writer, APPLIED, &wire::LogId::from(last));
            self.tally.applied_index.store(last.index, Ordering::Relaxed);
        }
        let due = writer.state().backlog() >= self.checkpoint_bytes;
        let has_compacted = writer.state().compacted() != compacted;
        writer.publish();
        replies.into_iter().for_each(|(responder, outcome)| responder.send(outcome));
        Tally::count(&self.tally.slow_applies, began.elapsed() > SLOW_APPLY);
        if due || has_compacted {
            self.chores.consider_checkpoint(has_compacted);
        }
        Ok(())
    }

    fn apply_entry(&mut self, writer: &mut Writer<'_>, entry: Entry) -> Outcome {
        let id = entry.log_id;
        if self.applied.last.replace(id).is_none_or(|last| last.leader_id != id.leader_id) {
            self.lessor.begin_term(id.leader_id.term);
        }
        if self.applied.identity.replace(self.identity).is_none() {
            set_record(writer, IDENTITY, &self.identity);
        }
        // The log keeps the entry in memory until a checkpoint has it.
        writer.charge(size_of::<Entry>());
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Membership(membership) => {
                let record = wire::AppliedMembership { id: Some(id.into()), membership: (&membership).into() };
                set_record(writer, MEMBERSHIP, &record);
                self.applied.membership = StoredMembership::new(Some(id), membership);
            }
            EntryPayload::Normal(proposal) => {
                writer.charge(proposal.0.len());
                return self.apply_proposal(writer, id, proposal.0);
            }
        }
        Ok(done(writer, false))
    }

    fn apply_proposal(&mut self, writer: &mut Writer<'_>, id: LogId, proposal: Bytes) -> Outcome {
        let directory = &self.directory;
        let unknown =
            || Error::Failed(Fault::unreadable(directory, format!("entry {} is of an unknown kind", id.index)));
        let wire::Proposal { caller, command } = wire::Proposal::decode(proposal).map_err(|_| unknown())?;
        let (caller, rules) = (caller.as_ref(), &*self.applied.rules);
        match command.ok_or_else(unknown)? {
            Command::Txn(txn) => {
                let txn = txn.known().ok_or_else(unknown)?;
                rules.heed_alarms(txn.puts())?;
                rules.auth.permit_txn(caller, &txn, writer.state())?;
                return Ok(writer.txn(&txn)?);
            }
            Command::Compact(revision) => {
                rules.heed_alarms(false)?;
                writer.compact(revision)?;
            }
            Command::Grant(grant) => {
                rules.heed_alarms(true)?;
                let lease = Lease { id: grant.id, ttl: grant.ttl, generation: id.index };
                writer.grant(lease)?;
                self.lessor.insert(lease);
            }
            Command::Revoke(lease) => {
                rules.heed_alarms(false)?;
                rules.auth.permit_lease(caller, lease, writer.state())?;
                self.revoke(writer, lease)?;
            }
            Command::Expire(expire) => {
                let lease = writer.state().lease(expire.id).map_err(Error::Failed)?;
                if expire.term == id.leader_id.term && lease.is_some_and(|it| it.generation == expire.generation) {
                    self.revoke(writer, expire.id)?;
                }
            }
            Command::Auth(auth) => {
                let change = auth.change.ok_or_else(unknown)?;
                rules.auth.permit_admin(caller)?;
                return self.change_rules(writer, |rules| Ok(rules.auth.change(change)?));
            }
            Command::RaiseAlarm(alarm) => {
                let alarm = alarm.known().ok_or_else(unknown)?;
                return self.change_rules(writer, |rules| Ok(_ = rules.alarms.insert(alarm)));
            }
            Command::ClearAlarm(alarm) => {
                let alarm = alarm.known().ok_or_else(unknown)?;
                return self.change_rules(writer, |rules| Ok(_ = rules.alarms.remove(&alarm)));
            }
        }
        Ok(done(writer, false))
    }

    fn change_rules(
        &mut self,
        writer: &mut Writer<'_>,
        change: impl FnOnce(&mut Rules) -> Result<(), Error>,
    ) -> Outcome {
        let mut rules = Rules::clone(&self.applied.rules);
        change(&mut rules)?;
        let changed = rules != *self.applied.rules;
        rules.write(&self.applied.rules, writer);
        self.applied.rules = Arc::new(rules);
        writer.attach(self.applied.rules.clone());
        Ok(done(writer, changed))
    }

    fn revoke(&self, writer: &mut Writer<'_>, lease: i64) -> Result<(), RequestError> {
        writer.revoke(lease)?;
        self.lessor.remove(lease);
        Ok(())
    }
}

fn done(writer: &Writer<'_>, succeeded: bool) -> TxnResult {
    TxnResult { revision: writer.state().revision(), succeeded, results: Vec::new() }
}

fn set_record(writer: &mut Writer<'_>, name: &'static [u8], value: &impl Message) {
    writer.set_record(Bytes::from_static(name), Some(value.encode_to_vec().into()));
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Snapshot;
    type SnapshotBuilder = Durable;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.applied.last, self.applied.membership.clone()))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let batch = entries.try_collect().await?;
        self.apply_batch(batch).map_err(|fault| io::Error::other(self.health.fail(fault)))
    }

    async fn get_snapshot_builder(&mut self) -> Durable {
        self.durable.clone()
    }

    async fn install_snapshot(&mut self, _meta: &SnapshotMetaOf<Types>, _snapshot: Snapshot) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "a member without peers takes no snapshots"))
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<RaftSnapshot>> {
        Ok(Some(self.durable.build_snapshot().await?).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}
