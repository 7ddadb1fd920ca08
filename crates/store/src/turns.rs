//! Sharing a replica's processors by tenant. Shared by request, they would go to whoever sends the most.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::{Result, Store, TenantId};

/// How long a tenant's work goes on before everyone else's has a turn.
const TURN_NANOS: u64 = 2_000_000;

/// Work on more bytes than this would be a long turn by itself.
const LARGE: usize = 64 << 10;

/// Of one tenant.
#[derive(Default)]
pub struct Turns {
    spent: AtomicU64,
    line: Mutex<()>,
    thread: Arc<Mutex<()>>,
    /// Acts wait here, and not for the head with a connection each.
    pub(crate) acting: Arc<Mutex<()>>,
}

impl Turns {
    /// Nobody may wait for a turn with a connection from the pool, which all tenants share.
    pub async fn take<T>(&self, work: impl FnOnce() -> T) -> T {
        let is_over = || self.spent.load(Relaxed) > TURN_NANOS;
        if is_over() {
            let _first = self.line.lock().await;
            if is_over() {
                tokio::task::yield_now().await;
                self.spent.store(0, Relaxed);
            }
        }
        let (started, done) = (Instant::now(), work());
        self.spent.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        done
    }

    /// For work that is done elsewhere, and takes about so long.
    pub async fn take_about(&self, cost: Duration) {
        self.take(|| self.spent.fetch_add(cost.as_nanos() as u64, Relaxed)).await;
    }

    /// For work that grows with `bytes`. If they are many, it gets a thread of its own, and a tenant has one.
    pub async fn take_for<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        if bytes <= LARGE {
            return Ok(self.take(work).await);
        }
        let thread = self.thread.clone().lock_owned().await;
        Ok(tokio::task::spawn_blocking(move || (work(), drop(thread)).0).await?)
    }
}

impl Store {
    pub fn turns(&self, tenant: TenantId) -> Arc<Turns> {
        self.turns.lock().entry(tenant).or_default().clone()
    }
}
