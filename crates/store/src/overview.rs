//! Decisions, counted by the hour. The sweeper counts them after the fact, so deciding does no work for it.
//!
//! One count reads a bounded number of records. Of more it reads an even sample, and marks its result as an estimate.

use std::collections::BTreeMap;
use std::ops::Range;

use assent_protocol::{Code, ImpactSource, Observed, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::query;

use crate::{Result, Store, Tenant, TenantId};

/// Fewer new records than this are left for the page itself to count.
const WORTH_A_SWEEP: i64 = 512;
const READ_BY_A_SWEEP: i64 = 8192;
const READ_BY_A_PAGE: i64 = 2048;
const READ_AT_ONCE: usize = 256;

/// Of each ranking, in a stored hour. Agents choose the names of actions, so there can be any number of them.
const NAMES_KEPT: usize = 32;
const HOURS_KEPT: i64 = 31 * 24;

/// By hours since 1970.
pub type Hours = BTreeMap<i64, Summary>;

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub verdicts: Counts<Verdict>,
    /// Of denied calls.
    pub causes: Counts<Cause>,
    /// Of denied calls.
    pub agents: Counts<String>,
    /// The actions whose impact is the floor.
    pub floor: Counts<String>,
    /// The actions that observe mode let through, and what enforcing would have answered.
    pub observed: Counts<(String, Verdict)>,
    pub is_estimate: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Rule(String),
    /// No rule or meter decided.
    Code(Code),
}

/// Stored as pairs, since not every name is a string.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(T, u64)>", into = "Vec<(T, u64)>")]
pub struct Counts<T: Ord + Clone>(BTreeMap<T, u64>);

/// As much of a decision's record as is counted.
#[derive(Deserialize)]
struct Counted {
    time: Timestamp,
    agent: String,
    action: String,
    verdict: Verdict,
    code: Code,
    rule: Option<String>,
    impact: Source,
    observed: Option<Observed>,
}

#[derive(Deserialize)]
struct Source {
    source: ImpactSource,
}

impl Store {
    /// From the hour `first` up to the newest decision.
    pub async fn overview(&self, tenant: &Tenant, first: i64) -> Result<Hours> {
        // In one query, so that no record is both in a summary and after the summaries.
        let stored = query(
            "SELECT coalesce(s.size, 0), h.size,
                    ARRAY(SELECT hour FROM summaries WHERE tenant = $1 AND hour >= $2 ORDER BY hour),
                    ARRAY(SELECT body FROM summaries WHERE tenant = $1 AND hour >= $2 ORDER BY hour)
             FROM heads h LEFT JOIN summarised s USING (tenant) WHERE tenant = $1",
        );
        let (covered, size, hours, bodies): (i64, i64, Vec<i64>, Vec<Vec<u8>>) =
            self.reads.first(stored.bind(tenant.id).bind(first)).await?.unwrap_or_default();
        let mut all = self.count(tenant.id, covered..size, READ_BY_A_PAGE).await?.split_off(&first);
        add_stored(&mut all, hours.into_iter().zip(bodies))?;
        Ok(all)
    }

    /// How many approvals are pending, counting no further than `most`.
    pub async fn waiting_approvals(&self, tenant: &Tenant, most: i64) -> Result<i64> {
        let count = query(
            "SELECT count(*) FROM (
                 SELECT FROM approvals WHERE tenant = $1 AND status = 'pending' AND expires > $2 LIMIT $3
             ) pending",
        );
        let count = count.bind(tenant.id).bind(self.now().as_microsecond()).bind(most);
        Ok(self.reads.first::<(i64,)>(count).await?.unwrap_or_default().0)
    }

    pub(crate) async fn sweep_summaries(&self) -> Result<()> {
        let behind = query(
            "SELECT tenant, coalesce(s.size, 0), h.size FROM heads h LEFT JOIN summarised s USING (tenant)
             WHERE h.size - coalesce(s.size, 0) >= $1",
        );
        for (tenant, covered, size) in self.reads.all(behind.bind(WORTH_A_SWEEP)).await? {
            if let Err(error) = self.extend_summaries(tenant, covered..size).await {
                tracing::warn!(tenant, %error, "housekeeping failed");
            }
        }
        Ok(())
    }

    async fn extend_summaries(&self, tenant: TenantId, records: Range<i64>) -> Result<()> {
        let mut all = self.count(tenant, records.clone(), READ_BY_A_SWEEP).await?;
        let mut session = self.writes.begin().await?;
        let claim = query(
            "INSERT INTO summarised AS s VALUES ($1, $3)
             ON CONFLICT (tenant) DO UPDATE SET size = $3 WHERE s.size = $2",
        );
        // Otherwise another replica has counted these records.
        if session.run(claim.bind(tenant).bind(records.start).bind(records.end)).await? == 1 {
            let hours: Vec<_> = all.keys().copied().collect();
            let stored = query("SELECT hour, body FROM summaries WHERE tenant = $1 AND hour = ANY($2)");
            add_stored(&mut all, session.all(stored.bind(tenant).bind(&hours)).await?)?;
            let bodies = all.into_values().map(|summary| serde_json::to_vec(&summary.trimmed()));
            let bodies = bodies.collect::<Result<Vec<_>, _>>()?;
            let write = query(
                "WITH old AS (DELETE FROM summaries WHERE tenant = $1 AND hour < $4)
                 INSERT INTO summaries SELECT $1, * FROM unnest($2::bigint[], $3::bytea[]) AS new (hour)
                 WHERE hour >= $4 ON CONFLICT (tenant, hour) DO UPDATE SET body = excluded.body",
            );
            session.run(write.bind(tenant).bind(hours).bind(bodies).bind(hour_of(self.now()) - HOURS_KEPT)).await?;
        }
        session.finish().await
    }

    async fn count(&self, tenant: TenantId, records: Range<i64>, most: i64) -> Result<Hours> {
        let stride = ((records.end - records.start + most - 1) / most).max(1);
        // A random one of each stretch. A fixed step could keep time with the traffic, and meet only outcomes.
        let sample = |start| start + rand::random_range(0..stride);
        let places: Vec<_> =
            records.clone().step_by(stride as usize).map(sample).filter(|seq| records.contains(seq)).collect();
        let mut hours = Hours::new();
        for places in places.chunks(READ_AT_ONCE) {
            // Only decisions have tags.
            let bodies = query(
                "SELECT body FROM unnest($2::bigint[]) place,
                 LATERAL (SELECT body FROM records WHERE tenant = $1 AND seq = place AND tags <> '' LIMIT 1) r",
            );
            for (body,) in self.reads.all::<(Vec<u8>,)>(bodies.bind(tenant).bind(places)).await? {
                // Finding a damaged record is the log's job. It must not take away the page that has the pause switch.
                let Ok(decision) = serde_json::from_slice::<Counted>(&body) else { continue };
                hours.entry(hour_of(decision.time)).or_default().count(decision, stride as u64);
            }
        }
        Ok(hours)
    }
}

pub fn hour_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(3600)
}

fn add_stored(all: &mut Hours, stored: impl IntoIterator<Item = (i64, Vec<u8>)>) -> Result<()> {
    for (hour, body) in stored {
        all.entry(hour).or_default().merge(serde_json::from_slice(&body)?);
    }
    Ok(())
}

impl Summary {
    pub fn merge(&mut self, other: Self) {
        self.verdicts.merge(other.verdicts);
        self.causes.merge(other.causes);
        self.agents.merge(other.agents);
        self.floor.merge(other.floor);
        self.observed.merge(other.observed);
        self.is_estimate |= other.is_estimate;
    }

    /// `weight` is how many decisions this one stands for.
    fn count(&mut self, Counted { agent, action, verdict, code, rule, impact, observed, .. }: Counted, weight: u64) {
        self.is_estimate |= weight > 1;
        self.verdicts.add(verdict, weight);
        if verdict == Verdict::Deny {
            self.causes.add(rule.map_or(Cause::Code(code), Cause::Rule), weight);
            self.agents.add(agent, weight);
        }
        if let Some(observed) = observed.filter(|observed| !observed.verdict.permits()) {
            self.observed.add((action.clone(), observed.verdict), weight);
        }
        if impact.source == ImpactSource::Floor {
            self.floor.add(action, weight);
        }
    }

    fn trimmed(mut self) -> Self {
        self.is_estimate |= self.causes.trim() | self.agents.trim() | self.floor.trim() | self.observed.trim();
        self
    }
}

impl<T: Ord + Clone> Counts<T> {
    pub fn of(&self, name: &T) -> u64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The most frequent first.
    pub fn top(&self, most: usize) -> Vec<(T, u64)> {
        let mut all: Vec<_> = self.0.iter().collect();
        all.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        all.into_iter().take(most).map(|(name, count)| (name.clone(), *count)).collect()
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, count)| self.add(name, count));
    }

    fn add(&mut self, name: T, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    /// Whether it dropped any.
    fn trim(&mut self) -> bool {
        let has_more = self.0.len() > NAMES_KEPT;
        *self = self.top(NAMES_KEPT).into();
        has_more
    }
}

impl<T: Ord + Clone> Default for Counts<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Clone> From<Vec<(T, u64)>> for Counts<T> {
    fn from(pairs: Vec<(T, u64)>) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl<T: Ord + Clone> From<Counts<T>> for Vec<(T, u64)> {
    fn from(counts: Counts<T>) -> Self {
        counts.0.into_iter().collect()
    }
}
