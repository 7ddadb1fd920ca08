//! The judging path, whatever the protocol.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_client::{Api, Client, Error, Permit};
use assent_protocol::{Call, Code, Object, Offer, Outcome, Prospect};
use tokio_util::task::TaskTracker;

use crate::config::Config;
use crate::{Refusal, note};

/// How long a gateway that stops waits for its last outcomes to be recorded.
const LAST_REPORTS: Duration = Duration::from_millis(300);

pub struct Gate {
    client: Arc<Client>,
    approval_wait: Duration,
    reports: TaskTracker,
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
        Ok(Self { client, approval_wait: config.approval_wait, reports: TaskTracker::new() })
    }

    /// Dropping the future while it waits for a person leaves their approval unused.
    pub async fn clear(&self, call: Call) -> Result<Clearance, Refusal> {
        Ok(Clearance { permit: self.client.authorize(call, self.approval_wait).await?, since: Instant::now() })
    }

    /// Until when a call that comes now is held for a person.
    pub fn deadline(&self) -> Instant {
        Instant::now().checked_add(self.approval_wait).unwrap_or_else(Instant::now)
    }

    /// As [`Self::clear`], for a call with facts. `None` after a hold, in which they may have changed.
    pub async fn attempt(&self, call: Call, deadline: Instant) -> Result<Option<Clearance>, Refusal> {
        Ok(self.client.attempt(call, deadline).await?.map(|permit| Clearance { permit, since: Instant::now() }))
    }

    /// Whether a call that its tool interrupted may go on. It has been charged, so budgets have no say in that.
    pub async fn still_holds(&self, clearance: &Clearance, call: &Call) -> Result<bool, Refusal> {
        let now = self.client.evaluate(call).await?;
        let is_barred = matches!(now.code, Code::Paused | Code::OutOfScope | Code::RoleRequired | Code::GoalMismatch);
        let then = clearance.permit.decision();
        Ok(!is_barred && (now.policy_version, now.observed.is_some()) == (then.policy_version, then.observed.is_some()))
    }

    /// `bytes` is the size of the result. A failure is waited for, so that a retry finds its charge given back.
    pub async fn report(&self, Clearance { permit, since }: Clearance, ok: bool, bytes: usize) {
        let ms = since.elapsed().as_micros() as f64 / 1000.0;
        let (client, outcome) =
            (self.client.clone(), Outcome { ok, ms: Some(ms), tokens: Some(bytes.div_ceil(4) as u64) });
        let report = self.reports.spawn(async move {
            if let Err(error) = client.report(permit.decision_id(), &outcome).await {
                note(format_args!("the outcome of decision {} was not recorded: {error}", permit.decision_id()));
            }
        });
        if !ok {
            tokio::time::timeout(Duration::from_secs(1), report).await.ok();
        }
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
    /// What the verdict is bound to. A rewrite rule may have changed them.
    pub fn parameters(&self) -> &Object {
        self.permit.arguments()
    }
}
