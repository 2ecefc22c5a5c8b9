//! Admits the calls of other members, and answers those of Raft.

use std::future::ready;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest, VoteResponse};
use pintle_wal::Priority;
use prost::Message;
use tokio::time::Instant;

use super::Node;
use crate::Store;
use crate::raft::{LogId, Types};
use crate::wire::{Answer, Append, Ask, Ballot, Header, Matched, PROTOCOL, PeerReply, PeerRequest, Verdict};

/// How many of the leader's requests may wait for one sync. Those beyond hold back the news of later commits.
const WINDOW: usize = 4096;

impl Store {
    /// Answers one call of another member. Whoever can make this call can read and change everything.
    pub fn answer_peer(&self, requests: BoxStream<'static, PeerRequest>) -> BoxStream<'static, PeerReply> {
        let (node, health) = (self.inner.node.clone(), self.inner.health.clone());
        let replies = requests.into_future().map(|(first, rest)| match first {
            Some(first) => node.begin(first, rest),
            None => stream::empty().boxed(),
        });
        replies.flatten_stream().take_until(async move { health.ended().await }).boxed()
    }
}

fn decode(append: Append) -> Result<AppendEntriesRequest<Types>, String> {
    Ok(AppendEntriesRequest {
        vote: append.vote.into(),
        prev_log_id: append.previous.map(Into::into),
        entries: append.entries.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
        leader_commit: append.committed.map(Into::into),
    })
}

fn ballot(Ballot { vote, last, invited }: Ballot) -> VoteRequest<Types> {
    VoteRequest { vote: vote.into(), last_log_id: last.map(Into::into), leadership_transfer: invited }
}

fn verdict(it: VoteResponse<Types>) -> Answer {
    Answer::Verdict(Verdict { vote: it.vote.into(), last: it.last_log_id.map(Into::into), granted: it.vote_granted })
}

fn matched(last: Option<LogId>) -> Answer {
    Answer::Matched(Matched { last: last.map(Into::into) })
}

impl Node {
    fn begin(
        self: Arc<Self>,
        first: PeerRequest,
        rest: BoxStream<'static, PeerRequest>,
    ) -> BoxStream<'static, PeerReply> {
        let header = first.header.unwrap_or_default();
        if let Some(refusal) = self.refusal(header, first.ask.as_ref()) {
            if let Answer::Refused(why) = &refusal {
                self.warn_of_stranger(why);
            }
            return stream::iter([PeerReply { answer: Some(refusal) }]).boxed();
        }
        let traffic = self.peers.traffic(header.from).unwrap_or_default();
        traffic.received(&first);
        let receiver = traffic.clone();
        let rest = rest.inspect(move |it| receiver.received(it)).filter_map(|request| ready(request.ask)).boxed();
        let answers = match first.ask {
            Some(first @ Ask::Append(_)) => self.follow(stream::iter([first]).chain(rest).boxed()),
            Some(Ask::Snapshot(head)) => self.take_snapshot(head, rest),
            Some(ask) => async move { self.answer(ask).await }.into_stream().filter_map(ready).boxed(),
            None => stream::iter([Answer::Refused("this release of pintle does not know that call".into())]).boxed(),
        };
        answers.map(|answer| PeerReply { answer: Some(answer) }).inspect(move |it| traffic.sent(it)).boxed()
    }

    fn refusal(&self, Header { protocol, cluster_id, from, to }: Header, ask: Option<&Ask>) -> Option<Answer> {
        let own = self.peers.identity();
        Some(Answer::Refused(if protocol != PROTOCOL {
            format!("the caller speaks version {protocol} of pintle's peer protocol, and the receiver {PROTOCOL}")
        } else if matches!(ask, Some(Ask::Describe(()))) {
            return None;
        } else if cluster_id != own.cluster_id {
            format!("cluster ID mismatch: the caller has {cluster_id:x}, and the receiver {:x}", own.cluster_id)
        } else if self.roster().removed.contains(&from) {
            return Some(Answer::Removed(()));
        } else if to != own.member_id {
            format!("the call is for member {to:x}, but has reached member {:x}", own.member_id)
        } else {
            return None;
        }))
    }

    /// There is no answer once the store has stopped.
    pub(super) async fn answer(&self, ask: Ask) -> Option<Answer> {
        let raft = &self.proposer.raft;
        Some(match ask {
            Ask::Ping(()) => Answer::Done(()),
            Ask::Describe(()) => self.describe(),
            Ask::Vote(request) => verdict(raft.vote(ballot(request)).await.ok()?),
            Ask::PreVote(request) => verdict(raft.pre_vote(ballot(request)).await.ok()?),
            Ask::Heartbeat(request) => self.heartbeat(decode(request).ok()?).await?,
            Ask::Transfer(it) => {
                let request = TransferLeaderRequest::new(it.vote.into(), it.heir, it.last.map(Into::into));
                raft.handle_transfer_leader(request).await.ok()?.map_or(Answer::NotNow(()), Answer::Done)
            }
            Ask::Propose(forward) => self.take_proposal(forward).await,
            Ask::ReadIndex(()) => self.confirm().await.map_or(Answer::NotNow(()), Answer::Index),
            Ask::Renew(id) => self.look_at_lease(id, true).await,
            Ask::Remaining(id) => self.look_at_lease(id, false).await,
            Ask::Change(change) => Box::pin(self.make_change(change.kind?)).await,
            Ask::Hash(revision) => self.checksum(revision).await.map_or(Answer::NotNow(()), Answer::Hash),
            Ask::Notice(notice) => self.state.on_notice.get().map_or(Answer::NotNow(()), |it| {
                it(notice);
                Answer::Done(())
            }),
            Ask::Append(_) | Ask::Snapshot(_) | Ask::Rows(_) => return None,
        })
    }

    /// Raft holds its reply until every earlier entry is synced. But a heartbeat asks only whether this member still
    /// has the sender's vote, and the sender takes no more than that from the reply. That much is known at once: a
    /// vote for a later leader is in memory before anybody hears of it.
    async fn heartbeat(&self, request: AppendEntriesRequest<Types>) -> Option<Answer> {
        let (raft, vote, previous) = (&self.proposer.raft, request.vote, request.prev_log_id);
        let has_vote = raft.with_raft_state(move |state| *state.vote_ref() == vote);
        let answer = tokio::select! {
            biased;
            answer = self.append(request) => answer?,
            Ok(true) = has_vote => matched(previous),
        };
        if !matches!(answer, Answer::Vote(_)) {
            *self.state.heard.lock() = Some((vote.leader_id.voted_for, Instant::now()));
        }
        Some(answer)
    }

    async fn append(&self, request: AppendEntriesRequest<Types>) -> Option<Answer> {
        let previous = request.prev_log_id;
        let last = request.entries.last().map(|entry| entry.log_id).or(previous);
        // The first poll must queue the request, or a later one could overtake it.
        Some(match tokio::task::unconstrained(self.proposer.raft.append_entries(request)).await.ok()? {
            AppendEntriesResponse::Success => matched(last),
            AppendEntriesResponse::PartialSuccess(last) => matched(last),
            AppendEntriesResponse::Conflict => Answer::Conflict(previous?.into()),
            AppendEntriesResponse::HigherVote(vote) => Answer::Vote(vote.into()),
        })
    }

    /// Takes the leader's entries in order, as fast as memory allows, and confirms each once it is synced.
    fn follow(self: Arc<Self>, asks: BoxStream<'static, Ask>) -> BoxStream<'static, Answer> {
        let node = self.clone();
        let admit = move |ask| {
            let node = node.clone();
            async move {
                let Ask::Append(append) = ask else { return None };
                if !append.entries.is_empty() {
                    node.proposer.await_checkpoint(Priority::Freeing).await.ok()?;
                }
                let cost = append.encoded_len().min(node.proposer.tuning.in_flight_bytes as usize) as u32;
                let permit = node.unsynced.clone().acquire_many_owned(cost).await.ok()?;
                let failed = |why| node.proposer.health.end(crate::Error::Internal(why));
                Some((decode(append).map_err(failed).ok()?, permit))
            }
        };
        let append = move |admitted: Option<_>| {
            let node = self.clone();
            async move {
                let (request, _permit) = admitted?;
                node.append(request).await
            }
        };
        let answers = asks.then(admit).map(append).buffered(WINDOW);
        answers.take_while(|answer| ready(answer.is_some())).filter_map(ready).boxed()
    }
}
