use std::sync::Arc;

use assent_policy::Prepared;
use assent_protocol::{Call, Decision, Verdict};
use assent_verdict::{Bound, Claims, Secrets};

use super::repeat::Issued;
use super::resolve::{Decided, Resolve};
use super::{Job, Share, Staged, Work, size, together};
use crate::{Agent, Error, Result, Store};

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
        match staged {
            Staged::Decided(decided) => {
                Ok(Committed { agent, prepared, decision: decided.decision, issued: decided.issued, size })
            }
            Staged::Repeated(issued) => {
                let (prepared, decision) = Box::pin(self.repeat(&agent, prepared.call().clone(), &issued)).await?;
                Ok(Committed { agent, prepared, decision, issued, size })
            }
            Staged::Together(_) | Staged::Reported => Err(Error::corrupt("a job")),
        }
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
        // Such a rewrite was not charged, so it must open nothing.
        if decision.verdict == Verdict::Rewrite && prepared.call().takes_no_rewrite {
            return Ok(decision);
        }
        // Observe mode lets the arguments through untouched. Otherwise the verdict is about those that were judged.
        let arguments = if decision.observed.is_some() { prepared.parameters() } else { prepared.arguments() };
        let (call, facts) = (prepared.call(), prepared.facts());
        let secrets = Secrets {
            resource: prepared.has_secret_resource(),
            parameter: &|name| arguments.is_secret(name),
            fact: &|name| facts.is_secret(name),
        };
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
        let claims = claims.about(bound);
        let token = if call.local { agent.signer.sign_local(claims) } else { agent.signer.sign(claims) };
        decision.signed_verdict = Some(token?);
        Ok(decision)
    }
}
