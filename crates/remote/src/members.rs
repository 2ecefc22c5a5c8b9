//! The store's endpoints. All calls go to one, until it fails; then to the next.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use pintle_client::grpc::{self, Channel, Failure};
use pintle_client::{ClientTls, Error};
use pintle_storage::StoreError;
use prost::Message;
use tokio::time::Instant;

/// How long a call waits for a store that is away. Upstream gives a write about as long.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long one endpoint may take over one call. Pings find a dead one sooner.
const CALL_PATIENCE: Duration = Duration::from_secs(60);
/// Between rounds over all endpoints.
pub const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    Always,
    /// Only if it certainly had no effect.
    IfUnsent,
}

pub struct Member {
    pub url: String,
    pub channel: Channel,
    failing: AtomicBool,
}

pub struct Members {
    all: Vec<Member>,
    /// Counts the failures; the endpoint in use is this one, in a circle.
    turn: AtomicUsize,
}

impl Members {
    pub fn new(urls: &[String], tls: &ClientTls) -> Result<Members, String> {
        let member = |url: &String| {
            let scheme = if url.contains("://") {
                ""
            } else if tls.certificate.is_some() {
                "https://"
            } else {
                "http://"
            };
            let url = format!("{scheme}{url}");
            Ok(Member { channel: Channel::new(&url, tls)?, url, failing: AtomicBool::new(false) })
        };
        let all: Vec<Member> = urls.iter().map(member).collect::<Result<_, String>>()?;
        if all.is_empty() { Err("the store has no endpoint".to_owned()) } else { Ok(Members { all, turn: 0.into() }) }
    }

    pub fn current(&self) -> (usize, &Member) {
        let turn = self.turn.load(Ordering::Relaxed);
        (turn, &self.all[turn % self.all.len()])
    }

    /// Moves on from the endpoint of `turn`, unless another call has.
    pub fn failed(&self, turn: usize, why: &dyn std::fmt::Display) {
        let member = &self.all[turn % self.all.len()];
        if !member.failing.swap(true, Ordering::Relaxed) {
            tracing::warn!("the store at {} is not available: {why}", member.url);
        }
        let _ = self.turn.compare_exchange(turn, turn.wrapping_add(1), Ordering::Relaxed, Ordering::Relaxed);
    }

    pub async fn call<R: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
        repeat: Repeat,
    ) -> Result<R, StoreError> {
        let (began, mut tries) = (Instant::now(), 0);
        loop {
            let (turn, member) = self.current();
            let late = |_| Err(Error::Exchange("etcdserver: request timed out".to_owned()).into());
            let call = tokio::time::timeout(CALL_PATIENCE, member.channel.call(method, request));
            let failure = match call.await.unwrap_or_else(late) {
                Ok(reply) => {
                    if member.failing.load(Ordering::Relaxed) && member.failing.swap(false, Ordering::Relaxed) {
                        tracing::info!("the store at {} is available", member.url);
                    }
                    return Ok(reply);
                }
                Err(Failure::Status { code, message }) if code != grpc::UNAVAILABLE => {
                    return Err(refusal(code, message));
                }
                Err(failure) => failure,
            };
            self.failed(turn, &failure);
            let unsent = matches!(failure, Failure::Transport(Error::Connect(_)));
            if began.elapsed() > PATIENCE || (repeat == Repeat::IfUnsent && !unsent) {
                return Err(StoreError::Other(failure.to_string()));
            }
            tries += 1;
            if tries % self.all.len() == 0 {
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

fn refusal(code: u32, message: String) -> StoreError {
    let too_large = code == grpc::RESOURCE_EXHAUSTED && message.contains("larger than max");
    if too_large || message == StoreError::TooLarge.to_string() {
        StoreError::TooLarge
    } else if message == StoreError::Compacted.to_string() {
        StoreError::Compacted
    } else {
        StoreError::Other(message)
    }
}
