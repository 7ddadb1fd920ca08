//! Putting a prepared call together with the stored state that it needs.

use assent_policy::{Hold, Prepared, State};
use assent_protocol::{Call, Decision, Explanation};
use jiff::Timestamp;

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
        let prepared = agent.policy.prepare(call.into(), &agent.setting, Timestamp::now());
        self.judge(&agent.tenant, prepared, |prepared, state| prepared.decide(state).decision).await
    }

    /// As [`Self::evaluate`], for any of the tenant's agents and with every rule's result.
    pub async fn explain(&self, tenant: &Tenant, agent: &str, call: Call) -> Result<Explanation> {
        let (settings, agent) = (self.settings(tenant).await?, self.agent(tenant, agent).await?.into());
        let setting =
            assent_policy::Setting { agent, mode: settings.mode, paused: settings.paused, steps: self.limits.steps };
        let prepared = self.live_policy(tenant).await?.prepare(call.into(), &setting, Timestamp::now());
        self.judge(tenant, prepared, Prepared::explain).await
    }

    async fn judge<T>(
        &self,
        tenant: &Tenant,
        prepared: Prepared,
        judge: impl FnOnce(&Prepared, &State) -> T,
    ) -> Result<T> {
        let (judging, mut cells, mut room, mut now) =
            (Judging::new(tenant, prepared), Cells::default(), 0, Timestamp::now());
        if judging.cells().next().is_some() {
            let mut session = self.reads.session().await?;
            cells = Cells::read(&mut session, tenant.id, judging.cells().collect()).await?;
            let head = sqlx::query("SELECT meter_keys, time FROM heads WHERE tenant = $1").bind(tenant.id);
            let (meter_keys, time): (i64, i64) = session.first(head).await?.unwrap_or_default();
            (room, now) =
                (self.limits.meter_keys.saturating_sub(meter_keys as u64), now.max(Timestamp::from_microsecond(time)?));
            session.finish().await?;
        }
        judging.with_state(&cells, room, now, |state| judge(&judging.prepared, state))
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
    pub fn with_state<T>(
        &self,
        cells: &Cells,
        mut room: u64,
        now: Timestamp,
        judge: impl FnOnce(&State) -> T,
    ) -> Result<T> {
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
        Ok(judge(&State { now, totals: &totals, holds: &holds, pending }))
    }
}
