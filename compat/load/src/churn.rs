//! Updates, short-lived keys and reads, all at fixed rates, so that the amount of live data stays the same.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join3;

use crate::Spec;
use crate::measure::{Report, Tally, measured, open_loop};
use crate::workloads::{Server, advance, read_states, read_unchanged, scatter};

const LIFETIME: Duration = Duration::from_secs(10);

/// The first half of the seeded keys is updated, each in turn, and the second half is read.
pub async fn run(spec: &Spec, server: &impl Server) -> Result<Report> {
    let half = spec.keys / 2;
    ensure!(half > 0, "churn needs keys");
    let states = read_states(server, half).await?;
    let [updates, creates, deletes, reads] = <[Tally; 4]>::default();
    let all = join3(
        open_loop(spec, spec.update_rate, async |index| {
            updates.time(advance(server, index % half, &states[index % half])).await;
        }),
        open_loop(spec, spec.create_rate, async |index| {
            creates.time(server.create(spec.keys + index)).await;
            tokio::time::sleep(LIFETIME).await;
            deletes.time(server.delete(spec.keys + index)).await;
        }),
        open_loop(spec, spec.read_rate, async |index| {
            reads.time(read_unchanged(server, half + scatter(index) % half)).await;
        }),
    );
    let elapsed = measured(spec, all).await?;
    ensure!(read_states(server, half).await? == states, "a key does not hold its last acknowledged write");
    let series = [("update", updates), ("create", creates), ("delete", deletes), ("read", reads)];
    Ok(series.map(|(name, tally)| (name, tally.summary(elapsed))).into())
}
