//! Raft's own calls to another member.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendError, StreamAppendResult,
    TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{AnyError, RaftNetworkFactory, RaftNetworkV2};
use tokio::sync::mpsc;

use super::peers::unexpected;
use super::{Broken, Lane, Peers, snapshot};
use crate::Member;
use crate::raft::{Payload, RaftSnapshot, Types, Vote};
use crate::wire::{Answer, Append, Ask, Ballot, Transfer};

const BACKOFF: Duration = Duration::from_millis(50);
/// Raft keeps every entry that an open stream has yet to confirm. So a stream that confirms nothing for one or two
/// such periods is ended, and a follower with a dead disk cannot fill its leader's memory.
const STALL: Duration = Duration::from_secs(10);

type Appended = Result<StreamAppendResult<Types>, RPCError<Types>>;

pub struct Links(pub Arc<Peers>);

impl RaftNetworkFactory<Types> for Links {
    type Network = Link;

    async fn new_client(&mut self, to: u64, member: &Member) -> Link {
        self.0.learn(to, member);
        Link { peers: self.0.clone(), to, for_heartbeats: false }
    }

    async fn new_heartbeat_client(&mut self, to: u64, member: &Member) -> Link {
        Link { for_heartbeats: true, ..self.new_client(to, member).await }
    }
}

pub struct Link {
    peers: Arc<Peers>,
    to: u64,
    /// Raft takes a heartbeat's reply as news of the vote alone, never of the log. So it need not wait for a sync.
    for_heartbeats: bool,
}

fn unreachable(broken: Broken) -> Unreachable<Types> {
    Unreachable::new(&AnyError::error(broken))
}

fn encode(request: AppendEntriesRequest<Types>) -> Append {
    Append {
        vote: request.vote.into(),
        previous: request.prev_log_id.map(Into::into),
        entries: request.entries.iter().map(Into::into).collect(),
        committed: request.leader_commit.map(Into::into),
    }
}

fn appended(answer: Result<Answer, Broken>) -> Appended {
    match answer.map_err(unreachable)? {
        Answer::Matched(matched) => Ok(Ok(matched.last.map(Into::into))),
        Answer::Conflict(id) => Ok(Err(StreamAppendError::Conflict(id.into()))),
        Answer::Vote(vote) => Ok(Err(StreamAppendError::HigherVote(vote.into()))),
        _ => Err(unreachable(unexpected()).into()),
    }
}

impl Link {
    async fn poll(&self, kind: fn(Ballot) -> Ask, request: VoteRequest<Types>) -> Result<VoteResponse<Types>, Broken> {
        let (vote, last) = (request.vote.into(), request.last_log_id.map(Into::into));
        match self.peers.call(self.to, kind(Ballot { vote, last, invited: request.leadership_transfer })).await? {
            Answer::Verdict(it) => Ok(VoteResponse::new(Vote::from(it.vote), it.last.map(Into::into), it.granted)),
            _ => Err(unexpected()),
        }
    }

    /// Sends requests without waiting for the replies to those before, so that a follower hears of entries and commits
    /// while its disk is busy.
    async fn replicate(
        &self,
        mut input: BoxStream<'static, AppendEntriesRequest<Types>>,
    ) -> Result<BoxStream<'static, Appended>, Broken> {
        let Some(first) = input.next().await else { return Ok(stream::empty().boxed()) };
        let (sender, mut asks) = mpsc::channel(8);
        let asks = stream::iter([Ask::Append(encode(first))]).chain(stream::poll_fn(move |cx| asks.poll_recv(cx)));
        let answers = self.peers.open(self.to, Lane::Log, asks).await?;

        // `input` holds a lock of Raft's while it waits, so it must be dropped with the replies, not with the network.
        let (sent, answered) = (Arc::new(AtomicUsize::new(1)), Arc::new(AtomicUsize::new(0)));
        let (sending, answering) = (sent.clone(), answered.clone());
        let feed = async move {
            while let Some(request) = input.next().await {
                sending.fetch_add(1, Ordering::Relaxed);
                if sender.send(Ask::Append(encode(request))).await.is_err() {
                    break;
                }
            }
        };
        let is_whole = (sent.clone(), answered.clone());
        let stalled = async move {
            loop {
                let before = answered.load(Ordering::Relaxed);
                let was_waiting = sent.load(Ordering::Relaxed) > before;
                tokio::time::sleep(STALL).await;
                if was_waiting && answered.load(Ordering::Relaxed) == before {
                    return;
                }
            }
        };
        let work = async move {
            let mut stalled = pin!(stalled);
            tokio::select! {
                () = feed => stalled.await,
                () = &mut stalled => {}
            }
        };
        let cut_short = stream::iter([is_whole]).filter_map(async |(sent, answered)| {
            (sent.load(Ordering::Relaxed) > answered.load(Ordering::Relaxed)).then(|| Err(unexpected()))
        });
        let answers = answers.inspect(move |_| _ = answering.fetch_add(1, Ordering::Relaxed));
        Ok(answers.take_until(work).chain(cut_short).map(appended).boxed())
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Payload;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        Ok(appended(self.peers.call(self.to, Ask::Append(encode(request))).await)?.into())
    }

    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Appended>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let link = &*self;
        if link.for_heartbeats {
            let beats = input.then(move |request| link.peers.call(link.to, Ask::Heartbeat(encode(request))));
            return std::future::ready(Ok(beats.map(appended).boxed())).boxed();
        }
        async move {
            let replies: BoxStream<'s, Appended> = link.replicate(input.boxed()).await.map_err(unreachable)?;
            Ok(replies)
        }
        .boxed()
    }

    async fn vote(&mut self, it: VoteRequest<Types>, _: RPCOption) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.poll(Ask::Vote, it).await.map_err(unreachable)?)
    }

    async fn pre_vote(&mut self, it: VoteRequest<Types>, _: RPCOption) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.poll(Ask::PreVote, it).await.map_err(unreachable)?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: RaftSnapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            vote = snapshot::send(&self.peers, self.to, vote, snapshot) => {
                Ok(SnapshotResponse::new(vote.map_err(unreachable)?))
            }
            closed = cancel => Err(closed.into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (vote, last) = ((*request.from_leader()).into(), request.last_log_id().copied().map(Into::into));
        let ask = Ask::Transfer(Transfer { vote, heir: *request.to_node_id(), last });
        self.peers.call(self.to, ask).await.map_err(unreachable)?;
        Ok(Ok(()))
    }

    fn backoff(&self) -> Option<Backoff> {
        Some(Backoff::new(std::iter::repeat(BACKOFF)))
    }
}
