use std::sync::Arc;

use assent_policy::Prepared;
use assent_protocol::{Call, Decision};
use assent_verdict::{Bound, Claims, Secrets};

use super::resolve::{Decided, Issued, Resolve};
use super::{Job, Share, Staged, Work, size, together};
use crate::{Agent, Error, Refusal, Result, Store};

/// A decision that is on record. Only the ledger makes one, and nothing else can sign a verdict.
pub struct Committed {
    agent: Arc<Agent>,
    prepared: Prepared,
    decision: Decision,
    issued: Issued,
    size: usize,
}

impl Store {
    /// Decides, charges and records. `agent` may be out of date: the ledger finds out, and judges the call again.
    pub async fn resolve(
        &self,
        agent: Arc<Agent>,
        call: Call,
        idempotency_key: Option<String>,
        share: Share,
    ) -> Result<Committed> {
        self.throttle.admit(&agent)?;
        let (size, limits, now, judged_for) = (size(&call), self.limits, self.now(), agent.clone());
        let prepare =
            move || Work::Resolve(Resolve::new(&judged_for, call.into(), idempotency_key, &limits, now).into());
        let work = agent.tenant.turns.take_for(size, prepare).await?;
        let (Job { agent, work: Work::Resolve(resolve), .. }, staged) =
            self.commit(Job { agent, work, size }, share).await?
        else {
            return Err(Error::corrupt("a job"));
        };
        let prepared = resolve.judging.prepared;
        let Decided { decision, issued } = match staged {
            Staged::Decided(decided) => *decided,
            Staged::Repeated(issued) => {
                let mut decision = Box::pin(self.repeated(&agent, issued.seq)).await?;
                // The policy and the call are those of the record, so these are its arguments, with their secrets.
                decision.parameters = decision.parameters.map(|_| prepared.arguments().values.clone());
                Decided { decision, issued }
            }
            Staged::Together(_) | Staged::Reported => return Err(Error::corrupt("a job")),
        };
        Ok(Committed { agent, prepared, decision, issued, size })
    }

    async fn repeated(&self, agent: &Agent, seq: u64) -> Result<Decision> {
        let outdated = |why| {
            Refusal::Conflict.because("decision_outdated", format!("{why} Ask again with a new Idempotency-Key."))
        };
        let record = self.decision_at(agent.tenant.id, seq as i64).await?;
        let mut record = record.ok_or_else(|| outdated("That decision has been pruned."))?;
        if !record.charges.is_empty() {
            self.add_outcomes(agent.tenant.id, std::slice::from_mut(&mut record)).await?;
        }
        let mut meters = record.charges.iter().filter_map(|charge| agent.policy.meter(&charge.meter));
        if record.outcome.is_some_and(|outcome| meters.any(|meter| meter.is_released_by(&outcome))) {
            return Err(outdated("That call failed, and its charge has been given back."));
        }
        Ok(record.answer())
    }

    /// All the calls' decisions if all go through. Otherwise nothing is charged, and these are the refusals.
    pub async fn resolve_all(&self, agent: Arc<Agent>, calls: Vec<Call>, share: Share) -> Result<Vec<Committed>> {
        self.throttle.admit(&agent)?;
        let (limits, now) = (together::shared(self.limits, calls.len()), self.now());
        let (mut prepared, sizes) = (Vec::with_capacity(calls.len()), Vec::from_iter(calls.iter().map(size)));
        for (call, size) in calls.into_iter().zip(&sizes) {
            let judged_for = agent.clone();
            let prepare = move || Resolve::new(&judged_for, call.into(), None, &limits, now);
            prepared.push(agent.tenant.turns.take_for(*size, prepare).await?);
        }
        let (Job { agent, work: Work::Together(calls), .. }, Staged::Together(decided)) =
            self.commit(Job { agent, work: Work::Together(prepared), size: sizes.iter().sum() }, share).await?
        else {
            return Err(Error::corrupt("a job"));
        };
        let mut calls = calls.into_iter().zip(sizes).enumerate();
        let committed = |(place, Decided { decision, issued })| {
            let (_, (call, size)) = calls.find(|(own, _)| *own == place).ok_or_else(|| Error::corrupt("a job"))?;
            Ok(Committed { agent: agent.clone(), prepared: call.judging.prepared, decision, issued, size })
        };
        decided.into_iter().map(committed).collect()
    }
}

impl Committed {
    /// The answer, with its token. `issuer` is the tenant's URL.
    pub async fn sign(self, issuer: String) -> Result<Decision> {
        self.agent.tenant.turns.clone().take_for(self.size, move || self.signed(issuer)).await?
    }

    fn signed(self, issuer: String) -> Result<Decision> {
        let Self { agent, prepared, mut decision, issued, .. } = self;
        // Observe mode lets the arguments through untouched. Otherwise the verdict is about those that were judged.
        let arguments = if decision.observed.is_some() { prepared.parameters() } else { prepared.arguments() };
        let (call, facts) = (prepared.call(), prepared.facts());
        let secrets = Secrets { parameter: &|name| arguments.is_secret(name), fact: &|name| facts.is_secret(name) };
        let bound = Bound::new(
            call.action.clone(),
            call.resource.clone(),
            arguments.values,
            facts.values,
            &secrets,
            rand::random(),
        );
        let claims = Claims {
            iss: issuer,
            sub: agent.setting.agent.id.clone(),
            on_behalf_of: prepared.on_behalf_of(),
            jti: decision.decision_id.unwrap_or_default().to_string(),
            iat: issued.iat,
            exp: issued.exp,
            verdict: decision.verdict,
            policy_version: decision.policy_version,
            authorization: None,
            request: None,
            observed: decision.observed.clone(),
        };
        decision.signed_verdict = Some(agent.signer.sign(claims.about(bound))?);
        Ok(decision)
    }
}
