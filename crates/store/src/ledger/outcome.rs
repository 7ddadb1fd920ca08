//! What happened when a tool ran, and what that does to its call's charges.

use std::sync::Arc;

use assent_protocol::{Charge, Outcome, OutcomeRecord, RecordKind};
use jiff::Timestamp;
use rust_decimal::Decimal;
use uuid::Uuid;

use super::{Job, Staged, Work};
use crate::cells::CellKey;
use crate::draft::Draft;
use crate::{Agent, Error, Refusal, Result, Store};

pub struct Report {
    decision_id: Uuid,
    decided_at: Timestamp,
    outcome: Outcome,
    once: CellKey,
    charges: Vec<(CellKey, Charge)>,
}

impl Store {
    pub async fn report(&self, agent: Arc<Agent>, decision_id: Uuid, outcome: Outcome) -> Result<()> {
        if outcome.ms.is_some_and(|ms| ms < 0.0) {
            return Err(Error::invalid("`ms` cannot be negative."));
        }
        let found = self.decision_at(agent.tenant.id, agent.tenant.hash_key.seq_of(decision_id)).await?;
        let own = found.filter(|record| record.decision_id == decision_id && record.agent == agent.setting.agent.id);
        let record = own.ok_or_else(|| Error::not_found("decision"))?;
        if !record.verdict.permits() {
            return Err(Refusal::Conflict.because("not_allowed", "That call did not go through, so it has no outcome."));
        }
        let keyed = |charge: Charge| Some((CellKey(hex::decode(&charge.key).ok()?), charge));
        let charges =
            record.charges.into_iter().map(keyed).collect::<Option<_>>().ok_or_else(|| Error::corrupt("a charge"))?;
        let report =
            Report { decision_id, decided_at: record.time, outcome, once: CellKey::outcome(record.seq), charges };
        self.commit(Job { agent, work: Work::Outcome(report.into()) }).await.map(drop)
    }
}

impl Report {
    pub fn cells(&self) -> Vec<&CellKey> {
        self.charges.iter().map(|(cell, _)| cell).chain([&self.once]).collect()
    }

    pub(super) fn stage(&self, agent: &Agent, draft: &mut Draft) -> Result<Result<Staged>> {
        if draft.cells.get(&self.once)?.is_some() {
            return Ok(Err(Refusal::Conflict.because("already_reported", "That decision has an outcome already.")));
        }
        let (seq, time, mut charges) = (draft.seq(), draft.head.tick(Timestamp::now())?, Vec::new());
        for (cell, charge) in &self.charges {
            let Some(meter) = agent.policy.meter(&charge.meter) else { continue };
            let (stored, (releases, extra)) = (draft.cells.tally(cell)?, meter.settle(&self.outcome));
            let (is_new, mut tally) = (stored.is_none(), stored.unwrap_or_default());
            let released =
                charge.amount.to_decimal().filter(|amount| releases && tally.release(*amount, self.decided_at));
            extra.into_iter().for_each(|extra| tally.charge(extra, time, meter.window));
            let amounts: Vec<Decimal> = released.map(|amount| -amount).into_iter().chain(extra).collect();
            if !amounts.is_empty() {
                draft.head.meter_keys += i64::from(is_new);
                draft.cells.set_tally(cell, &tally, meter.window, None);
                charges.extend(amounts.into_iter().map(|amount| Charge { amount: amount.into(), ..charge.clone() }));
            }
        }
        let Self { decision_id, outcome, .. } = *self;
        draft.cells.set_json(&self.once, &seq, None)?;
        let record = OutcomeRecord {
            kind: RecordKind::Outcome,
            seq,
            time,
            decision_id,
            agent: agent.setting.agent.id.clone(),
            outcome,
            charges,
        };
        draft.append(&record, Vec::new())?;
        Ok(Ok(Staged::Reported))
    }
}
