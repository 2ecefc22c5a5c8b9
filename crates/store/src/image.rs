//! All that a store holds, apart from who its members are: taken from a running store, or put into a new directory.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use pintle_disk::{Directory, Disk, Fault};
use pintle_mvcc::{FILE_NAME, Lease, Mvcc, Snapshot, Step};

use crate::{AuthState, Error, OpenError, Rules, Store, Tuning, directory};

/// Where a checkpoint is built, within the data directory, until it is whole.
const WORKSHOP: &str = "pintle.restoring";
/// How much is restored between two checkpoints.
const BATCH_BYTES: usize = 32 << 20;

/// Everything but the keys.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Summary {
    pub revision: i64,
    /// The oldest revision that can be read, or -1.
    pub compacted: i64,
    /// Each lease's id and TTL.
    pub leases: Vec<(i64, i64)>,
    pub auth: AuthState,
}

/// A store's contents at one moment. Reading them may wait for the disk.
pub trait Contents {
    fn summary(&self) -> Result<Summary, Fault>;

    /// Visits every change, oldest first, for as long as `visit` returns true.
    fn each_step(&self, visit: &mut dyn FnMut(Step) -> bool) -> Result<(), Fault>;
}

/// The contents of a running store. Writes go on meanwhile, but their old pages cannot be reused while it lives.
pub struct Image(Arc<Snapshot>);

impl Store {
    /// Has every write that was acknowledged before the call. It asks for no permission.
    pub async fn image(&self) -> Result<Image, Error> {
        self.catch_up(false).await?;
        Ok(Image(self.inner.mvcc.snapshot()))
    }
}

impl Contents for Image {
    fn summary(&self) -> Result<Summary, Fault> {
        Ok(Summary {
            revision: self.0.revision(),
            compacted: self.0.compacted(),
            leases: self.0.leases()?.iter().map(|lease| (lease.id, lease.ttl)).collect(),
            auth: Rules::of(&self.0).auth.clone(),
        })
    }

    fn each_step(&self, visit: &mut dyn FnMut(Step) -> bool) -> Result<(), Fault> {
        self.0.each_step(visit)
    }
}

/// Gives a directory that has no store these contents, all at once or not at all. The store that opens it first founds
/// a new cluster on them. `summary` is that of the contents, or has later revisions.
pub fn restore(data_dir: &Path, summary: &Summary, contents: &dyn Contents) -> Result<(), OpenError> {
    let (disk, _lock) = directory::claim(data_dir, true)?;
    if directory::holds_data(data_dir) || disk.path(FILE_NAME).exists() {
        return Err(OpenError::Occupied(data_dir.to_owned()));
    }
    let workshop = data_dir.join(WORKSHOP);
    let _ = fs::remove_dir_all(&workshop); // what an interrupted restore left
    fs::create_dir(&workshop).map_err(|error| Fault::io("create", &workshop, error))?;
    let restored = build(&workshop, summary, contents).and_then(|()| {
        let moved = fs::rename(workshop.join(FILE_NAME), disk.path(FILE_NAME));
        moved.map_err(|error| Fault::io("rename", &workshop.join(FILE_NAME), error))
    });
    let _ = fs::remove_dir_all(&workshop);
    Ok(restored.and_then(|()| disk.sync())?)
}

fn build(folder: &Path, summary: &Summary, contents: &dyn Contents) -> Result<(), Fault> {
    let (mvcc, mut checkpointer) =
        Mvcc::open(Arc::new(Directory::new(folder.to_owned(), true)?), Tuning::default().cache_bytes)?;
    mvcc.fail_when_full();
    let (mut batch, mut bytes, mut outcome) = (Vec::new(), 0, Ok(()));
    let mut flush = |batch: &mut Vec<Step>, last: bool| {
        let mut writer = mvcc.write();
        batch.drain(..).try_for_each(|step| writer.restore(&step))?;
        if last {
            for &(id, ttl) in &summary.leases {
                writer
                    .grant(Lease { id, ttl, generation: 0 })
                    .map_err(|why| Fault::unreadable(folder, why.to_string()))?;
            }
            Rules { auth: summary.auth.clone(), ..Rules::default() }.write(&Rules::default(), &mut writer);
            writer.restore_revisions(summary.revision, summary.compacted);
        }
        writer.publish();
        checkpointer.checkpoint(|| Ok(())).map(drop)
    };
    contents.each_step(&mut |step| {
        bytes += size_of::<Step>() + step.kv.key.len() + step.kv.value.len();
        batch.push(step);
        if bytes >= BATCH_BYTES {
            (bytes, outcome) = (0, flush(&mut batch, false));
        }
        outcome.is_ok()
    })?;
    outcome?;
    flush(&mut batch, true)
}
