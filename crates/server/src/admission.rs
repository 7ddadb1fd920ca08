use std::collections::HashMap;
use std::time::{Duration, Instant};

use assent_store::TenantId;
use axum::http::StatusCode;
use parking_lot::Mutex;

use crate::problem::{Failure, Result};

/// A tenant may hold this many times as many places as are free. Alone it gets eight ninths of them, and however
/// hard it pushes, some are left for the next.
const SHARE: usize = 8;

/// Beside decisions, a long job rests this many times as long as it works.
const REST: u32 = 3;
const LONGEST_REST: Duration = Duration::from_millis(500);

/// The places for decisions in flight.
pub struct Admission {
    limit: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    all: usize,
    ever: u64,
    by_tenant: HashMap<TenantId, usize>,
}

pub struct Place<'a> {
    admission: &'a Admission,
    tenant: TenantId,
}

impl Admission {
    pub fn new(limit: usize) -> Self {
        Self { limit, taken: Mutex::default() }
    }

    pub fn enter(&self, tenant: TenantId) -> Result<Place<'_>> {
        let Taken { all, ever, by_tenant } = &mut *self.taken.lock();
        let own = by_tenant.entry(tenant).or_default();
        if *own >= SHARE.saturating_mul(self.limit - *all) {
            let detail =
                format!("This tenant has its share of the {} decisions that may be in flight. Try again.", self.limit);
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", detail));
        }
        (*own, *all, *ever) = (*own + 1, *all + 1, *ever + 1);
        Ok(Place { admission: self, tenant })
    }

    /// For one step of a long job. If decisions came meanwhile, it rests before it answers, and they get the time.
    pub async fn giving_way<T>(&self, work: impl Future<Output = T>) -> T {
        let (before, started) = (self.taken.lock().ever, Instant::now());
        let done = work.await;
        if self.taken.lock().ever != before {
            tokio::time::sleep((started.elapsed() * REST).min(LONGEST_REST)).await;
        }
        done
    }

    pub fn in_flight(&self) -> usize {
        self.taken.lock().all
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut taken = self.admission.taken.lock();
        taken.all -= 1;
        taken.by_tenant.entry(self.tenant).and_modify(|own| *own -= 1);
    }
}
