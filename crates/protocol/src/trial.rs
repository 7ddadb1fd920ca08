//! Trying a policy on real calls: those on record, or live ones beside the policy that is enforced.

use std::cmp::Reverse;
use std::collections::BTreeMap;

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
    /// Those calls, by action and by what they lack. The largest group first.
    #[serde(default)]
    pub unjudged: Vec<Unjudged>,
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

/// The calls of one action that cannot be judged, because their records lack the same values.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Unjudged {
    pub action: String,
    /// The names of the values, such as `params.password` or `facts.status`.
    pub lacking: Vec<String>,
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

/// Gathers what a trial finds into groups.
#[derive(Default)]
pub struct Changes {
    changed: Groups<(Verdict, Observed)>,
    unjudged: Groups<Vec<String>>,
}

/// Calls by their action, and by what was found of them.
struct Groups<T>(BTreeMap<(String, T), Group>);

#[derive(Default)]
struct Group {
    count: u64,
    examples: Vec<Example>,
}

impl Changes {
    /// Notes that the call would get another verdict.
    pub fn add(&mut self, record: &DecisionRecord, to: Observed) {
        self.changed.add(record, (record.judged().verdict, to));
    }

    /// Notes that the call cannot be judged without the `lacking` values.
    pub fn add_unjudged(&mut self, record: &DecisionRecord, lacking: Vec<String>) {
        self.unjudged.add(record, lacking);
    }

    /// The result of a trial of `replayed` calls.
    pub fn finish(self, replayed: u64) -> Backtest {
        let mut result = Backtest { replayed, ..Backtest::default() };
        for ((action, (from, to)), Group { count, examples }) in self.changed.largest_first() {
            result.changed += count;
            result.changes.push(Change { action, from, to, count, examples });
        }
        for ((action, lacking), Group { count, examples }) in self.unjudged.largest_first() {
            result.unknown += count;
            result.unjudged.push(Unjudged { action, lacking, count, examples });
        }
        result
    }
}

impl<T: Ord> Groups<T> {
    /// Callers choose the actions' names, so past this many groups, further actions share one.
    const MOST: usize = 10_000;

    fn add(&mut self, record: &DecisionRecord, found: T) {
        let mut key = (record.action.clone(), found);
        if self.0.len() >= Self::MOST && !self.0.contains_key(&key) {
            key.0 = "*".into();
        }
        let group = self.0.entry(key).or_default();
        group.count += 1;
        if group.examples.len() < EXAMPLES {
            let parameters = serde_json::to_string(&record.parameters).unwrap_or_default();
            group.examples.push(Example {
                decision_id: record.decision_id,
                agent: record.agent.clone(),
                resource: record.resource.clone(),
                parameters: crate::cut(&parameters, 200).to_owned(),
            });
        }
    }

    fn largest_first(self) -> Vec<((String, T), Group)> {
        let mut groups = Vec::from_iter(self.0);
        groups.sort_by_key(|(_, group)| Reverse(group.count));
        groups
    }
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}
