//! One attempt at committing the waiting jobs of some tenants.

use std::time::{Duration, Instant};

use super::{Pending, Staged};
use crate::cells::Cells;
use crate::database::Session;
use crate::draft::Draft;
use crate::head::Head;
use crate::{Error, Result, Store, TenantId};

/// How long one tenant's jobs are judged for, before the commit goes ahead without the rest of them.
const TURN: Duration = Duration::from_millis(5);

/// What this replica remembers of a tenant. One lane has it at a time.
pub struct Book {
    pub tenant: TenantId,
    pub head: Option<Head>,
    pub cells: Cells,
    /// The jobs that its last batch had no time for.
    pub left: Vec<Pending>,
}

pub struct Batch {
    pub book: Book,
    pub jobs: Vec<Pending>,
    /// A statement with these jobs was sent for the book's head, and no answer came. It may yet commit.
    pub in_doubt: bool,
}

/// A draft that the database has taken. Its answers may leave once its transaction has committed.
pub struct Written {
    draft: Draft,
    answers: Vec<Result<Staged>>,
}

impl Book {
    pub fn new(tenant: TenantId) -> Self {
        Self { tenant, head: None, cells: Cells::default(), left: Vec::new() }
    }
}

impl Batch {
    /// Whether every job was prepared under the configuration of the book's head.
    pub fn is_current(&self) -> bool {
        self.book
            .head
            .as_ref()
            .is_some_and(|head| self.jobs.iter().all(|pending| pending.job.agent.stamp == head.stamp))
    }

    /// Takes the head that was just locked.
    pub fn catch_up(&mut self, head: Head) {
        if self.book.head.as_ref().is_none_or(|known| known.mac != head.mac) {
            self.book.cells = Cells::default();
            // The head may have moved by the very statement that is in doubt. Deciding again could charge twice.
            if std::mem::take(&mut self.in_doubt) {
                self.fail(&Error::Unavailable("the connection broke during a commit".into()));
            }
        }
        self.book.head = Some(head);
    }

    pub fn fail(&mut self, error: &Error) {
        for pending in self.jobs.drain(..) {
            pending.reply.send(Err(error.clone())).ok();
        }
    }

    pub fn succeed(&mut self, Written { mut draft, answers }: Written) {
        draft.cells.committed();
        (self.book.head, self.book.cells, self.in_doubt) = (Some(draft.head), draft.cells, false);
        for (Pending { job, reply, .. }, answer) in self.jobs.drain(..).zip(answers) {
            reply.send(answer.map(|staged| (job, staged))).ok();
        }
    }

    /// Gives each job its time, as far as the tenant's turn goes. The cells that a job needs can depend on its time.
    fn set_times(&mut self, draft: &mut Draft, store: &Store) -> Result<()> {
        let started = Instant::now();
        let mut done = 0;
        for pending in &mut self.jobs {
            pending.job.set_time(&mut draft.head, store)?;
            done += 1;
            if is_over(started, self.in_doubt) {
                break;
            }
        }
        self.book.left.splice(..0, self.jobs.drain(done..));
        Ok(())
    }

    fn stage(&mut self, draft: &mut Draft, store: &Store) -> Result<Vec<Result<Staged>>> {
        let started = Instant::now();
        let mut answers = Vec::with_capacity(self.jobs.len());
        for pending in &self.jobs {
            answers.push(pending.job.stage(draft, store)?);
            if is_over(started, self.in_doubt) {
                break;
            }
        }
        self.book.left.splice(..0, self.jobs.drain(answers.len()..));
        // Otherwise a long line would be served just as its callers give up, and they would be charged for nothing.
        for late in self.book.left.extract_if(.., |pending| started - pending.since > store.writes.timeout * 4 / 5) {
            late.reply.send(Err(Error::overloaded("Too many of this tenant's calls wait for their turn."))).ok();
        }
        Ok(answers)
    }
}

/// Jobs that are in doubt stay together, or one could be decided again without that being known.
fn is_over(turn_started: Instant, in_doubt: bool) -> bool {
    turn_started.elapsed() > TURN && !in_doubt
}

/// Judges the batches, which have to be current, and writes them. Returns, in their order, those whose heads were
/// swapped. On an error, the batches that were sent are in doubt.
pub async fn write(store: &Store, session: &mut Session, batches: &mut [Batch]) -> Result<Vec<Option<Written>>> {
    store.clock.check(session).await?;
    // The cells go back into the books only with a commit.
    let (mut drafts, mut answers) = (Vec::new(), Vec::new());
    for batch in batches.iter_mut() {
        batch.jobs.retain(|pending| !pending.reply.is_closed());
        let head = batch.book.head.clone().filter(|_| batch.is_current());
        let head = head.ok_or_else(|| Error::Unavailable("the configuration changed under a locked head".into()))?;
        let mut draft = Draft::new(head, std::mem::take(&mut batch.book.cells));
        batch.set_times(&mut draft, store)?;
        drafts.push(draft);
    }
    let mut wanted: Vec<_> = (drafts.iter_mut().zip(batches.iter()))
        .map(|(draft, batch)| {
            (batch.book.tenant, &mut draft.cells, batch.jobs.iter().flat_map(|pending| pending.job.cells()).collect())
        })
        .collect();
    Cells::load(session, &mut wanted).await?;
    for (draft, batch) in drafts.iter_mut().zip(batches.iter_mut()) {
        answers.push(batch.stage(draft, store)?);
    }

    batches.iter_mut().for_each(|batch| batch.in_doubt = true);
    let moved = Draft::write(session, &store.vault, &mut drafts).await?;
    let written = drafts.into_iter().zip(answers).zip(batches).map(|((draft, answers), batch)| {
        batch.in_doubt = moved.contains(&batch.book.tenant);
        batch.in_doubt.then_some(Written { draft, answers })
    });
    Ok(written.collect())
}
