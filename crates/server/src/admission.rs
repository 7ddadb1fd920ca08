use std::collections::HashMap;

use assent_store::TenantId;
use axum::http::StatusCode;
use parking_lot::Mutex;

use crate::problem::{Failure, Result};

/// A tenant may hold this many times as many places as are free. Alone it gets eight ninths of them, and however
/// hard it pushes, some are left for the next.
const SHARE: usize = 8;

/// The places for decisions in flight.
pub struct Admission {
    limit: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    all: usize,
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
        let Taken { all, by_tenant } = &mut *self.taken.lock();
        let own = by_tenant.entry(tenant).or_default();
        if *own >= SHARE.saturating_mul(self.limit - *all) {
            let detail =
                format!("This tenant has its share of the {} decisions that may be in flight. Try again.", self.limit);
            return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", detail));
        }
        (*own, *all) = (*own + 1, *all + 1);
        Ok(Place { admission: self, tenant })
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
