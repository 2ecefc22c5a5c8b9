//! The store's present revision. All who ask while one read is under way share the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use pintle_etcd_proto::etcdserverpb::{RangeRequest, RangeResponse};
use pintle_storage::{Revision, StoreError};
use tokio::sync::{mpsc, oneshot, watch};

use crate::members::{Members, Repeat};
use crate::{RANGE, revision_of};

/// How many may queue for the next read. More wait to join the queue.
const SHARERS: usize = 4096;

type Asker = oneshot::Sender<Result<Revision, StoreError>>;

pub struct Revisions {
    askers: mpsc::Sender<Asker>,
    /// The highest revision that the store has reported.
    highest: AtomicI64,
    setback: watch::Sender<Option<String>>,
}

impl Revisions {
    /// `key` is any that the server may read.
    pub fn start(members: Arc<Members>, key: Bytes) -> Arc<Revisions> {
        let (askers, mut queue) = mpsc::channel::<Asker>(SHARERS);
        let revisions = Arc::new(Revisions { askers, highest: 0.into(), setback: watch::Sender::new(None) });
        let (weak, request) =
            (Arc::downgrade(&revisions), RangeRequest { key, count_only: true, ..Default::default() });
        tokio::spawn(async move {
            let mut sharers = Vec::new();
            while queue.recv_many(&mut sharers, SHARERS).await > 0
                && let Some(revisions) = weak.upgrade()
            {
                let outcome = revisions.read(&members, &request).await;
                sharers.drain(..).for_each(|asker| _ = asker.send(outcome.clone()));
            }
        });
        revisions
    }

    pub async fn current(&self) -> Result<Revision, StoreError> {
        let (asker, answer) = oneshot::channel();
        let _ = self.askers.send(asker).await;
        answer.await.unwrap_or_else(|_| Err(StoreError::Other("the server is stopping".to_owned())))
    }

    pub fn saw(&self, revision: Revision) {
        self.highest.fetch_max(revision, Ordering::AcqRel);
    }

    pub async fn went_back(&self) -> String {
        let mut setback = self.setback.subscribe();
        setback.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or_default()
    }

    async fn read(&self, members: &Members, request: &RangeRequest) -> Result<Revision, StoreError> {
        let before = self.highest.load(Ordering::Acquire);
        let now = revision_of(members.call::<RangeResponse>(RANGE, request, Repeat::Always).await?.header);
        if now < before {
            let why =
                format!("the store has gone back from revision {before} to {now}, so the server must start again");
            self.setback.send_replace(Some(why.clone()));
            return Err(StoreError::Other(why));
        }
        self.saw(now);
        Ok(now)
    }
}
