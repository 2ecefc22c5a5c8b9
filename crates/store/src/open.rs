//! Recovers a data directory, starts the store's threads and tasks, and stops them.
//!
//! A new directory takes three syncs until it serves: its parent, the first segment, and itself. That segment's first
//! frame holds the identity, the membership, the vote and the leader's first entry. Nothing waits for a timer.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::{EntryPayload, LogIdOptionExt};
use pintle_disk::{Disk, Fault};
use pintle_mvcc::Mvcc;
use pintle_wal::Wal;
use prost::Message;
use tokio::sync::{Semaphore, watch};

use crate::health::Health;
use crate::lessor::Lessor;
use crate::log::{self, Contents, Log};
use crate::machine::{Applied, Durable, Machine};
use crate::maintenance::{Chores, Maintenance};
use crate::propose::Proposer;
use crate::raft::{self, Entry, NoPeers, Raft};
use crate::store::Inner;
use crate::{Config, Error, Member, OpenError, Store, directory, wire};

/// How many ranges may be read from the checkpoint at a time.
const SCANS_MAX: usize = 8;

/// Ends the store's threads and tasks, at the latest when it is dropped.
pub(crate) struct Stopper {
    health: Arc<Health>,
    wal: Wal,
    mvcc: Mvcc,
    chores: Arc<Chores>,
}

impl Stopper {
    pub fn stop(&self) {
        self.health.end(Error::Stopped);
        self.wal.close();
        self.mvcc.stop_checkpoints();
        self.chores.stop();
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A directory whose files are recovered and whose threads run.
struct Recovered {
    log: Log,
    machine: Machine,
    /// The index of the first entry that this run will append.
    next_index: u64,
    released: watch::Receiver<()>,
    stopper: Stopper,
}

impl Store {
    /// Opens the store in `config.data_dir`, and returns once it has applied its whole log and takes writes.
    pub async fn open(config: Config) -> Result<Self, OpenError> {
        start(config, |config| {
            let (disk, lock) = directory::claim(&config.data_dir, !config.unsafe_no_fsync)?;
            recover(config, Arc::new(disk), Some(lock))
        })
        .await
    }

    /// Like [`Store::open`], on a disk that the caller has to itself.
    pub async fn open_on(config: Config, disk: Arc<dyn Disk>) -> Result<Self, OpenError> {
        start(config, |config| recover(config, disk, None)).await
    }
}

async fn start(
    config: Config,
    recover: impl FnOnce(&Config) -> Result<Recovered, OpenError> + Send + 'static,
) -> Result<Store, OpenError> {
    let recovery = tokio::task::spawn_blocking(move || (recover(&config), config)).await;
    let (recovered, config) = recovery.map_err(|error| OpenError::Start(error.to_string()))?;
    let Recovered { log, machine, next_index, released, stopper } = recovered?;
    let (health, chores, lessor) = (machine.health.clone(), machine.chores.clone(), machine.lessor.clone());
    let (mvcc, identity, standing) = (machine.mvcc.clone(), machine.identity, log.standing.clone());
    let tally = machine.tally.clone();
    // A fault of the disk reaches `health` before Raft reports it in its own words.
    let failed = |error: String| match health.end(Error::Internal(error)) {
        Error::Failed(fault) => OpenError::Fault(fault),
        reason => OpenError::Start(reason.to_string()),
    };

    let raft = Raft::new(identity.member_id, raft::config(standing.is_alone()).into(), NoPeers, log, machine).await;
    let raft = raft.map_err(|error| failed(error.to_string()))?;
    let proposer = Proposer {
        raft: raft.clone(),
        wal: stopper.wal.clone(),
        mvcc: mvcc.clone(),
        health: health.clone(),
        tally,
        in_flight: Arc::new(Semaphore::new(config.tuning.in_flight_bytes as usize)),
        max_request_bytes: config.max_request_bytes,
        tuning: config.tuning,
    };
    if standing.is_alone() {
        raft.trigger().elect(false).await.map_err(|error| failed(error.to_string()))?;
        let applied = raft.wait(None).applied_index_at_least(Some(next_index), "start-up").await;
        applied.map_err(|error| failed(error.to_string()))?;
    }
    tokio::spawn(supervise(proposer.clone(), lessor.clone(), chores.clone(), config.expire_leases));

    let inner = Inner {
        mvcc,
        proposer,
        standing,
        lessor,
        chores,
        health,
        scans: Arc::new(Semaphore::new(SCANS_MAX)),
        identity,
        max_txn_ops: config.max_txn_ops,
        min_lease_ttl: config.min_lease_ttl,
        quota_bytes: config.quota_bytes,
        released,
        stopper,
    };
    Ok(Store { inner: Arc::new(inner), caller: None })
}

/// The store's one task: expires leases, tells Raft of checkpoints, and ties Raft's life to the store's.
async fn supervise(proposer: Proposer, lessor: Arc<Lessor>, chores: Arc<Chores>, expire_leases: bool) {
    let Proposer { raft, health, .. } = &proposer;
    let report_checkpoints = async {
        while raft.trigger().snapshot().await.is_ok() {
            chores.checkpointed.notified().await;
        }
    };
    let raft_ended = async {
        let mut metrics = raft.server_metrics();
        while metrics.changed().await.is_ok() {}
    };
    tokio::select! {
        _ = health.ended() => {}
        () = lessor.expire(&proposer), if expire_leases => {}
        () = report_checkpoints => {}
        () = raft_ended => {}
    }
    let cause = raft.metrics().borrow_watched().running_state.clone().err();
    health.end(Error::Internal(cause.map_or("consensus has stopped".into(), |cause| cause.to_string())));
    let _ = raft.shutdown().await;
}

fn recover(config: &Config, disk: Arc<dyn Disk>, lock: Option<fs::File>) -> Result<Recovered, OpenError> {
    let (directory, path) = (config.data_dir.clone(), disk.path(pintle_mvcc::FILE_NAME));
    let (mvcc, checkpointer) = Mvcc::open(disk.clone(), config.tuning.cache_bytes)?;
    let checkpoint = mvcc.snapshot();
    let applied = Applied::read(&checkpoint, &path)?;
    let mut writer = mvcc.write();
    writer.attach(applied.rules.clone());
    writer.publish();
    let lessor = Arc::new(Lessor::default());
    checkpoint.leases()?.into_iter().for_each(|lease| lessor.insert(lease));

    let mut contents = Contents { purged: applied.last, ..Contents::default() };
    let recovered = pintle_wal::recover(disk.clone(), config.tuning.log, |record| contents.replay(record))?;
    let is_new = recovered.state().is_none() && applied.last.is_none();
    if is_new {
        found_cluster(config, &mut contents)?;
    } else {
        restore_state(&mut contents, recovered.state(), &applied).map_err(|why| Fault::unreadable(&directory, why))?;
    }

    let (health, chores) = (Arc::new(Health::default()), Arc::new(Chores::default()));
    let on_fault = health.clone();
    let (wal, log_thread) = recovered.start(move |fault| drop(on_fault.fail(fault)))?;
    let stopper = Stopper { health: health.clone(), wal: wal.clone(), mvcc: mvcc.clone(), chores: chores.clone() };
    if is_new {
        contents.entries.iter().for_each(|entry| log::write_entry(&wal, entry));
    }

    let (durable, checkpoint_bytes) =
        (Durable::new(applied.clone(), (*checkpoint).clone()), config.tuning.checkpoint_bytes);
    let maintenance = Maintenance {
        chores: chores.clone(),
        checkpointer,
        mvcc: mvcc.clone(),
        wal: wal.clone(),
        durable: durable.clone(),
        checkpoint_bytes,
        path,
    };
    let ((release, released), on_end) = (watch::channel(()), health.clone());
    let thread = std::thread::Builder::new().name("pintle-state".into()).spawn(move || {
        on_end.end(match catch_unwind(AssertUnwindSafe(|| maintenance.run())) {
            Ok(result) => result.map_or_else(Error::Failed, |()| Error::Stopped),
            Err(_) => Error::Internal("the checkpoint's thread panicked".into()),
        });
        // The lock must outlive the last write of both threads.
        let _ = log_thread.join();
        drop((lock, release));
    });
    thread.map_err(|error| OpenError::Start(error.to_string()))?;

    let (identity, next_index) = (contents.identity, contents.last().next_index());
    let log = Log::new(wal, contents, applied.membership.membership(), chores.clone());
    let tally = Arc::default();
    let machine =
        Machine { mvcc, applied, identity, durable, lessor, chores, health, tally, checkpoint_bytes, directory };
    Ok(Recovered { log, machine, next_index, released, stopper })
}

/// Gives a new log its identity, and as its first entry a membership of this member alone.
fn found_cluster(config: &Config, contents: &mut Contents) -> Result<(), OpenError> {
    let or_random = |id: u64| if id == 0 { fastrand::u64(1..) } else { id };
    let member = Member { id: or_random(config.member.id), ..config.member.clone() };
    contents.identity = wire::Identity { cluster_id: or_random(config.cluster_id), member_id: member.id };
    let membership = wire::Membership { voters: vec![wire::Voters { ids: vec![member.id] }], members: vec![member] };
    let payload = EntryPayload::Membership(membership.try_into().map_err(OpenError::Start)?);
    contents.entries.push_back(Entry { log_id: wire::LogId::default().into(), payload });
    Ok(())
}

/// Takes in the log's state, and makes sure that the log and the checkpoint belong together.
fn restore_state(contents: &mut Contents, state: Option<&bytes::Bytes>, applied: &Applied) -> Result<(), String> {
    let state = state.ok_or("it has a checkpoint but no log")?;
    let state = wire::State::decode(&state[..]).map_err(|error| error.to_string())?;
    contents.identity = state.identity;
    (contents.vote, contents.committed) = (state.vote.map(Into::into), state.committed.map(Into::into));
    if applied.identity.is_some_and(|identity| identity != state.identity) {
        return Err("its checkpoint and its log belong to different members".into());
    }
    if contents.committed > contents.last() {
        return Err("committed entries are in neither its checkpoint nor its log".into());
    }
    Ok(())
}
