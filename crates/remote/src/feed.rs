//! One watch on the store, which resumes where it was when its stream breaks.
//!
//! Each has a stream of its own, because etcd answers a request for progress only once every watch on the stream has
//! caught up. Before 3.4.31 and 3.5.13 its answer cannot be relied on at all. There the watch covers every key: each
//! revision has an event, so the events themselves tell how far it has come.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use pintle_client::grpc::{self, Channel, Failure};
use pintle_etcd_proto::etcdserverpb::watch_request::RequestUnion;
use pintle_etcd_proto::etcdserverpb::{self as pb, WatchRequest, WatchResponse};
use pintle_etcd_proto::mvccpb::Event;
use pintle_etcd_proto::mvccpb::event::EventType;
use pintle_storage::{Batch, Change, Feed, Revision, Span, StoreError};
use tokio::sync::{Notify, mpsc};

use crate::members::{Members, PAUSE};
use crate::{record, revision_of};

/// etcd drops a request for progress while the watch is behind, so it is repeated.
const ASK_AGAIN: Duration = Duration::from_millis(100);
/// An idle watch asks too, so that compaction does not pass the revision from which it would resume.
const ASK_WHEN_IDLE: Duration = Duration::from_secs(60);

pub struct RemoteFeed {
    batches: mpsc::Receiver<Result<Batch, StoreError>>,
    progress_wanted: Arc<Notify>,
}

#[async_trait]
impl Feed for RemoteFeed {
    async fn next(&mut self) -> Result<Batch, StoreError> {
        self.batches.recv().await.unwrap_or_else(|| Err(StoreError::Other("the watch has ended".to_owned())))
    }

    fn request_progress(&mut self) {
        self.progress_wanted.notify_one();
    }
}

pub fn start(members: Arc<Members>, span: Span, after: Revision, with_previous: bool) -> RemoteFeed {
    let ((out, batches), progress_wanted) = (mpsc::channel(1), Arc::new(Notify::new()));
    let mut follower =
        Follower { span, with_previous, through: after, asking: false, out, progress_wanted: progress_wanted.clone() };
    tokio::spawn(async move {
        let out = follower.out.clone();
        tokio::select! {
            () = out.closed() => {}
            error = follower.run(&members) => drop(out.send(Err(error)).await),
        }
    });
    RemoteFeed { batches, progress_wanted }
}

struct Follower {
    span: Span,
    with_previous: bool,
    through: Revision,
    /// A request for progress is still to be answered, on this stream or on the next.
    asking: bool,
    out: mpsc::Sender<Result<Batch, StoreError>>,
    progress_wanted: Arc<Notify>,
}

impl Follower {
    async fn run(&mut self, members: &Members) -> StoreError {
        loop {
            let (turn, member) = members.current();
            match self.follow(&member.channel).await {
                Ok(error) => return error,
                Err(failure) => members.failed(turn, &failure),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// `Ok` is an error that another stream would meet too.
    async fn follow(&mut self, channel: &Channel) -> Result<StoreError, Failure> {
        let status: pb::StatusResponse =
            match channel.call("/etcdserverpb.Maintenance/Status", &pb::StatusRequest {}).await {
                Err(Failure::Status { code, .. }) if code != grpc::UNAVAILABLE => pb::StatusResponse::default(),
                status => status?,
            };
        let has_progress = has_progress(&status.version);
        let (requests, outgoing) = mpsc::channel(2);
        let send = |request| _ = requests.try_send(WatchRequest { request_union: Some(request) });
        send(RequestUnion::CreateRequest(self.creation(has_progress, &status.version)));
        // A member that is cut off from the leader ends the stream, and we move on to another.
        let metadata = [("hasleader", "true")];
        let mut replies = channel.stream("/etcdserverpb.Watch/Watch", &metadata, grpc::requests(outgoing)).await?;
        loop {
            let mut ask = true;
            tokio::select! {
                biased;
                reply = replies.next::<WatchResponse>() => {
                    let reply = reply?.ok_or_else(|| pintle_client::Error::Exchange("the watch was closed".to_owned()))?;
                    ask = reply.created && self.asking;
                    self.asking &= reply.created || !reply.events.is_empty();
                    match self.batch(reply) {
                        Ok(None) => {}
                        Ok(Some(batch)) => _ = self.out.send(Ok(batch)).await,
                        Err(error) => return Ok(error),
                    }
                }
                // The answer that is awaited wakes all who wait, and those whom it does not satisfy ask again.
                () = self.progress_wanted.notified(), if has_progress => ask = !std::mem::replace(&mut self.asking, true),
                () = tokio::time::sleep(if self.asking { ASK_AGAIN } else { ASK_WHEN_IDLE }), if has_progress => {}
            }
            if ask && has_progress {
                send(RequestUnion::ProgressRequest(pb::WatchProgressRequest {}));
            }
        }
    }

    fn creation(&self, has_progress: bool, version: &str) -> pb::WatchCreateRequest {
        let (key, range_end) = if has_progress {
            (self.span.start.clone(), self.span.end.clone())
        } else {
            static SAID: std::sync::Once = std::sync::Once::new();
            SAID.call_once(|| {
                tracing::warn!("with etcd {version} every watch reads all changes: 3.5.13 or later is faster")
            });
            (Bytes::from_static(&[0]), Bytes::from_static(&[0]))
        };
        let start_revision = self.through.saturating_add(1);
        pb::WatchCreateRequest { key, range_end, start_revision, prev_kv: self.with_previous, ..Default::default() }
    }

    fn batch(&mut self, reply: WatchResponse) -> Result<Option<Batch>, StoreError> {
        if reply.compact_revision != 0 {
            return Err(StoreError::Compacted);
        }
        if reply.canceled {
            return Err(StoreError::Other(format!("the store cancelled the watch: {}", reply.cancel_reason)));
        }
        if reply.created {
            return Ok(None);
        }
        let last = reply.events.last().and_then(|event| event.kv.as_ref()).map(|kv| kv.mod_revision);
        let changes = reply.events.into_iter().filter_map(|event| self.change(event).transpose());
        let changes = changes.collect::<Result<_, _>>()?;
        self.through = self.through.max(last.unwrap_or(revision_of(reply.header)));
        Ok(Some(Batch { changes, through: self.through }))
    }

    fn change(&self, event: Event) -> Result<Option<Change>, StoreError> {
        let is_put = event.r#type() == EventType::Put;
        let wanted = |key: &Bytes| (&self.span.start..&self.span.end).contains(&key);
        let Some(kv) = event.kv.filter(|kv| kv.mod_revision > self.through && wanted(&kv.key)) else { return Ok(None) };
        if self.with_previous && event.prev_kv.is_none() && !(is_put && kv.create_revision == kv.mod_revision) {
            return Err(StoreError::Compacted);
        }
        let (value, previous) = (is_put.then_some(kv.value), event.prev_kv.map(record));
        Ok(Some(Change { key: kv.key, revision: kv.mod_revision, value, previous }))
    }
}

fn has_progress(version: &str) -> bool {
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    matches!(
        numbers.first_chunk().map(|&[a, b, c]| (a, b, c)),
        Some((3, 4, 31..) | (3, 5, 13..) | (3, 6.., _) | (4.., ..))
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn progress_is_trusted_from_the_releases_that_mended_it() {
        for (versions, want) in
            [(["3.4.31", "3.5.13", "3.6.0-rc.1", "4.0.0"], true), (["3.4.30", "3.5.12", "3.3.99", ""], false)]
        {
            versions.iter().for_each(|version| assert_eq!(super::has_progress(version), want, "{version}"));
        }
    }
}
