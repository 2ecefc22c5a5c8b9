//! Clients read, write and watch while faults strike.
//!
//! A seed fixes the faults, their victims and lengths, and what the disks lose. The threads' timing is the machine's,
//! so a failure may take several runs of its seed. `PINTLE_SEED` is the first seed, and `PINTLE_SEEDS` how many to run.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::history::{Answered, History, Saw};
use crate::*;

const FAULTS: usize = 6;
const CLIENTS: u64 = 3;

/// A flaw that the simulation must notice.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    /// The log reports a sync that it has not made.
    EarlyAcknowledgement,
    /// Reads are served without asking the leader.
    NoReadIndex,
}

async fn operate(store: Store, key: Bytes, value: Bytes, kind: u8, flaw: Flaw) -> Result<(i64, Saw), Error> {
    let put = Put::new(key.clone(), value.clone());
    if kind == 0 {
        return Ok((store.put(put).await?.revision, Saw::Wrote(value)));
    }
    let mut read = store.range(Range { serializable: flaw == Flaw::NoReadIndex, ..Range::key(key.clone()) }).await?;
    if kind > 1 {
        return Ok((read.revision, Saw::Read(read.kvs.pop())));
    }
    let last = read.kvs.first().map_or(0, |kv| kv.mod_revision);
    let compare = vec![Compare { keys: KeyRange::single(key), relation: Relation::Equal, target: Target::Mod(last) }];
    let done = store.txn(Txn { compare, success: vec![Op::Put(put)], failure: Vec::new() }).await?;
    Ok((done.revision, if done.succeeded { Saw::Swapped(value, last) } else { Saw::Refused(value) }))
}

async fn client(seed: u64, wires: Arc<Wires>, history: Arc<Mutex<History>>, flaw: Flaw) {
    let mut chance = fastrand::Rng::with_seed(seed);
    for number in 0.. {
        sleep(Duration::from_millis(chance.u64(..20))).await;
        let Some((store, runtime)) = chance.choice(wires.plugged()) else { continue };
        let (key, value) = (Bytes::from(format!("k{}", chance.u8(..3))), format!("{seed}/{number:0>2000}"));
        let (kind, history, began) = (chance.u8(..4), history.clone(), Instant::now());
        let operation = runtime.spawn(async move {
            if let Ok((revision, saw)) = operate(store, key.clone(), value.into(), kind, flaw).await {
                history.lock().answered.push(Answered { began, ended: Instant::now(), key, revision, saw });
            }
        });
        // A late answer counts too.
        let _ = tokio::time::timeout(ELECTION / 5, operation).await;
    }
}

/// Watches a member for as long as it runs.
fn observe(cluster: &Cluster, name: u8, history: &Arc<Mutex<History>>) {
    let (mut watcher, history) = (watch_all(&cluster.store(name), 2), history.clone());
    let place = {
        let watched = &mut history.lock().watched;
        watched.push(Vec::new());
        watched.len() - 1
    };
    cluster.handle(name).spawn(async move {
        while let Ok(batch) = watcher.next().await {
            history.lock().watched[place].extend(batch.events.into_iter().map(|event| event.kv));
        }
    });
}

/// Returns the rules that were broken.
async fn simulate(seed: u64, flaw: Flaw) -> BTreeSet<&'static str> {
    let (mut chance, history) = (fastrand::Rng::with_seed(seed), Arc::new(Mutex::new(History::default())));
    // Unsynced segments and checkpoints would be refused as damage, before any client could be misled.
    let (tuning, odds): (_, &[f64]) =
        if flaw == Flaw::EarlyAcknowledgement { (Tuning::default(), &[0.0]) } else { (small(), &[0.0, 0.5, 0.9]) };
    let mut cluster = Cluster::unstarted(if chance.u8(..4) == 0 { 5 } else { 3 }, seed, tuning);
    cluster.start_all().await;
    cluster.names().into_iter().for_each(|name| observe(&cluster, name, &history));
    if flaw == Flaw::EarlyAcknowledgement {
        cluster.disks.values().for_each(|disk| disk.skip_syncs(".log"));
    }
    cluster.wires.set_noisy(true);
    let mut clients = JoinSet::new();
    (0..CLIENTS)
        .for_each(|n| _ = clients.spawn(client(seed * CLIENTS + n, cluster.wires.clone(), history.clone(), flaw)));

    for round in 0..FAULTS {
        let (leader, anybody) = (cluster.leader().await, chance.choice(cluster.names()).unwrap());
        let victim = if chance.bool() { leader } else { anybody };
        let (others, time) = (cluster.others(victim), ELECTION.mul_f64(0.5 + 4.0 * chance.f64()));
        let stall = |names: &[u8]| names.iter().for_each(|name| cluster.disks[name].hold_syncs(Some("")));
        let mut doomed = Vec::new();
        match chance.u8(..10) {
            0 => cluster.wires.cut(victim, &others),
            1 => cluster.wires.cut(victim, &others[..1]),
            2 => others.iter().for_each(|&other| cluster.wires.cut_one_way(other, victim)),
            3 => cluster.pause(victim, time),
            4 => cluster.crash(victim, |disk| disk.cut_power_with(odds)),
            5 => {
                stall(&[victim]);
                doomed = vec![victim];
            }
            // Heartbeats are answered ahead of the followers' disks, and then those disks lose what they held.
            6 => {
                stall(&others);
                doomed = others;
            }
            // The same, but the followers wake up to a new election while the old leader still takes reads.
            7 => {
                stall(&others);
                sleep(ELECTION).await;
                cluster.wires.cut(victim, &others);
                cluster.disks.values().for_each(|disk| disk.hold_syncs(None));
            }
            8 => doomed = cluster.names(),
            // Members that have forgotten their membership would never finish this.
            _ if flaw != Flaw::None => doomed = cluster.names(),
            _ => {
                cluster.remove(victim, cluster.store(victim).member_id()).await;
                cluster.join(10 + round as u8, false).await;
                observe(&cluster, 10 + round as u8, &history);
            }
        }
        sleep(time).await;
        doomed.into_iter().for_each(|name| cluster.crash(name, |disk| disk.cut_power_with(odds)));
        cluster.wires.heal();
        for name in cluster.names() {
            if !cluster.running.contains_key(&name) {
                cluster.start(name).await;
                observe(&cluster, name, &history);
            }
        }
        // The next fault may strike before the cluster has recovered.
        let answered = history.lock().answered.len() + [0, 20][chance.usize(..2)];
        until("progress", async || history.lock().answered.len() >= answered).await;
    }
    let answered = history.lock().answered.len() + 20;
    until("progress in the end", async || history.lock().answered.len() >= answered).await;
    clients.shutdown().await;
    cluster.wires.set_noisy(false);

    // A write in doubt may still come in, and may even be answered. So the history ends before the log does.
    let history =
        std::mem::replace(&mut *history.lock(), History { watched: vec![Vec::new(); 256], answered: Vec::new() });
    let revision = cluster.agree().await;
    let log = changes_until(&mut watch_all(&cluster.store(cluster.leader().await), 2), revision).await;
    history.violations(&log)
}

#[tokio::test]
async fn histories_under_faults_are_linearizable() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count) = (setting("PINTLE_SEED", 1), setting("PINTLE_SEEDS", 4));
    let run = async |seed| {
        println!("seed {seed} begins");
        assert_eq!(simulate(seed, Flaw::None).await, BTreeSet::new(), "seed {seed}");
        println!("seed {seed} passes");
    };
    futures_util::stream::iter(first..first + count).for_each_concurrent(4, run).await;
}

/// Whether a flaw shows under a seed depends on timing, so this goes on until it has.
async fn is_caught(flaw: Flaw, rule: &str) -> bool {
    for seed in 1..=20 {
        if simulate(seed, flaw).await.contains(rule) {
            return true;
        }
    }
    false
}

#[tokio::test]
async fn an_acknowledgement_before_the_sync_is_caught() {
    assert!(is_caught(Flaw::EarlyAcknowledgement, "a lost write").await);
}

#[tokio::test]
async fn a_read_without_the_read_index_is_caught() {
    assert!(is_caught(Flaw::NoReadIndex, "a stale read").await);
}
