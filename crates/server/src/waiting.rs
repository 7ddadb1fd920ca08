//! Long polls of approvals. One query asks after all that this replica's callers wait for, so a change made on any
//! replica wakes them. `LISTEN` would not work behind a pooler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use assent_store::Tenant;
use parking_lot::Mutex;
use tokio::sync::watch;
use uuid::Uuid;

use crate::App;

const EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Waiting(Mutex<HashMap<Uuid, (Tenant, watch::Sender<()>)>>);

impl Waiting {
    pub async fn until_settled(&self, tenant: &Tenant, id: Uuid) {
        let mut closed =
            self.0.lock().entry(id).or_insert_with(|| (tenant.clone(), watch::Sender::new(()))).1.subscribe();
        closed.changed().await.ok();
    }

    pub fn wake(&self, id: Uuid) {
        self.0.lock().remove(&id);
    }

    fn awaited(&self) -> Vec<(Tenant, Uuid)> {
        let mut all = self.0.lock();
        all.retain(|_, (_, waiters)| !waiters.is_closed());
        all.iter().map(|(id, (tenant, _))| (tenant.clone(), *id)).collect()
    }
}

pub async fn watch(app: Arc<App>) {
    loop {
        tokio::time::sleep(EVERY).await;
        let awaited = app.waiting.awaited();
        if !awaited.is_empty() {
            // If the database is away, the waiters find that out for themselves when their time is up.
            app.store.no_longer_pending(&awaited).await.into_iter().flatten().for_each(|id| app.waiting.wake(id));
        }
    }
}
