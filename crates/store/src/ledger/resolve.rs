//! Deciding a call, and what that adds to its tenant's draft.

use std::sync::Arc;

use assent_policy::{ApprovalStep, Hold, Masked, Prepared, Ruling, State};
use assent_protocol::admin::Event;
use assent_protocol::{
    Approval, ApprovalStatus, Ask, Call, Charge, Decision, DecisionRecord, Explanation, Json, Limits, Object,
    RecordKind, Verdict, cut, object_size,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Staged;
use crate::approvals::{Waiting, change_holds, change_pending};
use crate::cells::{CellKey, Cells};
use crate::draft::{Draft, Opened};
use crate::{Agent, Error, Refusal, Result, Store, Tenant, tags};

const IDEMPOTENCY_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// How much of a value that is too long a record keeps.
const KEPT_START: usize = 1024;

/// A call, with all the work done that does not have to wait for its turn.
pub struct Resolve {
    pub judging: Judging,
    pub size: usize,
    idempotency: Option<Idempotency>,
    kept: Kept,
}

/// A prepared call, and the cells that hold its state.
pub struct Judging {
    pub prepared: Prepared,
    totals: Vec<CellKey>,
    /// Its own approvals and its agent's pending ones, if it could need a person.
    approvals: Option<[CellKey; 2]>,
}

struct Idempotency {
    key: String,
    cell: CellKey,
    call: String,
}

/// The call's values as its record keeps them.
#[derive(Clone, Default)]
struct Kept {
    parameters: Object,
    facts: Object,
    rewritten: Option<Object>,
    attributes: Object,
    withheld: Vec<String>,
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
    fn new(tenant: &Tenant, prepared: Prepared) -> Self {
        let key = &tenant.hash_key;
        Self {
            totals: prepared.keys().iter().map(|total| CellKey::total(key, total)).collect(),
            approvals: prepared
                .may_escalate()
                .then(|| [CellKey::holds(key, &prepared.identity()), CellKey::pending(key, &prepared.agent().id)]),
            prepared,
        }
    }

    fn cells(&self) -> impl Iterator<Item = &CellKey> {
        self.totals.iter().chain(self.approvals.iter().flatten())
    }

    /// `room` is how many more totals the tenant may have.
    fn with_state<T>(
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

impl Resolve {
    pub fn new(agent: &Agent, call: Arc<Call>, idempotency_key: Option<String>, limits: &Limits) -> Self {
        let (hash_key, prepared) =
            (&agent.tenant.hash_key, agent.policy.prepare(call.clone(), &agent.setting, Timestamp::now()));
        let mut withheld = Vec::new();
        let mut keep = |name, values| keep(name, values, limits, &mut withheld);
        let kept = Kept {
            parameters: keep("parameters", prepared.parameters()),
            facts: keep("facts", prepared.facts()),
            rewritten: prepared.is_rewritten().then(|| keep("rewritten", prepared.arguments())),
            attributes: keep("attributes", prepared.attributes()),
            withheld,
        };
        Self {
            size: 2 * object_size(&call.parameters) + object_size(&kept.facts),
            idempotency: idempotency_key.map(|key| Idempotency {
                cell: CellKey::idempotency(hash_key, &agent.setting.agent.id, &key),
                call: hex::encode(hash_key.short::<16>(&[b"call", call.canonical().as_bytes()])),
                key,
            }),
            judging: Judging::new(&agent.tenant, prepared),
            kept,
        }
    }

    pub fn again(&self, agent: &Agent, limits: &Limits) -> Self {
        Self::new(
            agent,
            self.judging.prepared.call().clone(),
            self.idempotency.as_ref().map(|one| one.key.clone()),
            limits,
        )
    }

    pub fn cells(&self) -> Vec<&CellKey> {
        self.judging.cells().chain(self.idempotency.as_ref().map(|one| &one.cell)).collect()
    }

    pub(super) fn stage(&self, agent: &Agent, draft: &mut Draft, limits: &Limits) -> Result<Result<Staged>> {
        let clock = Timestamp::now();
        if let Some(repeated) = self.repeated(agent, &draft.cells, clock)? {
            return Ok(repeated.map(Staged::Repeated));
        }
        let (seq, now, prepared) = (draft.seq(), draft.head.tick(clock)?, &self.judging.prepared);
        let room = limits.meter_keys.saturating_sub(draft.head.meter_keys as u64);
        let mut ruling = self.judging.with_state(&draft.cells, room, now, |state| prepared.decide(state))?;
        let id = agent.tenant.hash_key.id_for(seq);
        ruling.decision.decision_id = Some(id);

        let charges = self.charge(&ruling, draft, now)?;
        match (ruling.approval.take(), &self.judging.approvals) {
            (None, _) => {}
            (Some(ApprovalStep::Open(asks)), Some(cells)) => {
                self.open_approval(agent, &mut ruling, asks, cells, draft, now)?
            }
            (Some(ApprovalStep::Use(used)), Some([holds, _])) => {
                change_holds(&mut draft.cells, holds, now, |holds| holds.retain(|hold| hold.id != used))?;
                draft.used.push(agent.tenant.hash_key.seq_of(used));
            }
            (Some(_), None) => return Err(Error::corrupt("an approval")),
        }
        if ruling.decision.verdict == Verdict::Deny {
            draft.announce(&agent.webhooks, Event::DecisionDenied, seq as i64);
        }
        let record = self.record(seq, id, now, &mut ruling, charges);
        draft.append(&record, tags::of_record(&agent.tenant.hash_key, &record))?;

        // A token's times are the replica's own. The tenant's could be stuck ahead, after one replica's clock was wrong.
        let call = self.idempotency.as_ref().map(|one| one.call.clone()).unwrap_or_default();
        let issued = Issued { seq, iat: clock.as_second(), exp: clock.as_second() + agent.verdict_ttl, call };
        if let Some(idempotency) = &self.idempotency {
            draft.cells.set_json(&idempotency.cell, &issued, Some(clock.checked_add(IDEMPOTENCY_LIFETIME)?))?;
        }
        Ok(Ok(Staged::Decided(Decided { decision: ruling.decision, issued }.into())))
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
        asks: Vec<Ask>,
        [holds, pending]: &[CellKey; 2],
        draft: &mut Draft,
        now: Timestamp,
    ) -> Result<()> {
        let (seq, prepared, decision) = (draft.seq(), &self.judging.prepared, &mut ruling.decision);
        let (hold, call) = (Hold::open(agent.tenant.hash_key.id_for(seq), asks, now), prepared.call());
        let approval = Approval {
            id: hold.id,
            status: ApprovalStatus::Pending,
            url: String::new(),
            agent: prepared.agent().id.clone(),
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

    fn record(
        &self,
        seq: u64,
        decision_id: Uuid,
        time: Timestamp,
        ruling: &mut Ruling,
        charges: Vec<Charge>,
    ) -> DecisionRecord {
        let Kept { parameters, facts, rewritten, attributes, withheld } = self.kept.clone();
        let (call, agent, decision) = (self.judging.prepared.call(), self.judging.prepared.agent(), &ruling.decision);
        DecisionRecord {
            kind: RecordKind::Decision,
            seq,
            time,
            decision_id,
            agent: agent.id.clone(),
            registration: assent_protocol::admin::Agent { attributes, ..(**agent).clone() },
            action: call.action.clone(),
            resource: call.resource.clone(),
            parameters,
            facts,
            rewritten: rewritten.filter(|_| decision.verdict == Verdict::Rewrite),
            withheld,
            session: call.session.clone(),
            goal: call.goal.clone(),
            tokens: call.tokens,
            annotations: call.annotations,
            verdict: decision.verdict,
            code: decision.code,
            reason: decision.reason.clone(),
            rule: decision.rule.clone(),
            policy_version: decision.policy_version,
            impact: decision.impact,
            required_context: decision.required_context.clone(),
            observed: decision.observed.clone(),
            approval: decision.approval.clone(),
            meters: std::mem::take(&mut ruling.readings),
            charges,
            outcome: None,
        }
    }
}

fn keep(part: &str, values: Masked, limits: &Limits, withheld: &mut Vec<String>) -> Object {
    let keep = |(name, value): (&String, &Json)| {
        let is_long = value.size() > limits.recorded_value_bytes;
        if is_long || values.is_secret(name) {
            withheld.push(format!("{part}.{name}"));
        }
        (name.clone(), if is_long { summary(value) } else { value.clone() })
    };
    values.iter().map(keep).collect()
}

/// Of a string's own text, and of any other value's canonical JSON.
fn summary(value: &Json) -> Json {
    let text = value.as_str().map_or_else(|| value.canonical().into(), std::borrow::Cow::from);
    Json::Object(Object::from([
        ("start".into(), cut(&text, KEPT_START).into()),
        ("length".into(), (text.len() as i64).into()),
        ("sha256".into(), Json::String(hex::encode(Sha256::digest(&*text)))),
    ]))
}
