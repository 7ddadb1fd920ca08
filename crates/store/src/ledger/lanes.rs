//! Where tenants go that missed a shared commit. Here a head is locked before anything is judged, so a busy replica
//! cannot starve a slow one.

use std::collections::HashMap;
use std::slice;

use super::Message;
use super::batch::{self, Batch};
use crate::head::{Head, Lock};
use crate::{Error, Result, Store};

/// One transaction for all whose heads are free. Each of the others waits on its own, and holds up nobody.
pub async fn together(store: Store, mut batches: Vec<Batch>) {
    if batches.len() > 1
        && let Err(error) = commit_free(&store, &mut batches).await
    {
        tracing::warn!(%error, "a retried commit failed");
    }
    for batch in batches {
        tokio::spawn(alone(store.clone(), batch));
    }
}

async fn commit_free(store: &Store, batches: &mut [Batch]) -> Result<()> {
    let mut session = store.writes.begin().await?;
    let tenants: Vec<_> = batches.iter().map(|batch| batch.book.tenant).collect();
    let mut heads: HashMap<_, _> =
        Head::lock(&mut session, &store.vault, &tenants, Lock::Skip).await?.into_iter().collect();
    let mut locked = Vec::new();
    for batch in batches.iter_mut() {
        if let Some(Ok(head)) = heads.remove(&batch.book.tenant) {
            batch.catch_up(head);
            locked.extend(batch.is_current().then_some(batch.book.tenant));
        }
    }
    batches.sort_by_key(|batch| !locked.contains(&batch.book.tenant));
    let (locked, _) = batches.split_at_mut(locked.len());
    let written = batch::write(store, &mut session, locked).await?;
    session.finish().await?;
    locked
        .iter_mut()
        .zip(written)
        .for_each(|(batch, written)| written.into_iter().for_each(|written| batch.succeed(written)));
    Ok(())
}

async fn alone(store: Store, mut batch: Batch) {
    match commit_one(&store, &mut batch).await {
        Ok(()) => {}
        // One job's data must not fail its neighbours. The database has answered, so nothing is in doubt.
        Err(Error::Data(_)) if batch.jobs.len() > 1 => {
            for pending in std::mem::take(&mut batch.jobs) {
                (batch.jobs, batch.in_doubt) = (vec![pending], false);
                commit_one(&store, &mut batch).await.unwrap_or_else(|error| batch.fail(&error));
            }
        }
        Err(error) => batch.fail(&error),
    }
    store.ledger.send(Message::Free(batch.book));
}

async fn commit_one(store: &Store, batch: &mut Batch) -> Result<()> {
    // The first round leaves the lock if the configuration has changed, as compiling a policy can take seconds. The
    // second keeps it, so that no stream of changes can keep these jobs out.
    for keeps_lock in [false, true] {
        batch.jobs.retain(|pending| !pending.reply.is_closed());
        if batch.jobs.is_empty() {
            break;
        }
        let mut session = store.writes.begin().await?;
        batch.catch_up(Head::lock_one(&mut session, &store.vault, batch.book.tenant).await?);
        if !batch.is_current() && !keeps_lock {
            session.finish().await?;
            renew(store, batch).await?;
            continue;
        }
        renew(store, batch).await?;
        let written = batch::write(store, &mut session, slice::from_mut(batch)).await?.pop().flatten();
        let written = written.ok_or_else(|| Error::corrupt("a tenant's head"))?;
        session.finish().await?;
        batch.succeed(written);
    }
    Ok(())
}

/// Authenticates and prepares again the jobs that came under another configuration than the head's.
async fn renew(store: &Store, batch: &mut Batch) -> Result<()> {
    let stamp = batch.book.head.as_ref().map(|head| head.stamp);
    let mut agents = HashMap::new();
    for agent in batch.jobs.iter().map(|pending| &pending.job.agent).filter(|agent| Some(agent.stamp) != stamp) {
        if let std::collections::hash_map::Entry::Vacant(entry) = agents.entry(agent.digest) {
            match store.current_agent(agent.digest).await {
                found @ (Ok(_) | Err(Error::Refused { .. })) => entry.insert(found),
                Err(error) => return Err(error),
            };
        }
    }
    for mut pending in std::mem::take(&mut batch.jobs) {
        let renewed = match agents.get(&pending.job.agent.digest).cloned() {
            Some(Ok(agent)) => pending.job.renew(agent, store).await,
            Some(Err(refusal)) => Err(refusal),
            None => Ok(()),
        };
        match renewed {
            Ok(()) => batch.jobs.push(pending),
            Err(refusal) => drop(pending.reply.send(Err(refusal))),
        }
    }
    Ok(())
}
