//! The kubelets of a large cluster. The first `watchers` of them list and watch their own pods, each on a connection of
//! its own, while leases are renewed and pods are changed and read at fixed rates.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::{join3, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::api::{Api, next_change};
use crate::client::{Pool, Reply};
use crate::measure::{Report, Tally, in_time, measured, open_loop};
use crate::workloads::{Server, State, advance, read_states, read_unchanged, scatter};
use crate::{ApiSpec, Spec};

const JOINING_AT_ONCE: usize = 16;

/// The first half of the pods is changed, each at most once, and the second half is read.
pub async fn run(spec: &Spec, pods: &ApiSpec) -> Result<Report> {
    let (nodes, half) = (pods.nodes, spec.keys / 2);
    ensure!(nodes > 0 && spec.update_rate * spec.seconds <= half as f64, "fleet needs nodes, and more pods");
    let leases = Api::over(Pool::of(spec, 0).await?, spec, spec.leases.as_ref().context("fleet needs leases")?);
    let kubelets = Api::over(Pool::of(spec, spec.watchers).await?, spec, pods);
    let pods = Api::over(Pool::of(spec, 0).await?, spec, pods);
    let states = read_states(&leases, nodes).await?;
    let [lists, renewals, updates, reads, events] = <[Tally; 5]>::default();

    let join = async |node: usize| {
        let began = Instant::now();
        let (keys, watch) = in_time(kubelets.follow_node(node)).await?;
        lists.record(began.elapsed());
        ensure!(keys.iter().copied().eq((node..spec.keys).step_by(nodes)), "node {node} was given the pods {keys:?}");
        Ok((node, watch))
    };
    let watches: Vec<_> =
        stream::iter(0..spec.watchers).map(join).buffer_unordered(JOINING_AT_ONCE).try_collect().await?;

    // An earlier run may have changed the same pods, so this one has a mark of its own.
    let over = State { updates: pods.read(0).await?.updates, revision: 0 };
    let undelivered = RefCell::new(HashMap::new());
    let follow = async |(node, mut watch): (usize, Reply)| -> Result<()> {
        loop {
            let (key, state) = next_change(&mut watch).await?;
            ensure!(key % nodes == node && state.updates == over.updates + 1, "node {node} saw pod {key} at {state:?}");
            let sent: Instant = undelivered.borrow_mut().remove(&key).context("an event without a write")?;
            events.record(sent.elapsed());
        }
    };
    let following: FuturesUnordered<_> = watches.into_iter().map(&follow).collect();
    let following = following.for_each(async |ended| _ = events.check(ended));
    let load = async {
        let renew = async |index: usize| {
            renewals.time(advance(&leases, index % nodes, &states[index % nodes])).await;
        };
        let update = async |key: usize| {
            if key % nodes < spec.watchers {
                undelivered.borrow_mut().insert(key, Instant::now());
            }
            updates.time(pods.update(key, over)).await;
        };
        let read = async |index| {
            reads.time(read_unchanged(&pods, half + scatter(index) % half)).await;
        };
        let renewing = open_loop(spec, spec.renew_rate, renew);
        join3(renewing, open_loop(spec, spec.update_rate, update), open_loop(spec, spec.read_rate, read)).await;
        let delivered = async {
            while !undelivered.borrow().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        };
        events.check(in_time(delivered).await.context("waiting for the last events"));
    };
    let following = async {
        following.await;
        std::future::pending::<()>().await
    };
    let elapsed = measured(spec, select(Box::pin(load), Box::pin(following))).await?;
    let series = [("list", lists), ("renew", renewals), ("update", updates), ("get", reads), ("event", events)];
    Ok(series.map(|(name, tally)| (name, tally.summary(elapsed))).into())
}
