//! The judging path, whatever the protocol.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_client::{Api, Client, Error, Permit};
use assent_protocol::{Call, Code, Json, Object, Offer, Outcome, Prospect};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::config::{Config, Fact, Scope};
use crate::facts::Facts;
use crate::{Refusal, note};

/// How long a gateway that stops waits for its last outcomes to be recorded.
const LAST_REPORTS: Duration = Duration::from_millis(300);
/// Each takes a connection, and one FHIR transaction can have a thousand outcomes.
const REPORTS_AT_ONCE: usize = 32;

pub struct Gate {
    client: Arc<Client>,
    approval_wait: Duration,
    facts: Facts,
    reports: TaskTracker,
    reporting: Arc<Semaphore>,
}

/// A call whose verdict verified. Only the gate makes one, and its outcome uses it up.
pub struct Clearance {
    permit: Permit,
    since: Instant,
}

impl Gate {
    pub fn new(mut api: Api, tenant: &str, config: &Config) -> Result<Self, Error> {
        api.timeout = config.service_timeout;
        let client = Client::new(api, tenant)?.into();
        let (reports, reporting) = (TaskTracker::new(), Semaphore::new(REPORTS_AT_ONCE).into());
        Ok(Self { client, approval_wait: config.approval_wait, facts: Facts::default(), reports, reporting })
    }

    /// One clearance for each call, or none is charged.
    pub async fn clear_all(&self, calls: &[Call]) -> Result<Vec<Clearance>, Refusal> {
        if let [call] = calls {
            return Ok(vec![Clearance::of(self.client.authorize(call.clone(), self.approval_wait).await?)]);
        }
        let deadline = self.deadline();
        loop {
            if let Some(permits) = self.client.attempt_all(calls, deadline).await? {
                return Ok(permits.into_iter().map(Clearance::of).collect());
            }
        }
    }

    /// Gives the call its facts, and has it judged. See [`Facts::gather`] for the other arguments. Dropping the future
    /// while it waits for a person leaves their approval unused.
    pub(crate) async fn clear<'a, E: From<Refusal>, F: Future<Output = Result<Option<Json>, E>>>(
        &self,
        call: &mut Call,
        wanted: &[&'a (String, Fact)],
        scope: Scope<'_>,
        asker: &str,
        ask: impl Fn(&'a str, Json) -> F,
    ) -> Result<Clearance, E> {
        let deadline = self.deadline();
        // Facts may change while a call is held, so each round looks them up anew.
        loop {
            let gathered = self.facts.gather(wanted, scope, asker, &ask).await?;
            call.facts = gathered.facts;
            let attempt = self.client.attempt(call.clone(), deadline).await;
            if let Some(permit) = attempt.map_err(|error| Refusal::from(error).after(&gathered.reasons))? {
                return Ok(Clearance::of(permit));
            }
        }
    }

    /// Until when a call that comes now is held for a person.
    fn deadline(&self) -> Instant {
        Instant::now().checked_add(self.approval_wait).unwrap_or_else(Instant::now)
    }

    /// Whether a call that its tool interrupted may go on. It has been charged, so budgets have no say in that.
    pub async fn still_holds(&self, clearance: &Clearance, call: &Call) -> Result<bool, Refusal> {
        let now = self.client.evaluate(call).await?;
        let is_barred = matches!(now.code, Code::Paused | Code::OutOfScope | Code::RoleRequired | Code::GoalMismatch);
        let then = clearance.permit.decision();
        Ok(!is_barred && (now.policy_version, now.observed.is_some()) == (then.policy_version, then.observed.is_some()))
    }

    /// `bytes` is the size of the result. A failure is waited for, so that a retry finds its charge given back.
    pub async fn report(&self, clearance: Clearance, outcome: Outcome, bytes: usize) {
        let report = self.record(clearance, outcome, bytes);
        if !outcome.ok {
            tokio::time::timeout(Duration::from_secs(1), report).await.ok();
        }
    }

    /// For a call that certainly did not run.
    pub async fn release(&self, clearance: Clearance) {
        self.report(clearance, Outcome::FAILED, 0).await;
    }

    /// Reports in the background.
    pub fn record(&self, Clearance { permit, since }: Clearance, outcome: Outcome, bytes: usize) -> JoinHandle<()> {
        let id = permit.decision_id();
        let ms = since.elapsed().as_micros() as f64 / 1000.0;
        let outcome = Outcome { ms: Some(ms), tokens: Some(bytes.div_ceil(4) as u64), ..outcome };
        let (client, reporting) = (self.client.clone(), self.reporting.clone());
        self.reports.spawn(async move {
            let _turn = reporting.acquire().await;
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
        Self { permit, since: Instant::now() }
    }

    pub fn token(&self) -> &str {
        self.permit.decision().signed_verdict.as_deref().unwrap_or_default()
    }

    /// What the verdict is bound to. A rewrite rule may have changed them.
    pub fn parameters(&self) -> &Object {
        self.permit.arguments()
    }
}
