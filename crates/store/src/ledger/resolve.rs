//! Deciding a call, and what that adds to its tenant's draft.

use std::sync::Arc;

use assent_policy::{ApprovalStep, Hold, Ruling, Setting};
use assent_protocol::admin::Event;
use assent_protocol::{Approval, ApprovalStatus, Call, Charge, Decision, Limits, Verdict};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::judging::Judging;
use super::kept::Kept;
use super::shadow::Shadow;
use super::{Staged, size};
use crate::approvals::{change_holds, change_pending};
use crate::cells::{CellKey, Cells};
use crate::draft::{Draft, Opened};
use crate::{Agent, Error, Refusal, Result, Store, tags};

const IDEMPOTENCY_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// A call, with all the work done that does not have to wait for its turn.
pub struct Resolve {
    pub judging: Judging,
    idempotency: Option<Idempotency>,
    kept: Kept,
    shadow: Option<Shadow>,
}

struct Idempotency {
    key: String,
    cell: CellKey,
    call: String,
}

pub struct Decided {
    pub decision: Decision,
    pub issued: Issued,
}

/// What has to be the same when a verdict is signed again.
#[derive(Serialize, Deserialize)]
pub struct Issued {
    pub seq: u64,
    pub iat: i64,
    pub exp: i64,
    /// A keyed hash of the call.
    call: String,
}

impl Resolve {
    pub fn new(
        agent: &Agent,
        call: Arc<Call>,
        idempotency_key: Option<String>,
        limits: &Limits,
        now: Timestamp,
    ) -> Self {
        let setting = Setting { steps: limits.steps, ..agent.setting.clone() };
        let (hash_key, prepared) = (&agent.tenant.hash_key, agent.policy.prepare(call.clone(), &setting, now));
        let kept = Kept::new(&prepared, limits);
        Self {
            shadow: Shadow::new(agent, &call, &setting, now),
            idempotency: idempotency_key.map(|key| Idempotency {
                cell: CellKey::idempotency(hash_key, &agent.setting.agent.id, &key),
                call: hex::encode(hash_key.short::<16>(&[b"call", call.canonical().as_bytes()])),
                key,
            }),
            judging: Judging::new(&agent.tenant, prepared),
            kept,
        }
    }

    /// Under a newer policy, which may no longer believe the user's token.
    pub async fn again(&self, agent: Arc<Agent>, limits: Limits, now: Timestamp) -> Result<Self> {
        let call = self.judging.prepared.call();
        call.user
            .iter()
            .try_for_each(|user| agent.policy.accepts(user).map(drop))
            .map_err(|why| Error::invalid_user(&why))?;
        let (call, key) = (call.clone(), self.idempotency.as_ref().map(|one| one.key.clone()));
        agent.tenant.turns.clone().take_for(size(&call), move || Self::new(&agent, call, key, &limits, now)).await
    }

    pub fn cells(&self) -> Vec<&CellKey> {
        self.judging
            .cells()
            .chain(self.shadow.iter().flat_map(|shadow| &shadow.totals))
            .chain(self.idempotency.as_ref().map(|one| &one.cell))
            .collect()
    }

    pub(super) fn stage(&self, agent: &Agent, draft: &mut Draft, store: &Store) -> Result<Result<Staged>> {
        let clock = store.now();
        if let Some(repeated) = self.repeated(agent, &draft.cells, clock)? {
            return Ok(repeated.map(Staged::Repeated));
        }
        let now = draft.head.tick(clock)?;
        let ruling = self.judge(draft, &store.limits, now)?;
        Ok(Ok(Staged::Decided(self.record(agent, ruling, draft, now, clock)?.into())))
    }

    pub(super) fn judge(&self, draft: &Draft, limits: &Limits, now: Timestamp) -> Result<Ruling> {
        let room = limits.meter_keys.saturating_sub(draft.head.meter_keys as u64);
        self.judging.with_state(&draft.cells, room, now, |state| self.judging.prepared.decide(state))
    }

    /// Changes a draft that is never written, as far as judging the next call needs.
    pub(super) fn rehearse(&self, ruling: &Ruling, scratch: &mut Draft, now: Timestamp) -> Result<()> {
        self.charge(ruling, scratch, now)?;
        match (&ruling.approval, &self.judging.approvals) {
            (Some(ApprovalStep::Use(used)), Some([holds, _])) => {
                change_holds(&mut scratch.cells, holds, now, |holds| holds.retain(|hold| hold.id != *used))
            }
            (Some(ApprovalStep::Open), Some([_, pending])) => {
                change_pending(&mut scratch.cells, pending, now, |all| all.push((Uuid::nil(), Timestamp::MAX)))
            }
            _ => Ok(()),
        }
    }

    /// `now` is the tenant's time, and `clock` the database's.
    pub(super) fn record(
        &self,
        agent: &Agent,
        mut ruling: Ruling,
        draft: &mut Draft,
        now: Timestamp,
        clock: Timestamp,
    ) -> Result<Decided> {
        let (seq, prepared) = (draft.seq(), &self.judging.prepared);
        let id = agent.tenant.hash_key.id_for(seq);
        ruling.decision.decision_id = Some(id);

        let charges = self.charge(&ruling, draft, now)?;
        match (ruling.approval.take(), &self.judging.approvals) {
            (None, _) => {}
            (Some(ApprovalStep::Open), Some(cells)) => self.open_approval(agent, &mut ruling, cells, draft, now)?,
            (Some(ApprovalStep::Use(used)), Some([holds, _])) => {
                change_holds(&mut draft.cells, holds, now, |holds| holds.retain(|hold| hold.id != used))?;
                draft.used.push(agent.tenant.hash_key.seq_of(used));
            }
            (Some(_), None) => return Err(Error::corrupt("an approval")),
        }
        if ruling.decision.verdict == Verdict::Deny {
            draft.announce(&agent.webhooks, Event::DecisionDenied, seq as i64);
        }
        let mut record = self.kept.record(prepared, seq, id, now, &mut ruling, charges);
        if let Some(shadow) = &self.shadow {
            shadow.judge(&mut record, ruling.decision.parameters.as_ref(), &mut draft.cells)?;
        }
        draft.append(
            &agent.tenant.hash_key,
            &record,
            tags::of(&agent.tenant.hash_key, record.values()).into_flattened(),
        )?;

        // Not by the tenant's time, which stays ahead after the clock has been put back.
        let call = self.idempotency.as_ref().map(|one| one.call.clone()).unwrap_or_default();
        let issued = Issued { seq, iat: clock.as_second(), exp: clock.as_second() + agent.verdict_ttl, call };
        if let Some(idempotency) = &self.idempotency {
            draft.cells.set_json(&idempotency.cell, &issued, Some(clock.checked_add(IDEMPOTENCY_LIFETIME)?))?;
        }
        Ok(Decided { decision: ruling.decision, issued })
    }

    fn repeated(&self, agent: &Agent, cells: &Cells, clock: Timestamp) -> Result<Option<Result<Issued>>> {
        let Some(Idempotency { cell, call, .. }) = &self.idempotency else { return Ok(None) };
        let first =
            cells.json::<Issued>(cell)?.filter(|first| clock.as_second() < first.iat + IDEMPOTENCY_LIFETIME.as_secs());
        Ok(first.map(|first| match first {
            _ if first.call != *call => {
                Err(Refusal::Invalid.because("idempotency_key_reused", "This Idempotency-Key was used for another call."))
            }
            _ if first.seq < agent.revision => Err(Refusal::Conflict.because(
                "decision_outdated",
                "The policy, the agent or a pause has changed since this Idempotency-Key was used. Ask again with a new one.",
            )),
            first => Ok(first),
        }))
    }

    fn charge(&self, ruling: &Ruling, draft: &mut Draft, now: Timestamp) -> Result<Vec<Charge>> {
        let mut charges = Vec::new();
        for (slot, amount) in &ruling.charges {
            let found = self.judging.totals.get(*slot).zip(self.judging.prepared.keys().get(*slot));
            let (cell, key) = found.ok_or_else(|| Error::corrupt("a charge"))?;
            let stored = draft.cells.tally(cell)?;
            let label = stored.is_none().then(|| serde_json::to_vec(&key.shown)).transpose()?;
            draft.head.meter_keys += i64::from(stored.is_none());
            let mut tally = stored.unwrap_or_default();
            tally.charge(*amount, now, key.window);
            draft.cells.set_tally(cell, &tally, key.window, label);
            charges.push(Charge { meter: key.meter.clone(), key: hex::encode(&cell.0), amount: (*amount).into() });
        }
        Ok(charges)
    }

    fn open_approval(
        &self,
        agent: &Agent,
        ruling: &mut Ruling,
        [holds, pending]: &[CellKey; 2],
        draft: &mut Draft,
        now: Timestamp,
    ) -> Result<()> {
        let (seq, prepared, decision) = (draft.seq(), &self.judging.prepared, &mut ruling.decision);
        let (hold, call) = (Hold::open(agent.tenant.hash_key.id_for(seq), ruling.asks.clone(), now), prepared.call());
        let approval = Approval {
            id: hold.id,
            status: ApprovalStatus::Pending,
            url: String::new(),
            agent: prepared.agent().id.clone(),
            on_behalf_of: prepared.on_behalf_of(),
            action: call.action.clone(),
            resource: call.resource.clone(),
            parameters: prepared.arguments().to_object(),
            facts: prepared.facts().to_object(),
            session: call.session.clone(),
            reason: decision.reason.clone(),
            asked_by: hold.asks.clone(),
            impact: decision.impact,
            meters: ruling.readings.clone(),
            decision_id: decision.decision_id.unwrap_or_default(),
            created_at: now,
            expires_at: hold.expires_at,
            settled: None,
        };
        decision.approval = Some(hold.link());
        let body = serde_json::to_vec(&approval)?;
        draft.opened.push(Opened {
            seq: seq as i64,
            expires: hold.expires_at.as_microsecond(),
            cell: holds.clone(),
            body,
        });
        draft.announce(&agent.webhooks, Event::ApprovalRequested, seq as i64);
        change_pending(&mut draft.cells, pending, now, |pending| pending.push((hold.id, hold.expires_at)))?;
        change_holds(&mut draft.cells, holds, now, |holds| holds.push(hold))
    }
}
