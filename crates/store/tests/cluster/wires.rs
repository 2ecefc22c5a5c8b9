//! A network that cuts, delays and loses. Calls overtake each other, and may arrive after their caller has given up.

use std::collections::{BTreeMap, HashSet};
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use pintle_store::{Answer, Ask, Broken, Lane, Matched, Network, PeerReplies, PeerReply, PeerRequest, Store};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::ELECTION;

#[derive(Default)]
struct State {
    plugged: BTreeMap<u8, (Store, Handle)>,
    /// From whom to whom messages are held.
    cuts: HashSet<(u8, u8)>,
    is_noisy: bool,
    confirms_heartbeats: bool,
}

#[derive(Default)]
pub struct Wires(Mutex<State>);

impl Wires {
    pub fn plug(&self, name: u8, process: Option<(Store, Handle)>) {
        let plugged = &mut self.0.lock().plugged;
        match process {
            Some(process) => plugged.insert(name, process),
            None => plugged.remove(&name),
        };
    }

    pub fn plugged(&self) -> Vec<(Store, Handle)> {
        self.0.lock().plugged.values().cloned().collect()
    }

    pub fn cut_one_way(&self, from: u8, to: u8) {
        self.0.lock().cuts.insert((from, to));
    }

    pub fn cut(&self, name: u8, others: &[u8]) {
        self.0.lock().cuts.extend(others.iter().flat_map(|&other| [(name, other), (other, name)]));
    }

    pub fn heal(&self) {
        self.0.lock().cuts.clear();
    }

    pub fn set_noisy(&self, is_noisy: bool) {
        self.0.lock().is_noisy = is_noisy;
    }

    /// A flaw: whatever a member answers to a heartbeat arrives as a confirmation.
    pub fn confirm_every_heartbeat(&self) {
        self.0.lock().confirms_heartbeats = true;
    }

    /// Gives nothing if the message is lost, which breaks its call.
    async fn carry<T>(self: Arc<Self>, from: u8, to: u8, message: T) -> Option<T> {
        let roll = if self.0.lock().is_noisy { fastrand::u32(..1000) } else { 1000 };
        match roll {
            0..5 => return None,
            5..8 => sleep(ELECTION * (roll - 4)).await,
            8..200 => sleep(Duration::from_millis((roll % 10).into())).await,
            _ => {}
        }
        while self.0.lock().cuts.contains(&(from, to)) {
            sleep(Duration::from_millis(20)).await;
        }
        Some(message)
    }
}

pub struct Port {
    pub wires: Arc<Wires>,
    pub own: u8,
}

impl std::fmt::Debug for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the port of {}", self.own)
    }
}

impl Network for Port {
    fn open(
        &self,
        url: &str,
        _: Lane,
        requests: BoxStream<'static, PeerRequest>,
    ) -> BoxFuture<'static, Result<PeerReplies, Broken>> {
        let (from, to, wires) = (self.own, url.parse().unwrap_or(0), self.wires.clone());
        let Some((store, runtime)) = wires.0.lock().plugged.get(&to).cloned() else {
            return ready(Err(Broken::Unsent("nobody listens".into()))).boxed();
        };
        let (there, (sender, mut replies)) = (wires.clone(), mpsc::channel(64));
        let requests = requests.then(move |it| there.clone().carry(from, to, it)).scan((), |(), it| ready(it));
        let (forges, forgery) = (wires.0.lock().confirms_heartbeats, Arc::new(Mutex::new(None)));
        let forged = forgery.clone();
        let requests = requests.inspect(move |request| match &request.ask {
            Some(Ask::Heartbeat(beat)) if forges => *forged.lock() = Some(Matched { last: beat.previous }),
            _ => {}
        });
        let answers = store.answer_peer(requests.boxed());
        let answers =
            answers.map(move |it| PeerReply { answer: forgery.lock().take().map(Answer::Matched).or(it.answer) });
        runtime.spawn(async move {
            let mut answers = answers.then(|it| wires.clone().carry(to, from, it)).scan((), |(), it| ready(it)).boxed();
            let deliver = async {
                while let Some(answer) = answers.next().await {
                    let _ = sender.send(Ok(answer)).await;
                }
            };
            tokio::select! {
                () = deliver => {}
                () = sender.closed().then(|()| sleep(4 * ELECTION)) => {}
            }
        });
        ready(Ok(stream::poll_fn(move |cx| replies.poll_recv(cx)).boxed())).boxed()
    }
}
