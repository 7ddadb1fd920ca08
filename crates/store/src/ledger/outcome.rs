//! What happened when a tool ran, and what that does to its call's charges.

use std::sync::Arc;

use assent_protocol::{Charge, Code, Outcome, OutcomeRecord, RecordKind};
use jiff::Timestamp;
use uuid::Uuid;

use super::{Job, RECORD_BYTES, Share, Staged, Work};
use crate::cells::{CellKey, Cells};
use crate::draft::Draft;
use crate::{Agent, Error, Refusal, Result, Store};

pub struct Report {
    /// Of the outcome's own record.
    pub time: Timestamp,
    decision_id: Uuid,
    decided_at: Timestamp,
    outcome: Outcome,
    once: CellKey,
    charges: Vec<(CellKey, Charge)>,
}

impl Store {
    /// Returns the outcome as it was recorded.
    pub async fn report(
        &self,
        agent: Arc<Agent>,
        decision_id: Uuid,
        outcome: Outcome,
        share: Share,
    ) -> Result<Outcome> {
        if outcome.ms.is_some_and(|ms| ms < 0.0) {
            return Err(Error::invalid("`ms` cannot be negative."));
        }
        if outcome.not_run && (outcome.ok || outcome.may_have_run) {
            return Err(Error::invalid("`not_run` cannot go with `ok` or `may_have_run`."));
        }
        let found = self.decision_at(agent.tenant.id, agent.tenant.hash_key.seq_of(decision_id)).await?;
        let own = found.filter(|record| record.decision_id == decision_id && record.agent == agent.setting.agent.id);
        let record = own.ok_or_else(|| Error::not_found("decision"))?;
        // Any other verdict may be in the hands of a tool, which cannot know that it was given back.
        let outcome = Outcome { not_run: outcome.not_run && record.local, ..outcome };
        if !record.went_through() {
            return Err(Refusal::Conflict.because("not_allowed", "That call did not go through, so it has no outcome."));
        }
        let used = record.approval.filter(|_| record.code == Code::Approved).map(|approval| approval.id);
        let keyed = |charge: Charge| Some((CellKey(hex::decode(&charge.key).ok()?), charge));
        let charges = record
            .charges
            .into_iter()
            .chain(record.shadow_charges)
            .map(keyed)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::corrupt("a charge"))?;
        let once = CellKey::outcome(record.seq);
        let report = Report { time: self.now(), decision_id, decided_at: record.time, outcome, once, charges };
        if outcome.not_run {
            Box::pin(self.take_back(&agent, report, used)).await?;
        } else {
            self.commit(Job { agent, work: Work::Outcome(report.into()), size: RECORD_BYTES }, share).await?;
        }
        Ok(outcome)
    }

    /// Undoes a decision whose tool was never started: its charges, and its use of an approval.
    async fn take_back(&self, agent: &Agent, mut report: Report, approval: Option<Uuid>) -> Result<()> {
        let mut act = self.act_as_operator(&agent.tenant).await?;
        report.time = act.now;
        act.draft.cells = Cells::read(&mut act.session, agent.tenant.id, report.cells()).await?;
        report.stage(agent, &mut act.draft)??;

        if let Some(approval) = approval {
            act.give_back(approval).await?;
        }
        act.finish().await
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
        let Self { time, decision_id, outcome, .. } = *self;
        let seq = draft.seq();
        let mut charges = Vec::new();
        for (cell, charge) in &self.charges {
            let is_live = cell.0.first() == Some(&CellKey::METER);
            let shadow = || agent.shadow.as_ref().filter(|shadow| cell.0.starts_with(&CellKey::shadow(shadow.version)));
            let policy = if is_live { Some(&agent.policy) } else { shadow() };
            let Some((meter, amount)) =
                policy.and_then(|policy| policy.meter(&charge.meter)).zip(charge.amount.to_decimal())
            else {
                continue;
            };
            let stored = match draft.cells.tally(cell) {
                Err(_) if !is_live => continue,
                stored => stored?,
            };
            let (is_new, mut tally) = (stored.is_none(), stored.unwrap_or_default());
            let amounts = meter.settle(&mut tally, amount, self.decided_at, &self.outcome, time);
            if !amounts.is_empty() {
                draft.head.meter_keys += i64::from(is_new && is_live);
                draft.cells.set_tally(cell, &tally, meter.window, None);
            }
            charges.extend(
                amounts
                    .into_iter()
                    .filter(|_| is_live)
                    .map(|amount| Charge { amount: amount.into(), ..charge.clone() }),
            );
        }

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
        draft.append(&agent.tenant.hash_key, &record, Vec::new())?;
        Ok(Ok(Staged::Reported))
    }
}
