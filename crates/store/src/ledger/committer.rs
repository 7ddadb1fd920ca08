//! The loop that gathers jobs into shared commits. There is no timer: a lone job commits at once.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;

use super::batch::{self, Batch, Book};
use super::{Message, Pending, lanes};
use crate::database::Session;
use crate::{Result, Store, TenantId};

const MOST_JOBS: usize = 1024;
const MOST_BYTES: usize = 8 << 20;
const LONGEST_GATHERING: Duration = Duration::from_millis(3);

pub struct Committer {
    messages: UnboundedReceiver<Message>,
    tenants: HashMap<TenantId, Line>,
    /// The tenants that have jobs and are in no lane, in the order of their turns.
    ready: VecDeque<TenantId>,
    session: Option<Session>,
}

struct Line {
    /// `None` while a batch has it.
    book: Option<Book>,
    jobs: VecDeque<Pending>,
}

impl Committer {
    pub(super) fn new(messages: UnboundedReceiver<Message>) -> Self {
        Self { messages, tenants: HashMap::new(), ready: VecDeque::new(), session: None }
    }

    pub async fn run(mut self, store: Store) {
        loop {
            if self.ready.is_empty() {
                let Some(message) = self.messages.recv().await else { return };
                self.take(message);
            }
            self.gather().await;
            let (mut current, mut missed): (Vec<_>, Vec<_>) = self.batches().into_iter().partition(Batch::is_current);
            if !current.is_empty()
                && let Err(error) = self.commit(&store, &mut current).await
            {
                tracing::warn!(%error, "a shared commit failed");
            }
            for batch in current {
                if batch.jobs.is_empty() { self.take(Message::Free(batch.book)) } else { missed.push(batch) }
            }
            if !missed.is_empty() {
                tokio::spawn(lanes::together(store.clone(), missed));
            }
        }
    }

    /// Requests that this replica has in hand get to join, since a commit costs as much as ten decisions. Those of the
    /// last commit take a round to be signed and one to be sent, so one quiet round does not mean that none is coming.
    async fn gather(&mut self) {
        let (started, mut quiet_rounds) = (Instant::now(), 0);
        while quiet_rounds < 2 && started.elapsed() < LONGEST_GATHERING {
            tokio::task::yield_now().await;
            quiet_rounds += 1;
            while let Ok(message) = self.messages.try_recv() {
                self.take(message);
                quiet_rounds = 0;
            }
        }
    }

    fn take(&mut self, message: Message) {
        let tenant = match &message {
            Message::Job(pending) => pending.job.agent.tenant.id,
            Message::Free(book) => book.tenant,
        };
        let line =
            self.tenants.entry(tenant).or_insert_with(|| Line { book: Some(Book::new(tenant)), jobs: VecDeque::new() });
        let was_ready = line.is_ready();
        match message {
            Message::Job(pending) => line.jobs.push_back(pending),
            Message::Free(mut book) => {
                book.left.drain(..).rev().for_each(|pending| line.jobs.push_front(pending));
                line.book = Some(book);
            }
        }
        if line.is_ready() && !was_ready {
            self.ready.push_back(tenant);
        }
    }

    /// An equal share for each tenant whose turn it is, so that one's flood delays the others by one commit at most.
    fn batches(&mut self) -> Vec<Batch> {
        let tenants = self.ready.len().min(MOST_JOBS);
        let (mut batches, mut all_bytes) = (Vec::new(), 0);
        while batches.len() < tenants && all_bytes < MOST_BYTES {
            let Some(line) = self.ready.pop_front().and_then(|tenant| self.tenants.get_mut(&tenant)) else { break };
            let (mut jobs, mut bytes) = (Vec::new(), 0);
            while jobs.len() < MOST_JOBS / tenants
                && bytes < MOST_BYTES / tenants
                && let Some(pending) = line.jobs.pop_front()
            {
                bytes += pending.job.size;
                jobs.push(pending);
            }
            all_bytes += bytes;
            batches.extend(line.book.take().map(|book| Batch { book, jobs, in_doubt: false }));
        }
        batches
    }

    /// The batches that still have jobs afterwards were not committed.
    async fn commit(&mut self, store: &Store, batches: &mut [Batch]) -> Result<()> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => store.writes.connect().await?,
        };
        let written = batch::write(store, &mut session, batches).await?;
        self.session = Some(session);
        batches
            .iter_mut()
            .zip(written)
            .for_each(|(batch, written)| written.into_iter().for_each(|written| batch.succeed(written)));
        Ok(())
    }
}

impl Line {
    fn is_ready(&self) -> bool {
        self.book.is_some() && !self.jobs.is_empty()
    }
}
