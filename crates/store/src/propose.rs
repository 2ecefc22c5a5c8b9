//! A write's way to Raft. What is proposed must be logged and applied, so memory and disk space are secured first.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::ClientWriteError;
use openraft::raft::responder::Responder;
use pintle_mvcc::{Mvcc, TxnResult};
use pintle_wal::{Priority, Reservation, Wal};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::health::Health;
use crate::raft::{Encoded, Raft, Types};
use crate::wire::{Command, Proposal};
use crate::{Caller, Error, Tally, Tuning};

/// What a proposal in flight costs beyond its bytes.
const PROPOSAL_OVERHEAD: usize = 1024;
/// How often a write that is held back looks whether the checkpoint has caught up.
const BACKLOG_POLL: Duration = Duration::from_millis(5);

/// Travels with a proposal, so that what was secured for it stays so even if its caller gives up.
pub struct Reply<T> {
    sender: oneshot::Sender<T>,
    _secured: (OwnedSemaphorePermit, Reservation),
}

impl<T: Send + 'static> Responder<Types, T> for Reply<T> {
    fn on_complete(self, result: T) {
        let _ = self.sender.send(result);
    }
}

#[derive(Clone)]
pub struct Proposer {
    pub raft: Raft,
    pub wal: Wal,
    pub mvcc: Mvcc,
    pub health: Arc<Health>,
    pub tally: Arc<Tally>,
    pub in_flight: Arc<Semaphore>,
    pub max_request_bytes: usize,
    pub tuning: Tuning,
}

impl Proposer {
    /// Returns once the command is durable and applied. If the future is dropped, it may still take effect.
    pub async fn propose(
        &self,
        caller: Option<Caller>,
        command: Command,
        priority: Priority,
    ) -> Result<TxnResult, Error> {
        let proposal = Proposal { caller, command: Some(command) };
        if proposal.encoded_len() > self.max_request_bytes {
            return Err(Error::TooLarge);
        }
        let encoded = Encoded(proposal.encode_to_vec().into());
        drop(proposal);
        let outcome = self.health.guard(self.submit(encoded, priority)).await;
        let failed = matches!(outcome, Err(Error::DiskFull | Error::NoLeader | Error::LeaderChanged));
        Tally::count(&self.tally.failed_proposals, failed);
        outcome
    }

    async fn submit(&self, proposal: Encoded, priority: Priority) -> Result<TxnResult, Error> {
        let bytes = proposal.0.len();
        let cost = (bytes + PROPOSAL_OVERHEAD).min(self.tuning.in_flight_bytes as usize) as u32;
        let permit = self.in_flight.clone().acquire_many_owned(cost).await.map_err(|_| Error::Stopped)?;
        self.await_checkpoint(priority).await?;
        let reservation = self.reserve(bytes, priority).await?;

        let (sender, reply) = oneshot::channel();
        let sent = self.raft.write(proposal).responder(Reply { sender, _secured: (permit, reservation) }).await;
        let (Ok(()), Ok(reply)) = (sent, reply.await) else { return Err(self.health.ended().await) };
        match reply {
            Ok(response) => response.data,
            Err(ClientWriteError::ForwardToLeader(_)) => Err(Error::NoLeader),
            Err(_) => Err(Error::LeaderChanged),
        }
    }

    /// Holds a write back while too much awaits a checkpoint.
    async fn await_checkpoint(&self, priority: Priority) -> Result<(), Error> {
        while self.mvcc.snapshot().backlog() >= self.tuning.backlog_bytes {
            if self.mvcc.is_disk_full() {
                // The log's reserve bounds what gets through.
                return if priority == Priority::Freeing { Ok(()) } else { Err(Error::DiskFull) };
            }
            tokio::time::sleep(BACKLOG_POLL).await;
        }
        Ok(())
    }

    async fn reserve(&self, bytes: usize, priority: Priority) -> Result<Reservation, Error> {
        let mut may_grow = true;
        loop {
            if let Some(reservation) = self.wal.reserve(bytes, priority) {
                return Ok(reservation);
            }
            self.health.check()?;
            if !may_grow {
                return Err(Error::DiskFull);
            }
            let (sender, grown) = oneshot::channel();
            self.wal.grow(bytes, move |grown| _ = sender.send(grown));
            may_grow = grown.await.unwrap_or(false);
        }
    }
}
