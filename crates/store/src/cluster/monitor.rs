//! What a member of several does by the clock.

use futures_util::future::join_all;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::{Node, Reader};
use crate::wire::ChangeKind;
use crate::{Error, Member, Tally};

impl Node {
    /// Sleeps for as long as this member is alone. Ends the store if it is removed.
    pub async fn run(&self, readers: mpsc::Receiver<Reader>) {
        while self.standing.is_alone() {
            self.standing.accompanied.notified().await;
            // It has been in step all along.
            self.state.started.send_replace(true);
        }
        self.proposer.raft.runtime_config().tick(true);
        let work = async {
            tokio::join!(
                self.confirm_reads(readers),
                self.keep_time(),
                self.ping_peers(),
                self.campaign_early(),
                self.start(),
                self.leave_stalled_disk(),
                self.compare_hashes(),
            )
        };
        tokio::select! {
            _ = work => {}
            () = self.proposer.health.removal_noted() => {}
        }
        // The call that removed this member may have come through it, and its reply may be on the way.
        sleep(self.config.election / 2).await;
        self.proposer.health.end(Error::Removed);
    }

    /// Sends heartbeats, and notes who leads.
    async fn keep_time(&self) {
        let (raft, tally) = (&self.proposer.raft, &self.proposer.tally);
        let (mut known, mut led, mut seen) = (None, false, Instant::now());
        loop {
            let route = self.route();
            for (&id, member) in raft.server_metrics().borrow_watched().membership_config.nodes() {
                self.peers.learn(id, member);
            }
            if route.is_some_and(|route| route.leader == self.own.id) {
                let _ = raft.trigger().heartbeat().await;
            }
            let leader = self.leader();
            if let Some(leader) = leader {
                seen = Instant::now();
                if std::mem::replace(&mut known, route) != route {
                    tracing::info!(leader = format!("{leader:x}"), term = self.standing.term(), "elected a leader");
                    Tally::count(&tally.leader_changes, true);
                }
            }
            let leads = leader == Some(self.own.id);
            if leads && !led {
                self.lessor.restart();
            }
            led = leads;
            let is_leaderless = seen.elapsed() > 2 * self.config.election;
            let changed = self.state.leaderless.send_if_modified(|it| std::mem::replace(it, is_leaderless) != *it);
            if changed && is_leaderless {
                tracing::warn!("there is no leader: this member cannot reach a majority");
            }
            if self.roster().removed.contains(&self.own.id) {
                self.proposer.health.note_removal();
            }
            let _ = timeout(self.config.heartbeat, self.rerouted(route)).await;
        }
    }

    /// A removed member gets no more entries. It learns of its removal from the replies to these.
    async fn ping_peers(&self) {
        loop {
            let membership = self.proposer.raft.server_metrics().borrow_watched().membership_config.clone();
            let others = membership.nodes().filter(|&(&id, _)| id != self.own.id);
            let pings = others.map(|(&id, member)| {
                self.peers.learn(id, member);
                self.peers.ping(id)
            });
            tokio::join!(join_all(pings.collect::<Vec<_>>()), sleep(self.config.election / 2));
        }
    }

    /// Members that start together need not wait out an election timeout. A pre-vote cannot unseat a live leader.
    async fn campaign_early(&self) {
        let (term, began) = (self.standing.term(), Instant::now());
        loop {
            sleep(self.config.heartbeat.mul_f64(1.0 + 3.0 * fastrand::f64())).await;
            if self.standing.term() != term || self.leader().is_some() || began.elapsed() > 2 * self.config.election {
                return;
            }
            let _ = self.proposer.raft.trigger().elect(true).await;
        }
    }

    /// Catches up, tells the others this member's name and client URLs, and asks for its vote if it is due one.
    async fn start(&self) {
        loop {
            match self.catch_up().await {
                Ok(()) => {}
                Err(Error::Timeout) => continue,
                Err(_) => return,
            }
            let (roster, Member { id, name, client_urls, .. }) = (self.roster(), &self.own);
            let change = match roster.get(*id) {
                Some(it) if (&it.name, &it.client_urls) != (name, client_urls) => ChangeKind::Publish(self.own.clone()),
                Some(it) if it.wants_vote && !roster.votes(*id) => ChangeKind::Promote(*id),
                Some(_) => break,
                None => return,
            };
            if self.change(change).await.is_err() {
                sleep(self.config.heartbeat).await;
            }
        }
        self.state.started.send_replace(true);
        tracing::info!("in step with the cluster");
    }

    /// A leader whose disk stalls commits through its followers, but cannot checkpoint. It hands over before the
    /// changes in its memory would hold writes back.
    async fn leave_stalled_disk(&self) {
        let mut synced = self.standing.synced();
        loop {
            sleep(self.config.election).await;
            let is_stuck = std::mem::replace(&mut synced, self.standing.synced()) == synced;
            let is_behind = self.standing.applied.borrow().is_some_and(|applied| applied.index > synced);
            let is_near = self.proposer.mvcc.snapshot().backlog() >= self.proposer.tuning.backlog_bytes / 4 * 3;
            if is_stuck && is_behind && is_near {
                self.hand_over().await;
            }
        }
    }
}
