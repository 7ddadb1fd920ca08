//! Judging past calls again.

use std::collections::VecDeque;
use std::sync::Arc;

use assent_policy::{Policy, Replay};
use assent_protocol::{Backtest, Explanation, Record};
use jiff::Timestamp;
use uuid::Uuid;

use crate::policy_cache::Slot;
use crate::{Result, Store, Tenant};

/// How many of the newest records one request replays. `assent policy backtest` has no such bound.
pub const MOST_REPLAYED: i64 = 100_000;

impl Store {
    /// With the policy, the agent, the facts and the meter readings of that moment.
    pub async fn explain_decision(&self, tenant: &Tenant, id: Uuid) -> Result<Explanation> {
        let record = self.decision(tenant, id).await?;
        let policy = self.version(tenant, record.policy_version).await?;
        Ok(tenant.turns.take(|| policy.explain_record(record, self.limits.steps)).await)
    }

    async fn version(&self, tenant: &Tenant, version: i32) -> Result<Arc<Policy>> {
        let live = self.live_policy(tenant).await?;
        if version == live.version { Ok(live) } else { self.compile(tenant.id, Slot::Live, version).await }
    }

    pub async fn backtest(&self, tenant: &Tenant, source: String, since: Option<Timestamp>) -> Result<Backtest> {
        let (candidate, _) = self.load_policy(tenant.id, source).await?;
        self.replay(tenant, candidate, since, MOST_REPLAYED).await
    }

    /// A backtest of the newest `most` records, under a policy that is loaded already.
    pub async fn replay(
        &self,
        tenant: &Tenant,
        candidate: Policy,
        since: Option<Timestamp>,
        most: i64,
    ) -> Result<Backtest> {
        let (_turn, mut range) = (self.turn_to_edit(tenant.id).await, self.kept(tenant.id).await?);
        if let Some(since) = since {
            range.start = self.first_from(tenant.id, range.clone(), since).await?;
        }
        let truncated = range.end - range.start > most;
        let mut range = range.start.max(range.end - most) as u64..range.end as u64;
        let mut replay = Replay::new(candidate.into(), self.live_policy(tenant).await?, self.limits.steps);
        while !range.is_empty() {
            let entries = self.read_entries(tenant, range.clone()).await?;
            range.start += entries.len() as u64;
            let parse =
                move || entries.iter().map(|entry| Record::parse(&entry.body)).collect::<Result<VecDeque<_>, _>>();
            let mut records = tokio::task::spawn_blocking(parse).await??;
            while let Some(next) = records.front() {
                if let Some(version) = replay.needs_version(next) {
                    replay.provide(self.version(tenant, version).await?);
                }
                (replay, records) = tokio::task::spawn_blocking(move || feed(replay, records)).await?;
            }
        }
        Ok(Backtest { truncated, ..replay.finish() })
    }
}

/// Replays records until one needs another version of the policy. Returns those that are left.
fn feed(mut replay: Replay, mut records: VecDeque<Record>) -> (Replay, VecDeque<Record>) {
    while let Some(record) = records.pop_front_if(|record| replay.needs_version(record).is_none()) {
        replay.feed(&record);
    }
    (replay, records)
}
