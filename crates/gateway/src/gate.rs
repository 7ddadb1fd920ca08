//! The judging path, whatever the protocol.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_client::{Api, Bindings, Client, Error, Permit};
use assent_protocol::{ApprovalStatus, Call, Code, Decision, Object, Offer, Outcome, Prospect, Verdict};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::config::Config;
use crate::{Refusal, note};

/// How long a gateway that stops waits for its last outcomes to be recorded.
const LAST_REPORTS: Duration = Duration::from_millis(300);
const LONGEST_POLL: Duration = Duration::from_secs(30);

pub struct Gate {
    client: Arc<Client>,
    approval_wait: Duration,
    reports: TaskTracker,
}

/// A call whose verdict verified. Only the gate makes one, and its outcome uses it up.
pub struct Clearance {
    decision: Decision,
    id: Uuid,
    parameters: Object,
    since: Instant,
}

impl Gate {
    pub fn new(mut api: Api, tenant: &str, config: &Config) -> Result<Self, Error> {
        api.timeout = config.service_timeout;
        let client = Client::new(api, tenant)?.into();
        Ok(Self { client, approval_wait: config.approval_wait, reports: TaskTracker::new() })
    }

    /// Dropping the future while it waits for a person leaves their approval unused.
    pub async fn clear(&self, call: Call) -> Result<Clearance, Refusal> {
        Ok(Clearance::of(self.client.authorize(call, self.approval_wait).await?))
    }

    /// One clearance for each call, or none is charged.
    pub async fn clear_all(&self, calls: &[Call]) -> Result<Vec<Clearance>, Refusal> {
        if let [call] = calls {
            return Ok(vec![self.clear(call.clone()).await?]);
        }
        let start = Instant::now();
        loop {
            let decisions = self.client.resolve_all(calls).await?;
            let refused = decisions.iter().filter(|decision| !decision.verdict.permits());
            // A denial comes first, as no approval would help.
            let Some(refused) = refused.min_by_key(|decision| decision.verdict == Verdict::Escalate) else {
                let (mut decisions, mut clearances) = (decisions.into_iter(), Vec::new());
                for call in calls {
                    clearances.push(self.verify(call, decisions.next()).await?);
                }
                return Ok(clearances);
            };
            let answered =
                tokio::time::timeout(self.approval_wait.saturating_sub(start.elapsed()), self.answered(refused));
            if answered.await != Ok(true) {
                return Err(Error::Refused(refused.clone().into()).into());
            }
        }
    }

    /// Waits for the person that a decision asks for, if it asks for one.
    async fn answered(&self, decision: &Decision) -> bool {
        let (Verdict::Escalate, Some(link)) = (decision.verdict, &decision.approval) else { return false };
        loop {
            match self.client.approval(link.id, LONGEST_POLL).await.map(|approval| approval.status) {
                Ok(ApprovalStatus::Pending) => {}
                status => return status.is_ok_and(|status| status != ApprovalStatus::Expired),
            }
        }
    }

    async fn verify(&self, call: &Call, decision: Option<Decision>) -> Result<Clearance, Error> {
        let lacking = || Error::Unreachable("the answer lacks a call's decision".into());
        let (decision, mut bindings) = (decision.ok_or_else(lacking)?, Bindings::from(call.clone()));
        bindings.parameters = decision.parameters.clone().unwrap_or(bindings.parameters);
        let token = decision.signed_verdict.as_deref().unwrap_or_default();
        let id = self.client.verifier().verify(token, &bindings).await?.claims().jti.parse().map_err(|_| lacking())?;
        Ok(Clearance { decision, id, parameters: bindings.parameters, since: Instant::now() })
    }

    /// Until when a call that comes now is held for a person.
    pub fn deadline(&self) -> Instant {
        Instant::now().checked_add(self.approval_wait).unwrap_or_else(Instant::now)
    }

    /// As [`Self::clear`], for a call with facts. `None` after a hold, in which they may have changed.
    pub async fn attempt(&self, call: Call, deadline: Instant) -> Result<Option<Clearance>, Refusal> {
        Ok(self.client.attempt(call, deadline).await?.map(Clearance::of))
    }

    /// Whether a call that its tool interrupted may go on. It has been charged, so budgets have no say in that.
    pub async fn still_holds(&self, clearance: &Clearance, call: &Call) -> Result<bool, Refusal> {
        let now = self.client.evaluate(call).await?;
        let is_barred = matches!(now.code, Code::Paused | Code::OutOfScope | Code::RoleRequired | Code::GoalMismatch);
        let then = &clearance.decision;
        Ok(!is_barred && (now.policy_version, now.observed.is_some()) == (then.policy_version, then.observed.is_some()))
    }

    /// `bytes` is the size of the result. A failure is waited for, so that a retry finds its charge given back.
    pub async fn report(&self, clearance: Clearance, ok: bool, bytes: usize) {
        let report = self.record(clearance, ok, bytes);
        if !ok {
            tokio::time::timeout(Duration::from_secs(1), report).await.ok();
        }
    }

    /// Reports in the background.
    pub fn record(&self, Clearance { id, since, .. }: Clearance, ok: bool, bytes: usize) -> JoinHandle<()> {
        let ms = since.elapsed().as_micros() as f64 / 1000.0;
        let (client, outcome) =
            (self.client.clone(), Outcome { ok, ms: Some(ms), tokens: Some(bytes.div_ceil(4) as u64) });
        self.reports.spawn(async move {
            if let Err(error) = client.report(id, &outcome).await {
                note(format_args!("the outcome of decision {id} was not recorded: {error}"));
            }
        })
    }

    /// Whose token it is, and how long it lasts.
    pub async fn identify(&self, issuer: &str, token: &str) -> Result<(String, Duration), Refusal> {
        let identity = self.client.identify(issuer, token).await?;
        Ok((identity.sub, identity.expires_at.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()))
    }

    pub async fn issuer_url(&self, name: &str) -> Result<String, Refusal> {
        Ok(self.client.issuer(name).await?.url)
    }

    pub async fn prospects(&self, offers: Vec<Offer>) -> Result<Vec<Prospect>, Error> {
        self.client.prospects(offers).await
    }

    pub async fn finish(&self) {
        self.reports.close();
        tokio::time::timeout(LAST_REPORTS, self.reports.wait()).await.ok();
    }
}

impl Clearance {
    fn of(permit: Permit) -> Self {
        let (decision, parameters) = (permit.decision().clone(), permit.arguments().clone());
        Self { decision, id: permit.decision_id(), parameters, since: Instant::now() }
    }

    pub fn token(&self) -> &str {
        self.decision.signed_verdict.as_deref().unwrap_or_default()
    }

    /// What the verdict is bound to. A rewrite rule may have changed them.
    pub fn parameters(&self) -> &Object {
        &self.parameters
    }
}
