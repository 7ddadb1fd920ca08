use std::collections::HashMap;
use std::sync::Arc;

use assent_policy::Policy;
use parking_lot::Mutex;
use sqlx::query;
use tokio::sync::{OnceCell, OwnedMutexGuard};

use crate::{Error, Result, Store, Tenant, TenantId};

/// The latest policy of each tenant that this replica has met.
#[derive(Default)]
pub struct PolicyCache(Mutex<HashMap<(TenantId, Slot), Entry>>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Live,
    Shadow,
}

#[derive(Default)]
struct Entry {
    /// The digest tells two versions of one number apart, as there can be after a restore.
    version: (i32, Vec<u8>),
    policy: Arc<OnceCell<Arc<Policy>>>,
    /// Taken by whoever changes the policy from this replica, so that edits queue instead of colliding.
    editing: Arc<tokio::sync::Mutex<()>>,
}

impl Store {
    pub async fn live_policy(&self, tenant: &Tenant) -> Result<Arc<Policy>> {
        let live = query(
            "SELECT version, sha256 FROM policies p JOIN tenants t ON t.id = p.tenant AND t.policy_version = p.version WHERE t.id = $1",
        );
        let (version, sha256) = self.reads.first(live.bind(tenant.id)).await?.unwrap_or_default();
        self.compiled(tenant.id, Slot::Live, version, sha256).await
    }

    pub(crate) async fn compiled(
        &self,
        tenant: TenantId,
        slot: Slot,
        version: i32,
        sha256: Vec<u8>,
    ) -> Result<Arc<Policy>> {
        let (cell, store) = (self.cell(tenant, slot, version, sha256), self.clone());
        if let Some(policy) = cell.get() {
            return Ok(policy.clone());
        }
        // A task of its own, so that a large policy gets compiled even if every caller gives up waiting.
        tokio::spawn(async move { cell.get_or_try_init(|| store.compile(tenant, slot, version)).await.cloned() })
            .await?
    }

    pub(crate) async fn compile(&self, tenant: TenantId, slot: Slot, version: i32) -> Result<Arc<Policy>> {
        let source = match slot {
            Slot::Live => self.source(tenant, version).await?,
            // If it has been replaced or removed meanwhile, the head has moved, and nothing is decided with this.
            Slot::Shadow => match self.shadow(tenant).await {
                Err(Error::Refused { .. }) => String::new(),
                found => found?.2,
            },
        };
        let loaded = tokio::task::spawn_blocking(move || Policy::load_stored(&source)).await?;
        let mut policy = loaded.map_err(|errors| {
            let why = errors.first().map(|error| format!("line {}: {}", error.line, error.message)).unwrap_or_default();
            Error::Corrupt(format!("version {version} of the policy of tenant {tenant} does not load: {why}").into())
        })?;
        policy.version = version;
        Ok(policy.into())
    }

    pub(crate) fn remember_policy(&self, tenant: TenantId, slot: Slot, sha256: Vec<u8>, policy: Policy) {
        // A request may have compiled it already.
        self.cell(tenant, slot, policy.version, sha256).set(policy.into()).ok();
    }

    pub(crate) async fn turn_to_edit(&self, tenant: TenantId) -> OwnedMutexGuard<()> {
        let editing = self.policies.0.lock().entry((tenant, Slot::Live)).or_default().editing.clone();
        editing.lock_owned().await
    }

    fn cell(&self, tenant: TenantId, slot: Slot, version: i32, sha256: Vec<u8>) -> Arc<OnceCell<Arc<Policy>>> {
        let mut policies = self.policies.0.lock();
        let (entry, version) = (policies.entry((tenant, slot)).or_default(), (version, sha256));
        if entry.version != version {
            (entry.version, entry.policy) = (version, Arc::default());
            // Agents that call no more would keep the old policy in memory.
            self.forget_agents(tenant);
        }
        entry.policy.clone()
    }
}
