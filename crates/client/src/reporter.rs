//! Delivering outcomes in the background, through restarts of the service.

use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_protocol::Outcome;
use reqwest::Method;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::{Api, Error};

/// How long an outcome is tried for.
const LONGEST_OUTAGE: Duration = Duration::from_secs(15 * 60);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long a caller waits for an outcome to be recorded. Its delivery goes on after that.
const CALLERS_WAIT: Duration = Duration::from_secs(2);
/// Each takes a connection, and one FHIR transaction can have a thousand outcomes.
const AT_ONCE: usize = 32;
/// Past this many undelivered outcomes, a new one is tried only once.
const MOST_KEPT: usize = 100_000;

/// The outcomes of one client.
pub(crate) struct Reporter {
    api: Api,
    pub tasks: TaskTracker,
    connections: Semaphore,
    on_loss: fn(Uuid, &Error),
}

/// An outcome on its way to the service. Dropping this does not stop it.
pub struct Report(JoinHandle<Result<(), Error>>);

impl Reporter {
    pub fn new(api: Api, on_loss: fn(Uuid, &Error)) -> Arc<Self> {
        Arc::new(Self { api, tasks: TaskTracker::new(), connections: Semaphore::new(AT_ONCE), on_loss })
    }

    pub fn send(self: Arc<Self>, decision: Uuid, outcome: Outcome, runtime: &Handle) -> Report {
        let tasks = self.tasks.clone();
        let delivery =
            async move { self.deliver(decision, &outcome).await.inspect_err(|error| (self.on_loss)(decision, error)) };
        Report(tasks.spawn_on(delivery, runtime))
    }

    /// Sends the outcome once.
    pub async fn post(&self, decision: Uuid, outcome: &Outcome) -> Result<(), Error> {
        let _connection = self.connections.acquire().await;
        let request = self.api.request(Method::POST, &["decisions", &decision.to_string(), "outcome"]);
        request.json(outcome).read::<Outcome>().await.map(drop)
    }

    async fn deliver(&self, decision: Uuid, outcome: &Outcome) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            match self.post(decision, outcome).await {
                // An earlier try arrived, and its answer was lost.
                Err(error) if error.code() == "already_reported" => return Ok(()),
                Err(error)
                    if error.is_transient() && started.elapsed() < LONGEST_OUTAGE && self.tasks.len() < MOST_KEPT =>
                {
                    tokio::time::sleep((started.elapsed() / 4).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
                }
                result => return result,
            }
        }
    }
}

impl Report {
    /// Waits a moment for the outcome to be recorded, so that a next call finds what was given back.
    pub async fn recorded(self) -> Result<(), Error> {
        match tokio::time::timeout(CALLERS_WAIT, self.0).await {
            Ok(Ok(result)) => result,
            _ => {
                Err(Error::Unreachable("the service has not answered yet, and the outcome is being sent again".into()))
            }
        }
    }
}
