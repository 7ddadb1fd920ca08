//! The judging path, whatever the protocol.

use std::time::{Duration, Instant};

use assent_client::{Api, Clearance, Client, Error};
use assent_protocol::{Call, Code, ImpactSource, Issuer, Json, Offer, Prospect, Verb};

use crate::config::{Config, Fact, Scope};
use crate::facts::Facts;
use crate::recent::Recent;
use crate::{Refusal, note};

/// How long a gateway that stops waits for its last outcomes to be recorded.
const LAST_REPORTS: Duration = Duration::from_secs(5);
/// How long the service's word that a tool only reads is kept.
const READ_LIFETIME: Duration = Duration::from_secs(60);

pub struct Gate {
    client: Client,
    approval_wait: Duration,
    facts: Facts,
    known_reads: Recent<()>,
}

impl Gate {
    pub fn new(mut api: Api, tenant: &str, config: &Config) -> Result<Self, Error> {
        api.timeout = config.service_timeout;
        let client = Client::new(api, tenant)?.telling_of_lost_outcomes(|id, error| {
            note(format_args!("the outcome of decision {id} was not recorded: {error}"))
        });
        Ok(Self {
            client,
            approval_wait: config.approval_wait,
            facts: Facts::default(),
            known_reads: Recent::default(),
        })
    }

    /// One clearance for each call, or none is charged.
    pub async fn clear_all(&self, calls: &[Call]) -> Result<Vec<Clearance>, Refusal> {
        let deadline = self.deadline();
        loop {
            if let Some(clearances) = self.client.try_clearing(calls.to_vec(), deadline).await? {
                return Ok(clearances);
            }
        }
    }

    /// Gives the call its facts, and has it judged. See [`Facts::gather`] for the other arguments. Dropping the future
    /// reports that the call did not run.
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
            let attempt = self.client.try_clearing(vec![call.clone()], deadline).await;
            let cleared = attempt.map_err(|error| Refusal::from(error).after(&gathered.reasons))?;
            if let Some(clearance) = cleared.and_then(|mut all| all.pop()) {
                return Ok(clearance);
            }
        }
    }

    /// Until when a call that comes now is held for a person.
    fn deadline(&self) -> Instant {
        Instant::now().checked_add(self.approval_wait).unwrap_or_else(Instant::now)
    }

    /// Whether a tool is known to only read, as that of a lookup has to be: lookups run before any verdict. The policy
    /// says so, or the tool's name does. If neither says anything, the tool's own annotation counts. The operator is
    /// told how to let in a tool that is not.
    pub(crate) async fn only_reads(&self, tool: &Offer) -> Result<bool, Refusal> {
        let key = format!("{:?}", (&tool.action, tool.annotations));
        if self.known_reads.get(&key).is_some() {
            return Ok(true);
        }
        let says_so_itself = tool.annotations.read_only == Some(true);
        let impact = self.client.prospects(vec![tool.clone()]).await?.pop().map(|prospect| prospect.impact);
        let reads = impact
            .is_some_and(|impact| impact.verb == Verb::Read || impact.source == ImpactSource::Floor && says_so_itself);
        if reads {
            self.known_reads.keep(&key, (), READ_LIFETIME);
        } else {
            note(format_args!(
                "a lookup was not made, as `{}` is not known to only read. If it does, give that action the mapping \
                 `risk: {{verb: read}}` in the policy",
                tool.action
            ));
        }
        Ok(reads)
    }

    /// Whether a call that its tool interrupted may go on. It has been charged, so budgets have no say in that.
    pub async fn still_holds(&self, clearance: &Clearance, call: &Call) -> Result<bool, Refusal> {
        let now = self.client.evaluate(call).await?;
        let is_barred = matches!(
            now.code,
            Code::Paused | Code::OutOfScope | Code::RoleRequired | Code::GoalMismatch | Code::New(_)
        );
        let then = clearance.decision();
        Ok(!is_barred && (now.policy_version, now.observed.is_some()) == (then.policy_version, then.observed.is_some()))
    }

    /// Whose token it is, and how long it lasts.
    pub async fn identify(&self, issuer: &str, token: &str) -> Result<(String, Duration), Refusal> {
        let identity = self.client.identify(issuer, token).await?;
        Ok((identity.sub, identity.expires_at.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()))
    }

    pub async fn issuer(&self, name: &str) -> Result<Issuer, Refusal> {
        Ok(self.client.issuer(name).await?)
    }

    pub async fn prospects(&self, offers: Vec<Offer>) -> Result<Vec<Prospect>, Error> {
        self.client.prospects(offers).await
    }

    pub async fn finish(&self) {
        self.client.flush(LAST_REPORTS).await;
    }
}
