use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use assent_protocol::{
    Approval, ApprovalStatus, Call, Decision, Decisions, Identify, Identity, Issuer, Object, Offer, Offers, Outcome,
    Prospect, Prospects, Verdict,
};
use assent_verdict::{Bindings, Failure};
use reqwest::Method;
use uuid::Uuid;

use crate::{Api, Error, Verifier};

/// The pauses before a request is sent again. Only requests that are safe to repeat are.
const RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];
const LONGEST_POLL: Duration = Duration::from_secs(30);

/// What an interceptor does with an agent's key.
pub struct Client {
    api: Api,
    verifier: Verifier,
}

/// Leave to run one call, once. Only a verdict that verified makes one.
pub struct Permit {
    decision: Decision,
    id: Uuid,
    arguments: Object,
}

impl Client {
    /// `tenant` says whose keys verdicts have to be signed with.
    pub fn new(mut api: Api, tenant: &str) -> Result<Self, Error> {
        api.tenant = tenant.parse().ok();
        Ok(Self { verifier: Verifier::new(api.url(&["tenants", tenant, "jwks"])?.as_str())?, api })
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Resolves the call, waits up to `wait` for a person if it needs one, and verifies the verdict against the
    /// arguments that the permit then holds.
    pub async fn authorize(&self, call: Call, wait: Duration) -> Result<Permit, Error> {
        let deadline = Instant::now().checked_add(wait).ok_or_else(|| Error::Setup("the wait is too long".into()))?;
        loop {
            if let Some(permit) = self.attempt(call.clone(), deadline).await? {
                return Ok(permit);
            }
        }
    }

    /// One round of [`Self::authorize`]. `None` if the call was held and a person has answered by `deadline`: ask
    /// again, with facts that are fresh.
    pub async fn attempt(&self, call: Call, deadline: Instant) -> Result<Option<Permit>, Error> {
        let decision = self.resolve(&call, None).await?;
        if self.is_answered(&decision, deadline).await? {
            return Ok(None);
        }
        self.permit(call, decision).await.map(Some)
    }

    /// One round, as in [`Self::attempt`], for calls that go through together. Unless all do, none is charged.
    pub async fn attempt_all(&self, calls: &[Call], deadline: Instant) -> Result<Option<Vec<Permit>>, Error> {
        let decisions = self.resolve_all(calls).await?;
        let refused = decisions.iter().filter(|decision| !decision.verdict.permits());
        // A denial comes first, as no approval would help.
        if let Some(refused) = refused.min_by_key(|decision| decision.verdict == Verdict::Escalate) {
            let is_answered = self.is_answered(refused, deadline).await?;
            return if is_answered { Ok(None) } else { Err(Error::Refused(refused.clone().into())) };
        }
        let (mut decisions, mut permits) = (decisions.into_iter(), Vec::new());
        for call in calls {
            let lacking = || Error::Unreachable("the answer lacks a call's decision".into());
            permits.push(self.permit(call.clone(), decisions.next().ok_or_else(lacking)?).await?);
        }
        Ok(Some(permits))
    }

    /// Waits for the person that a decision asks for, if it asks for one.
    async fn is_answered(&self, decision: &Decision, deadline: Instant) -> Result<bool, Error> {
        match (decision.verdict, &decision.approval) {
            (Verdict::Escalate, Some(link)) => self.settles_by(link.id, deadline).await,
            _ => Ok(false),
        }
    }

    async fn permit(&self, call: Call, decision: Decision) -> Result<Permit, Error> {
        if !decision.verdict.permits() {
            return Err(Error::Refused(decision.into()));
        }
        let mut bindings = Bindings::from(call);
        bindings.parameters = decision.parameters.clone().unwrap_or(bindings.parameters);
        let verdict = self.verifier.verify(decision.signed_verdict.as_deref().unwrap_or_default(), &bindings).await?;
        let id = verdict
            .claims()
            .jti
            .parse()
            .map_err(|_| Failure::MalformedToken.because("the token's `jti` is not a decision's id"))?;
        Ok(Permit { decision, id, arguments: bindings.parameters })
    }

    /// Without a key of the caller's, a new one is made, so that a retry is never charged twice.
    pub async fn resolve(&self, call: &Call, idempotency_key: Option<&str>) -> Result<Decision, Error> {
        let key = idempotency_key.map_or_else(|| format!("{:032x}", rand::random::<u128>()), str::to_owned);
        retrying(|| {
            self.api
                .request(Method::POST, &["resolve"])
                .json(call)
                .with(|request| request.header("idempotency-key", &key))
                .read()
        })
        .await
    }

    pub async fn evaluate(&self, call: &Call) -> Result<Decision, Error> {
        self.api.request(Method::POST, &["evaluate"]).json(call).read().await
    }

    /// Every call's decision, in order, if all go through. Otherwise nothing is charged, and these are the refusals.
    pub async fn resolve_all(&self, calls: &[Call]) -> Result<Vec<Decision>, Error> {
        let request = self.api.request(Method::POST, &["resolve", "all"]).json(&BTreeMap::from([("calls", calls)]));
        Ok(request.read::<Decisions>().await?.decisions)
    }

    /// One of the policy's identity providers.
    pub async fn issuer(&self, name: &str) -> Result<Issuer, Error> {
        retrying(|| self.api.request(Method::GET, &["issuers", name]).read()).await
    }

    /// Whose token it is, if that provider issued it. Nothing is decided or recorded.
    pub async fn identify(&self, issuer: &str, user_token: &str) -> Result<Identity, Error> {
        let asked = Identify { issuer: issuer.into(), user_token: user_token.into() };
        retrying(|| self.api.request(Method::POST, &["identify"]).json(&asked).read()).await
    }

    /// What this agent can expect of each action, in the order of `offers`.
    pub async fn prospects(&self, offers: Vec<Offer>) -> Result<Vec<Prospect>, Error> {
        let request = self.api.request(Method::POST, &["prospects"]).json(&Offers { actions: offers });
        Ok(request.read::<Prospects>().await?.actions)
    }

    /// A decision takes one outcome, so sending it again does no harm.
    pub async fn report(&self, decision: Uuid, outcome: &Outcome) -> Result<(), Error> {
        let (id, mut attempts) = (decision.to_string(), 0);
        let sent = retrying(|| {
            attempts += 1;
            self.api.request(Method::POST, &["decisions", &id, "outcome"]).json(outcome).read::<Outcome>()
        });
        match sent.await {
            Err(error) if attempts > 1 && error.code() == "already_reported" => Ok(()),
            sent => sent.map(drop),
        }
    }

    /// Answers when it is no longer pending, or after `wait`, which is rounded up to whole seconds.
    pub async fn approval(&self, id: Uuid, wait: Duration) -> Result<Approval, Error> {
        let (id, seconds) = (id.to_string(), wait.as_secs_f64().ceil() as u64);
        let timeout = self.api.timeout.saturating_add(Duration::from_secs(seconds));
        retrying(|| {
            self.api
                .request(Method::GET, &["approvals", &id])
                .query(&[("wait", seconds)])
                .with(|request| request.timeout(timeout))
                .read()
        })
        .await
    }

    async fn settles_by(&self, id: Uuid, deadline: Instant) -> Result<bool, Error> {
        while let Some(left) = deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            match tokio::time::timeout(left, self.approval(id, left.min(LONGEST_POLL))).await {
                Ok(Ok(Approval { status: ApprovalStatus::Pending, .. })) | Err(_) => {}
                Ok(Ok(approval)) => return Ok(approval.status != ApprovalStatus::Expired),
                // A replica may restart while a person makes up their mind.
                Ok(Err(error)) if error.is_transient() => {}
                Ok(Err(error)) => return Err(error),
            }
        }
        Ok(false)
    }
}

impl Permit {
    pub fn decision_id(&self) -> Uuid {
        self.id
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }

    /// What the tool has to be run with. A rewrite rule may have changed them.
    pub fn arguments(&self) -> &Object {
        &self.arguments
    }
}

async fn retrying<T, F: Future<Output = Result<T, Error>>>(mut send: impl FnMut() -> F) -> Result<T, Error> {
    for pause in RETRIES {
        match send().await {
            Err(error) if error.is_transient() => tokio::time::sleep(pause).await,
            answer => return answer,
        }
    }
    send().await
}
