use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_protocol::{
    Approval, ApprovalStatus, Call, Decision, Decisions, Identify, Identity, Issuer, Offer, Offers, Outcome, Prospect,
    Prospects, Verdict,
};
use assent_verdict::{Bindings, Failure};
use reqwest::Method;
use uuid::Uuid;

use crate::clearance::OwedOutcome;
use crate::reporter::Reporter;
use crate::{Api, Clearance, Error, Permit, Verifier};

/// The pauses before a request is sent again. Only requests that are safe to repeat are.
const RETRIES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];
const LONGEST_POLL: Duration = Duration::from_secs(30);

/// What an interceptor does with an agent's key. Cheap to clone.
#[derive(Clone)]
pub struct Client {
    api: Api,
    verifier: Arc<Verifier>,
    reporter: Arc<Reporter>,
}

/// The service's answer to one call.
struct Answer {
    decision: Decision,
    owed: Option<OwedOutcome>,
}

impl Client {
    /// `tenant` says whose keys verdicts have to be signed with.
    pub fn new(mut api: Api, tenant: &str) -> Result<Self, Error> {
        api.tenant = tenant.parse().ok();
        let verifier = Verifier::new(api.url(&["tenants", tenant, "jwks"])?.as_str())?.into();
        Ok(Self { verifier, reporter: Reporter::new(api.clone(), |_, _| {}), api })
    }

    /// The same client, which tells `on_loss` of each outcome of a [`Clearance`] that it gives up on.
    pub fn telling_of_lost_outcomes(self, on_loss: fn(Uuid, &Error)) -> Self {
        Self { reporter: Reporter::new(self.api.clone(), on_loss), ..self }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Resolves the call, waits up to `wait` for a person if it needs one, and verifies the verdict against the
    /// arguments that the permit then holds. The outcome is the caller's to [`Self::report`].
    pub async fn authorize(&self, call: Call, wait: Duration) -> Result<Permit, Error> {
        self.clear(call, wait).await.map(Clearance::into_permit)
    }

    /// As [`Self::authorize`], for a clearance, which sees to its own outcome. Make the call `local` unless its token
    /// is passed on, as only then can it be given back.
    pub async fn clear(&self, call: Call, wait: Duration) -> Result<Clearance, Error> {
        let deadline = Instant::now().checked_add(wait).ok_or_else(|| Error::Setup("the wait is too long".into()))?;
        loop {
            if let Some(mut cleared) = self.try_clearing(vec![call.clone()], deadline).await? {
                return cleared.pop().ok_or_else(lacks_a_decision);
            }
        }
    }

    /// One round of clearing calls that go through together. Unless all do, none is charged. `None` if a call was
    /// held and a person has answered by `deadline`: ask again, with facts that are fresh.
    pub async fn try_clearing(&self, calls: Vec<Call>, deadline: Instant) -> Result<Option<Vec<Clearance>>, Error> {
        // A verdict that cannot be given back is not asked for while it could not be verified.
        if let Some(call) = calls.iter().find(|call| !call.local)
            && let Err(error) = self.verifier.load_keys().await
        {
            // A fault of the service itself tells the caller more.
            self.evaluate(call).await?;
            return Err(error.into());
        }
        let client = self.clone();
        // In a task of its own, so that an answer which nobody waits for any more is still released.
        let asking = self.reporter.tasks.spawn(async move { client.ask(&calls).await.map(|answers| (calls, answers)) });
        let (calls, mut answers) = asking.await.map_err(|error| Error::Unreachable(error.to_string()))??;

        let refusals = answers.iter().map(|answer| &answer.decision).filter(|decision| !decision.verdict.permits());
        // A denial comes first, as no approval would help.
        if let Some(refusal) = refusals.min_by_key(|decision| decision.verdict == Verdict::Escalate) {
            let is_answered = self.is_answered(refusal, deadline).await?;
            return if is_answered { Ok(None) } else { Err(Error::Refused(refusal.clone().into())) };
        }
        match self.verify_all(calls, &answers).await {
            Ok(permits) => {
                let cleared = permits
                    .into_iter()
                    .zip(answers)
                    .map(|(permit, answer)| Some(Clearance { permit, owed: answer.owed? }));
                cleared.collect::<Option<_>>().map(Some).ok_or_else(lacks_a_decision)
            }
            Err(error) => {
                let owed = answers.iter_mut().filter_map(|answer| answer.owed.as_mut());
                // Whoever used a replayed verdict first may have run the tool.
                let outcome =
                    if error.code() == Failure::Replayed.code() { Outcome::MAY_HAVE_RUN } else { Outcome::NOT_RUN };
                if let Some(last) = owed.map(|owed| owed.settle(outcome)).collect::<Vec<_>>().pop() {
                    last.recorded().await.ok();
                }
                Err(error)
            }
        }
    }

    /// Waits up to `limit` for the outcomes that are still on their way. Call it before the process ends.
    pub async fn flush(&self, limit: Duration) {
        self.reporter.tasks.close();
        tokio::time::timeout(limit, self.reporter.tasks.wait()).await.ok();
    }

    async fn ask(&self, calls: &[Call]) -> Result<Vec<Answer>, Error> {
        let decisions = match calls {
            [call] => vec![self.resolve(call, None).await?],
            _ => self.resolve_all(calls).await?,
        };
        let answer = |decision| Answer { owed: OwedOutcome::of(&decision, &self.reporter), decision };
        Ok(decisions.into_iter().map(answer).collect())
    }

    async fn verify_all(&self, calls: Vec<Call>, answers: &[Answer]) -> Result<Vec<Permit>, Error> {
        if answers.len() != calls.len() {
            return Err(lacks_a_decision());
        }
        let mut permits = Vec::with_capacity(calls.len());
        for (call, answer) in calls.into_iter().zip(answers) {
            permits.push(self.permit(call, answer.decision.clone()).await?);
        }
        Ok(permits)
    }

    /// Waits for the person that a decision asks for, if it asks for one.
    async fn is_answered(&self, decision: &Decision, deadline: Instant) -> Result<bool, Error> {
        match (decision.verdict, &decision.approval) {
            (Verdict::Escalate, Some(link)) => self.settles_by(link.id, deadline).await,
            _ => Ok(false),
        }
    }

    async fn permit(&self, call: Call, decision: Decision) -> Result<Permit, Error> {
        let mut bindings = Bindings::from(call);
        bindings.parameters = decision.parameters.clone().unwrap_or(bindings.parameters);
        let verdict =
            self.verifier.verify_own(decision.signed_verdict.as_deref().unwrap_or_default(), &bindings).await?;
        let id = verdict
            .claims()
            .jti
            .parse()
            .map_err(|_| Failure::MalformedToken.because("the token's `jti` is not a decision's id"))?;
        Ok(Permit { decision, id, arguments: bindings.parameters })
    }

    /// Without a key of the caller's, a new one is made, so that a retry is never charged twice.
    pub async fn resolve(&self, call: &Call, idempotency_key: Option<&str>) -> Result<Decision, Error> {
        // From the system's generator. One in this process would give each forked child the same keys.
        let key = idempotency_key.map_or_else(|| Uuid::new_v4().simple().to_string(), str::to_owned);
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
        let mut attempts = 0;
        let sent = retrying(|| {
            attempts += 1;
            self.reporter.post(decision, outcome)
        });
        match sent.await {
            Err(error) if attempts > 1 && error.code() == "already_reported" => Ok(()),
            sent => sent,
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

fn lacks_a_decision() -> Error {
    Error::Unreachable("the answer lacks a call's decision".into())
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
