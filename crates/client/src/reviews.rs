//! A webhook that answers questions, with its answers remembered for a while.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use parking_lot::Mutex;
use pintle_object::{Value, json};
use tokio::time::Instant;

use crate::{Error, Peer};

/// How many answers are kept, and how large one may be.
const REMEMBERED: usize = 8192;
const ANSWER_MAX: usize = 16 << 10;
/// The pauses between tries, in milliseconds.
const PAUSES: [u64; 4] = [500, 750, 1125, 1690];

/// An answer, and until when it stands. Its lock is held while the question is asked, so that all who ask share one call.
type Slot = Arc<tokio::sync::Mutex<Option<(Value, Instant)>>>;

pub struct Reviewer {
    peer: Peer,
    patience: Duration,
    /// By the question's hash, since it may hold a token.
    answers: Mutex<HashMap<Vec<u8>, Slot>>,
}

impl Reviewer {
    /// `patience` covers all tries together.
    pub fn new(peer: Peer, patience: Duration) -> Reviewer {
        Reviewer { peer, patience, answers: Mutex::default() }
    }

    /// Returns the `status` of the reply, which stands for as long as `lifetime` says. No failure is remembered.
    pub async fn ask(&self, review: &Value, lifetime: impl FnOnce(&Value) -> Duration) -> Result<Value, String> {
        let question = Bytes::from(json::to_vec(review));
        let slot = self.slot(&question);
        let answer = async {
            let mut slot = slot.lock().await;
            if let Some((status, _)) = slot.as_ref().filter(|(_, until)| Instant::now() < *until) {
                return Ok(status.clone());
            }
            let status = self.call(question).await?;
            let small = json::to_vec(&status).len() <= ANSWER_MAX;
            *slot =
                Instant::now().checked_add(lifetime(&status)).filter(|_| small).map(|until| (status.clone(), until));
            Ok(status)
        };
        let late = |_| Err(format!("Post \"{}\": context deadline exceeded", self.peer.url));
        tokio::time::timeout(self.patience, answer).await.unwrap_or_else(late)
    }

    fn slot(&self, question: &[u8]) -> Slot {
        let mut answers = self.answers.lock();
        if answers.len() >= REMEMBERED {
            // Every other one, in the map's own random order.
            let mut keep = false;
            answers.retain(|_, _| {
                keep = !keep;
                keep
            });
        }
        answers.entry(digest(&SHA256, question).as_ref().to_vec()).or_default().clone()
    }

    async fn call(&self, question: Bytes) -> Result<Value, String> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let (failure, passing) = match self.peer.post(question.clone()).await {
                Ok(reply) if reply.status().is_success() => {
                    let review =
                        json::parse(reply.body()).map_err(|why| format!("the webhook's reply is not JSON: {why}"))?;
                    return Ok(review["status"].clone());
                }
                Ok(reply) => (
                    format!("the webhook answered {}", reply.status()),
                    [429, 500, 504].contains(&reply.status().as_u16()),
                ),
                Err(error) => (format!("Post \"{}\": {error}", self.peer.url), matches!(error, Error::Exchange(_))),
            };
            tokio::time::sleep(Duration::from_millis(pauses.next().filter(|_| passing).ok_or(failure)?)).await;
        }
    }
}
