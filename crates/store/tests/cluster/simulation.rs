//! Clients read, write, watch and hold a lease while faults strike.
//!
//! `PINTLE_SEED` is the first seed, and `PINTLE_SEEDS` how many to run.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::history::{Answered, History, Saw};
use crate::*;

const FAULTS: usize = 6;
const CLIENTS: u64 = 3;
const LEASE_TTL: i64 = 1;

/// A flaw that the simulation must notice.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    /// The log reports a sync that it has not made.
    EarlyAcknowledgement,
    /// Reads are served without asking the leader.
    NoReadIndex,
    /// The early reply to a heartbeat does not look whether the sender still has the vote.
    CarelessHeartbeat,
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

async fn client(name: u64, wires: Arc<Wires>, history: Arc<Mutex<History>>, flaw: Flaw) {
    for number in 0.. {
        sleep(Duration::from_millis(fastrand::u64(..60))).await;
        let Some((store, runtime)) = fastrand::choice(wires.plugged()) else { continue };
        let (key, value) = (Bytes::from(format!("k{}", fastrand::u8(..3))), format!("{name}/{number:0>1500}"));
        let (kind, history) = (fastrand::u8(..4), history.clone());
        let began = history.lock().moment();
        let operation = runtime.spawn(async move {
            if let Ok((revision, saw)) = operate(store, key.clone(), value.into(), kind, flaw).await {
                let history = &mut *history.lock();
                let ended = history.moment();
                history.answered.push(Answered { began, ended, key, revision, saw });
            }
        });
        // A late answer counts too.
        let _ = tokio::time::timeout(ELECTION / 5, operation).await;
    }
}

/// Renews a lease through any member, and takes another if it is gone.
async fn tenant(wires: Arc<Wires>, history: Arc<Mutex<History>>) {
    let mut held: Option<(i64, Instant)> = None;
    loop {
        sleep(ELECTION / 2).await;
        let Some((store, runtime)) = fastrand::choice(wires.plugged()) else { continue };
        let (began, ttl) = (Instant::now(), Duration::from_secs(LEASE_TTL as u64));
        let call = runtime.spawn(async move {
            match held {
                Some((id, _)) => store.lease_renew(id).await.map(|_| id),
                None => store.lease_grant(0, LEASE_TTL).await.map(|granted| granted.id),
            }
        });
        match tokio::time::timeout(ELECTION, call).await {
            Ok(Ok(Ok(id))) => held = Some((id, began)),
            Ok(Ok(Err(error))) if error == RequestError::LeaseNotFound.into() => {
                history.lock().early_expiries += usize::from(held.take().is_some_and(|(_, at)| at.elapsed() < ttl));
            }
            _ => {}
        }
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
    cluster.running[&name].host.tasks.spawn(async move {
        while let Ok(batch) = watcher.next().await {
            history.lock().watched[place].extend(batch.events.into_iter().map(|event| event.kv));
        }
    });
}

/// One fault, and its repair.
async fn strike(cluster: &mut Cluster, spare_name: u8, flaw: Flaw, history: &Arc<Mutex<History>>) {
    let odds: &[f64] = if flaw == Flaw::EarlyAcknowledgement { &[0.0] } else { &[0.0, 0.5, 0.9] };
    let (leader, anybody) = (cluster.leader().await, fastrand::choice(cluster.names()).unwrap());
    let victim = if fastrand::bool() { leader } else { anybody };
    let (others, time) = (cluster.others(victim), ELECTION.mul_f64(0.5 + 4.0 * fastrand::f64()));
    let stall = |names: &[u8]| names.iter().for_each(|name| cluster.disks[name].hold_syncs(Some("")));
    let mut doomed = Vec::new();
    match fastrand::u8(..12) {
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
        // A leader that has slept through an election asks for confirmations from those who have voted for its heir.
        8 => {
            cluster.wires.cut(victim, &others);
            cluster.pause(victim, 4 * ELECTION);
            sleep(4 * ELECTION).await;
            let heir = cluster.leader().await;
            cluster.wires.heal();
            cluster.wires.cut(victim, &[heir]);
        }
        9 => {
            let store = cluster.store(leader);
            cluster.running[&leader].host.tasks.spawn(async move { store.hand_over().await });
        }
        // Members that have forgotten their membership would never finish this.
        10 if flaw != Flaw::EarlyAcknowledgement => {
            cluster.remove(victim, cluster.store(victim).member_id()).await;
            cluster.join(spare_name, false).await;
            observe(cluster, spare_name, history);
        }
        _ => doomed = cluster.names(),
    }
    sleep(time).await;
    doomed.into_iter().for_each(|name| cluster.crash(name, |disk| disk.cut_power_with(odds)));
    cluster.wires.heal();
    for name in cluster.names() {
        if !cluster.running.contains_key(&name) {
            cluster.start(name).await;
            observe(cluster, name, history);
        }
    }
}

/// Returns the rules that were broken, and a digest of all that the clients saw.
async fn simulate(flaw: Flaw) -> (BTreeSet<&'static str>, u64) {
    let history = Arc::new(Mutex::new(History::default()));
    // Unsynced segments and checkpoints would be refused as damage, before any client could be misled.
    let tuning = if flaw == Flaw::EarlyAcknowledgement { Tuning::default() } else { small() };
    let mut cluster = Cluster::unstarted(if fastrand::u8(..4) == 0 { 5 } else { 3 }, tuning);
    cluster.start_all().await;
    cluster.names().into_iter().for_each(|name| observe(&cluster, name, &history));
    match flaw {
        Flaw::EarlyAcknowledgement => cluster.disks.values().for_each(|disk| disk.skip_syncs(".log")),
        Flaw::CarelessHeartbeat => cluster.wires.confirm_every_heartbeat(),
        _ => {}
    }
    cluster.wires.set_noisy(true);
    let mut clients = JoinSet::new();
    (0..CLIENTS).for_each(|name| _ = clients.spawn(client(name, cluster.wires.clone(), history.clone(), flaw)));
    clients.spawn(tenant(cluster.wires.clone(), history.clone()));

    for round in 1..=FAULTS {
        strike(&mut cluster, 10 + round as u8, flaw, &history).await;
        // The next fault may strike before the cluster has recovered.
        let answered = history.lock().answered.len() + if round == FAULTS || fastrand::bool() { 20 } else { 0 };
        until("progress", async || history.lock().answered.len() >= answered).await;
    }
    clients.shutdown().await;
    cluster.wires.set_noisy(false);

    // A write in doubt may still come in, and may even be answered. So the answers end before the log does.
    let answered = std::mem::take(&mut history.lock().answered);
    let revision = cluster.agree().await;
    let log = changes_until(&mut watch_all(&cluster.store(cluster.leader().await), 2), revision).await;
    let are_through = async || history.lock().watched.iter().filter(|seen| seen.len() >= log.len()).count();
    until("every member's watcher", async || are_through().await >= cluster.running.len()).await;

    let mut digest = DefaultHasher::new();
    answered.iter().for_each(|it| (it.began, it.ended, &it.key, it.revision).hash(&mut digest));
    Instant::now().hash(&mut digest);
    let history = History { answered, ..std::mem::take(&mut *history.lock()) };
    (history.violations(&log), digest.finish())
}

async fn violations(flaw: Flaw) -> String {
    Vec::from_iter(simulate(flaw).await.0).join(", ")
}

#[test]
fn histories_under_faults_are_linearizable() {
    let count = std::env::var("PINTLE_SEEDS").map_or(6, |text| text.parse().unwrap());
    world::sweep(count, async |_| violations(Flaw::None).await);
}

#[test]
#[cfg(target_os = "linux")]
fn a_seed_repeats_its_run_exactly() {
    let digest = |seed| world::outcome(seed, async |_| simulate(Flaw::None).await.1.to_string());
    let seed = world::first_seed();
    let first = digest(seed);
    assert_eq!(digest(seed), first);
    assert_ne!(digest(seed + 1), first);
}

#[test]
fn an_acknowledgement_before_the_sync_is_caught() {
    let run = |seed| world::outcome(seed, async |_| violations(Flaw::EarlyAcknowledgement).await);
    assert!((1..50).any(|seed| run(seed).contains("a lost write")));
}

#[test]
fn a_read_without_the_read_index_is_caught() {
    let run = |seed| world::outcome(seed, async |_| violations(Flaw::NoReadIndex).await);
    assert!((1..50).any(|seed| run(seed).contains("a stale read")));
}

#[test]
fn a_heartbeat_confirmed_without_the_vote_is_caught() {
    let run = |seed| world::outcome(seed, async |_| violations(Flaw::CarelessHeartbeat).await);
    assert!((1..100).any(|seed| run(seed).contains("a stale read")));
}
