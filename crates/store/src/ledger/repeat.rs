//! Answering a call again under its idempotency key.

use std::sync::Arc;

use assent_policy::Prepared;
use assent_protocol::{Call, Decision, DecisionRecord, Json};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::kept::Kept;
use super::size;
use crate::cells::{CellKey, Cells};
use crate::{Agent, Error, Refusal, Result, Store};

const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// A call's idempotency key, and what a repeat under it has to match.
pub struct Idempotency {
    pub key: String,
    pub cell: CellKey,
    call: String,
    rewritten: Option<String>,
}

/// What has to be the same when a verdict is signed again.
#[derive(Serialize, Deserialize)]
pub struct Issued {
    pub seq: u64,
    pub iat: i64,
    pub exp: i64,
    /// A keyed hash of the call.
    call: String,
    /// A keyed hash of its rewritten arguments, whose secrets the record lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rewritten: Option<String>,
}

impl Issued {
    pub fn new(seq: u64, agent: &Agent, clock: Timestamp, idempotency: Option<&Idempotency>) -> Self {
        Self {
            seq,
            iat: clock.as_second(),
            exp: clock.as_second() + agent.verdict_ttl,
            call: idempotency.map(|one| one.call.clone()).unwrap_or_default(),
            rewritten: idempotency.and_then(|one| one.rewritten.clone()),
        }
    }
}

impl Idempotency {
    pub fn new(agent: &Agent, prepared: &Prepared, key: String) -> Self {
        Self {
            cell: CellKey::idempotency(&agent.tenant.hash_key, &agent.setting.agent.id, &key),
            call: digest(agent, b"call", &prepared.call().canonical()),
            rewritten: rewritten_digest(agent, prepared),
            key,
        }
    }

    pub fn remember(&self, issued: &Issued, cells: &mut Cells, clock: Timestamp) -> Result<()> {
        cells.set_json(&self.cell, issued, Some(clock.checked_add(LIFETIME)?))
    }

    /// `None` if the key is new. The inner error says why the first decision cannot be repeated.
    pub fn first_use(&self, agent: &Agent, cells: &Cells, clock: Timestamp) -> Result<Option<Result<Issued>>> {
        let first =
            cells.json::<Issued>(&self.cell)?.filter(|first| clock.as_second() < first.iat + LIFETIME.as_secs());
        Ok(first.map(|first| match first {
            _ if first.call != self.call => {
                Err(Refusal::Invalid
                    .because("idempotency_key_reused", "This Idempotency-Key was used for another call."))
            }
            _ if first.seq < agent.revision => {
                Err(outdated("The policy, the agent or a pause has changed since this Idempotency-Key was used."))
            }
            first => Ok(first),
        }))
    }
}

impl Store {
    /// The recorded decision, and the call as it was judged for it. The record lacks the call's secrets, so the call
    /// is prepared again at the record's time, and has to come out with the record's arguments.
    pub(super) async fn repeat(
        &self,
        agent: &Arc<Agent>,
        call: Arc<Call>,
        issued: &Issued,
    ) -> Result<(Prepared, Decision)> {
        let record = self.standing_record(agent, issued.seq).await?;
        let (owner, limits, time) = (agent.clone(), self.limits, record.time);
        let bytes = size(&call);
        let prepare = move || {
            let prepared = owner.policy.prepare(call, &owner.setting, time);
            (Kept::new(&prepared, &limits), rewritten_digest(&owner, &prepared), prepared)
        };
        let (kept, rewritten, prepared) = agent.tenant.turns.take_for(bytes, prepare).await?;

        let has_other_secrets = issued.rewritten.is_some() && issued.rewritten != rewritten;
        if has_other_secrets || !kept.has_the_arguments_of(&record) {
            return Err(outdated("The call's arguments would no longer be rewritten as they were."));
        }
        let mut decision = record.answer();
        decision.parameters = decision.parameters.map(|_| prepared.arguments().values.clone());
        Ok((prepared, decision))
    }

    /// The decision's record, unless what it took has been given back.
    async fn standing_record(&self, agent: &Agent, seq: u64) -> Result<DecisionRecord> {
        let record = self.decision_at(agent.tenant.id, seq as i64).await?;
        let mut record = record.ok_or_else(|| outdated("That decision has been pruned."))?;
        if !record.charges.is_empty() || record.approval.is_some() {
            self.add_outcomes(agent.tenant.id, std::slice::from_mut(&mut record)).await?;
        }
        let mut meters = record.charges.iter().filter_map(|charge| agent.policy.meter(&charge.meter));
        if record.outcome.is_some_and(|outcome| outcome.not_run || meters.any(|meter| meter.is_released_by(&outcome))) {
            return Err(outdated("That call failed, and what it took has been given back."));
        }
        Ok(record)
    }
}

fn rewritten_digest(agent: &Agent, prepared: &Prepared) -> Option<String> {
    let canonical = || Json::Object(prepared.arguments().values.clone()).canonical();
    prepared.is_rewritten().then(|| digest(agent, b"rewritten", &canonical()))
}

fn digest(agent: &Agent, purpose: &[u8], text: &str) -> String {
    hex::encode(agent.tenant.hash_key.short::<16>(&[purpose, text.as_bytes()]))
}

fn outdated(why: &str) -> Error {
    Refusal::Conflict.because("decision_outdated", format!("{why} Ask again with a new Idempotency-Key."))
}
