//! Trying a policy on real calls: those on record, or live ones beside the policy that is enforced.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{DecisionRecord, Observed, Verdict};

const EXAMPLES: usize = 3;

#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Backtest {
    pub replayed: u64,
    pub changed: u64,
    /// Calls whose record lacks a value that the policy needs.
    pub unknown: u64,
    /// The largest group first.
    pub changes: Vec<Change>,
    /// Whether older decisions were left out, to bound the work.
    pub truncated: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ShadowReport {
    pub version: i32,
    pub changed: u64,
    /// The largest group first.
    pub changes: Vec<Change>,
    /// Whether older differences were left out, to bound the work.
    pub truncated: bool,
}

/// The calls of one action whose verdict changes in one way.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Change {
    pub action: String,
    pub from: Verdict,
    pub to: Observed,
    pub count: u64,
    pub examples: Vec<Example>,
}

#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Example {
    pub decision_id: Uuid,
    pub agent: String,
    pub resource: Option<String>,
    /// The start of their JSON.
    pub parameters: String,
}

/// Gathers changes into groups.
#[derive(Default)]
pub struct Changes(std::collections::BTreeMap<(String, Verdict, Observed), (u64, Vec<Example>)>);

impl Changes {
    /// Callers choose the actions' names, so past this many groups, further actions share one.
    const MOST_GROUPS: usize = 10_000;

    pub fn add(&mut self, record: &DecisionRecord, to: Observed) {
        let mut key = (record.action.clone(), record.judged().verdict, to);
        if self.0.len() >= Self::MOST_GROUPS && !self.0.contains_key(&key) {
            key.0 = "*".into();
        }
        let (count, examples) = self.0.entry(key).or_default();
        *count += 1;
        if examples.len() < EXAMPLES {
            let parameters = crate::cut(&serde_json::to_string(&record.parameters).unwrap_or_default(), 200).to_owned();
            examples.push(Example {
                decision_id: record.decision_id,
                agent: record.agent.clone(),
                resource: record.resource.clone(),
                parameters,
            });
        }
    }

    /// How many there are, and their groups.
    pub fn finish(self) -> (u64, Vec<Change>) {
        let group = |((action, from, to), (count, examples))| Change { action, from, to, count, examples };
        let mut changes: Vec<_> = self.0.into_iter().map(group).collect();
        changes.sort_by_key(|change| std::cmp::Reverse(change.count));
        (changes.iter().map(|change| change.count).sum(), changes)
    }
}
