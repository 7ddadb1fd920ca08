//! Deciding a call, and what that adds to its tenant's draft.

use std::sync::Arc;

use assent_policy::{Prepared, Ruling, Setting};
use assent_protocol::admin::Event;
use assent_protocol::{Call, Charge, Decision, Limits, Verdict};
use jiff::Timestamp;

use super::judging::Judging;
use super::kept::Kept;
use super::repeat::{Idempotency, Issued};
use super::shadow::Shadow;
use super::{Staged, size};
use crate::cells::CellKey;
use crate::draft::Draft;
use crate::{Agent, Error, Result, Store, tags};

/// A call, with all the work done that does not have to wait for its turn.
pub struct Resolve {
    pub judging: Judging,
    idempotency: Option<Idempotency>,
    kept: Kept,
    shadow: Option<Shadow>,
}

pub struct Decided {
    pub decision: Decision,
    pub issued: Issued,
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
        let prepared = agent.policy.prepare(call.clone(), &setting, now);
        let idempotency = idempotency_key.map(|key| Idempotency::new(agent, &prepared, key));
        let kept = Kept::new(&prepared, limits);
        let judging = Judging::new(&agent.tenant, prepared);
        Self { shadow: Shadow::new(agent, &judging, &setting), judging, idempotency, kept }
    }

    /// Under a newer policy, which may no longer believe the user's token.
    pub async fn again(&self, agent: Arc<Agent>, limits: Limits, now: Timestamp) -> Result<Self> {
        let call = self.prepared().call().clone();
        if let Some(user) = &call.user {
            agent.policy.accepts(user).map_err(|why| Error::invalid_user(&why))?;
        }
        let key = self.idempotency_key();
        agent.tenant.turns.clone().take_for(size(&call), move || Self::new(&agent, call, key, &limits, now)).await
    }

    /// Makes `now` the time of the decision. The call is prepared again if a rewrite or a meter's key differs by then.
    pub fn move_to(&mut self, now: Timestamp, agent: &Agent, limits: &Limits) {
        let stands =
            self.judging.prepared.move_to(now) && self.shadow.as_mut().is_none_or(|shadow| shadow.move_to(now));
        if !stands {
            *self = Self::new(agent, self.prepared().call().clone(), self.idempotency_key(), limits, now);
        }
    }

    pub fn cells(&self) -> Vec<&CellKey> {
        self.judging
            .cells()
            .chain(self.shadow.iter().flat_map(Shadow::cells))
            .chain(self.idempotency.as_ref().map(|one| &one.cell))
            .collect()
    }

    pub(super) fn stage(&self, agent: &Agent, draft: &mut Draft, store: &Store) -> Result<Result<Staged>> {
        let clock = store.now();
        if let Some(idempotency) = &self.idempotency
            && let Some(repeated) = idempotency.first_use(agent, &draft.cells, clock)?
        {
            return Ok(repeated.map(Staged::Repeated));
        }
        let ruling = self.judge(draft, &store.limits)?;
        Ok(Ok(Staged::Decided(self.record(agent, ruling, draft, clock)?.into())))
    }

    pub(super) fn judge(&self, draft: &Draft, limits: &Limits) -> Result<Ruling> {
        let room = limits.meter_keys.saturating_sub(draft.head.meter_keys as u64);
        self.judging.with_state(&draft.cells, room, |state| self.prepared().decide(state))
    }

    /// Changes a draft that is never written, as far as judging the next call needs.
    pub(super) fn rehearse(&self, ruling: &Ruling, scratch: &mut Draft) -> Result<()> {
        self.charge(ruling, scratch)?;
        self.judging.rehearse_approvals(ruling, &mut scratch.cells)
    }

    /// `clock` is the database's. The tenant's time, which the decision has, stays ahead after that is put back.
    pub(super) fn record(
        &self,
        agent: &Agent,
        mut ruling: Ruling,
        draft: &mut Draft,
        clock: Timestamp,
    ) -> Result<Decided> {
        let hash_key = &agent.tenant.hash_key;
        let seq = draft.seq();
        let id = hash_key.id_for(seq);
        ruling.decision.decision_id = Some(id);
        let charges = self.charge(&ruling, draft)?;
        self.judging.change_approvals(agent, &mut ruling, draft)?;
        if ruling.decision.verdict == Verdict::Deny {
            draft.announce(&agent.webhooks, Event::DecisionDenied, seq as i64, self.prepared().now());
        }

        let mut record = self.kept.record(self.prepared(), seq, id, &mut ruling, charges);
        if let Some(shadow) = &self.shadow
            && let Err(error) = shadow.judge(&mut record, ruling.decision.parameters.as_ref(), &mut draft.cells)
        {
            tracing::warn!(tenant = agent.tenant.id, %error, "the shadow policy could not judge a call");
        }
        draft.append(hash_key, &record, tags::of(hash_key, record.values()).into_flattened())?;

        let issued = Issued::new(seq, agent, clock, self.idempotency.as_ref());
        if let Some(idempotency) = &self.idempotency {
            idempotency.remember(&issued, &mut draft.cells, clock)?;
        }
        Ok(Decided { decision: ruling.decision, issued })
    }

    fn prepared(&self) -> &Prepared {
        &self.judging.prepared
    }

    fn idempotency_key(&self) -> Option<String> {
        self.idempotency.as_ref().map(|one| one.key.clone())
    }

    fn charge(&self, ruling: &Ruling, draft: &mut Draft) -> Result<Vec<Charge>> {
        let mut charges = Vec::new();
        for (slot, amount) in &ruling.charges {
            let found = self.judging.totals.get(*slot).zip(self.prepared().keys().get(*slot));
            let (cell, key) = found.ok_or_else(|| Error::corrupt("a charge"))?;
            let stored = draft.cells.tally(cell)?;
            let label = stored.is_none().then(|| serde_json::to_vec(&key.shown)).transpose()?;
            draft.head.meter_keys += i64::from(stored.is_none());
            let mut tally = stored.unwrap_or_default();
            tally.charge(*amount, self.prepared().now(), key.window);
            draft.cells.set_tally(cell, &tally, key.window, label);
            charges.push(Charge { meter: key.meter.clone(), key: hex::encode(&cell.0), amount: (*amount).into() });
        }
        Ok(charges)
    }
}
