//! Group commit. Calls that arrive while a commit is in flight share the next one, across tenants too.
//!
//! A batch is judged against what this replica remembers, and written only if each tenant's head is still the one that
//! it remembers. Tenants that miss are retried in the [`lanes`], with their heads locked.

mod batch;
mod committer;
mod holding;
mod judging;
mod kept;
mod lanes;
mod outcome;
mod repeat;
mod resolve;
mod shadow;
mod together;
mod verdict;

use std::sync::Arc;
use std::time::Instant;

use assent_protocol::{Call, object_size};
use tokio::sync::{mpsc, oneshot};

pub use verdict::Committed;

use crate::cells::CellKey;
use crate::draft::Draft;
use crate::head::Head;
use crate::{Agent, Error, Result, Store};
use batch::Book;
use committer::Committer;

/// Of a record with no arguments.
const RECORD_BYTES: usize = 1024;

/// What a call holds of the replica. Its job keeps that, since it can outlast a caller that hangs up.
pub type Share = Arc<dyn Send + Sync>;

pub struct Queue(mpsc::UnboundedSender<Message>);

enum Message {
    Job(Pending),
    /// A lane is done with a tenant.
    Free(Book),
}

/// Work that waits for its commit.
struct Pending {
    job: Job,
    since: Instant,
    _share: Share,
    /// The job comes back, since the agent that it was judged for may be newer than the one that was handed in.
    reply: oneshot::Sender<Result<(Job, Staged)>>,
}

struct Job {
    agent: Arc<Agent>,
    work: Work,
    /// About how many bytes it adds to a commit.
    size: usize,
}

enum Work {
    Resolve(Box<resolve::Resolve>),
    Together(Vec<resolve::Resolve>),
    Outcome(Box<outcome::Report>),
}

/// What a job added to its tenant's draft.
enum Staged {
    Decided(Box<resolve::Decided>),
    Together(Vec<(usize, resolve::Decided)>),
    Repeated(repeat::Issued),
    Reported,
}

/// Its length is bounded by the requests in flight.
pub fn queue() -> (Queue, Committer) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Queue(sender), Committer::new(receiver))
}

impl Store {
    async fn commit(&self, job: Job, share: Share) -> Result<(Job, Staged)> {
        let (reply, answer) = oneshot::channel();
        self.ledger.send(Message::Job(Pending { job, since: Instant::now(), _share: share, reply }));
        let answer = tokio::time::timeout(self.writes.timeout, answer).await.map_err(|_| Error::timed_out())?;
        answer.map_err(|_| Error::Unavailable("the ledger has stopped".into()))?
    }
}

impl Queue {
    fn send(&self, message: Message) {
        // If the committer is gone, the reply is dropped, which tells the caller.
        self.0.send(message).ok();
    }
}

impl Work {
    fn calls(&mut self) -> &mut [resolve::Resolve] {
        match self {
            Self::Resolve(resolve) => std::slice::from_mut(resolve),
            Self::Together(calls) => calls,
            Self::Outcome(_) => &mut [],
        }
    }
}

impl Job {
    fn cells(&self) -> Vec<&CellKey> {
        match &self.work {
            Work::Resolve(resolve) => resolve.cells(),
            Work::Together(calls) => calls.iter().flat_map(resolve::Resolve::cells).collect(),
            Work::Outcome(report) => report.cells(),
        }
    }

    /// Takes the tenant's next moment for each record that the job may add.
    fn set_time(&mut self, head: &mut Head, store: &Store) -> Result<()> {
        if let Work::Outcome(report) = &mut self.work {
            report.time = head.tick(store.now())?;
        }
        let calls = self.work.calls();
        let limits = together::shared(store.limits, calls.len());
        for call in calls {
            call.move_to(head.tick(store.now())?, &self.agent, &limits);
        }
        Ok(())
    }

    async fn renew(&mut self, agent: Arc<Agent>, store: &Store) -> Result<()> {
        let calls = self.work.calls();
        if !calls.is_empty() && agent.setting.agent.rate_limit != self.agent.setting.agent.rate_limit {
            store.throttle.admit(&agent)?;
        }
        let limits = together::shared(store.limits, calls.len());
        for call in calls {
            *call = call.again(agent.clone(), limits, store.now()).await?;
        }
        self.agent = agent;
        Ok(())
    }

    /// The outer error spoils the draft. The inner one is this job's answer, and leaves the draft as it was.
    fn stage(&self, draft: &mut Draft, store: &Store) -> Result<Result<Staged>> {
        match &self.work {
            Work::Resolve(resolve) => resolve.stage(&self.agent, draft, store),
            Work::Together(calls) => Ok(Ok(Staged::Together(together::stage(calls, &self.agent, draft, store)?))),
            Work::Outcome(report) => report.stage(&self.agent, draft),
        }
    }
}

/// About how many bytes of a record a call takes.
fn size(call: &Call) -> usize {
    RECORD_BYTES + 2 * object_size(&call.parameters) + object_size(&call.facts)
}
