//! Putting a prepared call together with the stored state that it needs.

use std::sync::Arc;

use assent_policy::{Hold, Policy, Prepared, Setting, State};
use assent_protocol::{Call, Decision, Explanation};

use super::size;
use crate::approvals::Waiting;
use crate::cells::{CellKey, Cells};
use crate::{Agent, Result, Store, Tenant};

/// A prepared call, and the cells that hold its state.
pub struct Judging {
    pub prepared: Prepared,
    pub totals: Vec<CellKey>,
    /// Its own approvals and its agent's pending ones, if it could need a person.
    pub approvals: Option<[CellKey; 2]>,
}

impl Store {
    /// What `/resolve` would answer, with no record, charge or approval.
    pub async fn evaluate(&self, agent: &Agent, call: Call) -> Result<Decision> {
        self.throttle.admit(agent)?;
        let decide = |prepared: &Prepared, state: &State| prepared.decide(state).decision;
        self.judge(&agent.tenant, agent.policy.clone(), agent.setting.clone(), call, decide).await
    }

    /// As [`Self::evaluate`], for any of the tenant's agents and with every rule's result.
    pub async fn explain(&self, tenant: &Tenant, agent: &str, call: Call) -> Result<Explanation> {
        let (settings, agent) = (self.settings(tenant).await?, self.agent(tenant, agent).await?.into());
        let setting = Setting { agent, mode: settings.mode, paused: settings.paused, steps: self.limits.steps };
        self.judge(tenant, self.live_policy(tenant).await?, setting, call, Prepared::explain).await
    }

    async fn judge<T: Send + 'static>(
        &self,
        tenant: &Tenant,
        policy: Arc<Policy>,
        setting: Setting,
        call: Call,
        judge: fn(&Prepared, &State) -> T,
    ) -> Result<T> {
        let size = size(&call);
        let owner = tenant.clone();
        let now = self.now();
        let mut cells = Cells::default();
        let mut room = 0;
        let prepare = move || Judging::new(&owner, policy.prepare(call.into(), &setting, now));
        let judging = tenant.turns.take_for(size, prepare).await?;
        if judging.cells().next().is_some() {
            let mut session = self.reads.session().await?;
            cells = Cells::read(&mut session, tenant.id, judging.cells().collect()).await?;
            let head = sqlx::query("SELECT meter_keys FROM heads WHERE tenant = $1").bind(tenant.id);
            let (meter_keys,): (i64,) = session.first(head).await?.unwrap_or_default();
            room = self.limits.meter_keys.saturating_sub(meter_keys as u64);
            session.finish().await?;
        }
        let judged = move || judging.with_state(&cells, room, |state| judge(&judging.prepared, state));
        tenant.turns.take_for(size, judged).await?
    }
}

impl Judging {
    pub fn new(tenant: &Tenant, prepared: Prepared) -> Self {
        let key = &tenant.hash_key;
        Self {
            totals: prepared.keys().iter().map(|total| CellKey::total(key, total)).collect(),
            approvals: prepared
                .may_escalate()
                .then(|| [CellKey::holds(key, &prepared.identity()), CellKey::pending(key, &prepared.agent().id)]),
            prepared,
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &CellKey> {
        self.totals.iter().chain(self.approvals.iter().flatten())
    }

    /// `room` is how many more totals the tenant may have.
    pub fn with_state<T>(&self, cells: &Cells, mut room: u64, judge: impl FnOnce(&State) -> T) -> Result<T> {
        let now = self.prepared.now();
        let mut totals = Vec::with_capacity(self.totals.len());
        for (cell, key) in self.totals.iter().zip(self.prepared.keys()) {
            let stored = cells.tally(cell)?.map(|tally| tally.total(now, key.window));
            totals.push(stored.or_else(|| room.checked_sub(1).map(|left| room = left).map(|()| Default::default())));
        }
        let (holds, pending): (Vec<Hold>, Vec<Waiting>) = match &self.approvals {
            Some([holds, pending]) => {
                (cells.json(holds)?.unwrap_or_default(), cells.json(pending)?.unwrap_or_default())
            }
            None => Default::default(),
        };
        let pending = pending.iter().filter(|(_, expires)| now < *expires).count();
        Ok(judge(&State { totals: &totals, holds: &holds, pending }))
    }
}
