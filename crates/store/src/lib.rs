//! Everything that Assent keeps, in Postgres. All SQL is here.
//!
//! Each tenant has a [head](head::Head) that every write moves in its own transaction. Decisions and outcomes go
//! through the [`ledger`], which commits many at once. What admins do is an [`act`], under a lock of the head.

mod act;
mod agents;
mod approvals;
mod audit;
mod caller;
mod cells;
mod database;
mod decisions;
mod draft;
mod error;
mod hash_key;
mod head;
mod keys;
mod ledger;
mod log;
mod meters;
mod migrate;
mod overview;
mod paging;
mod policies;
mod policy_cache;
mod prospects;
mod redeem;
mod retention;
mod sign_ins;
mod signing_keys;
mod sweep;
mod tags;
mod tenants;
mod throttle;
mod trials;
mod vault;
mod webhooks;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use assent_protocol::Limits;
use parking_lot::RwLock;

pub use caller::{Agent, Caller, KeyDigest, Staff, Tenant};
pub use error::{Error, Refusal};
pub use ledger::Committed;
pub use overview::{Cause, Counts, Hours, Summary, hour_of};
pub use policies::PolicyChange;
pub use sign_ins::Pass;
pub use trials::MOST_REPLAYED;
pub use vault::{MasterKey, Vault};
pub use webhooks::{Destination, Due};

use database::Database;
use error::Result;

pub type TenantId = i32;

pub struct Options {
    pub database_url: String,
    /// The most that one replica opens, but at least three: one for shared commits, one to read and one to write.
    pub connections: u32,
    /// How long to wait for the database.
    pub timeout: Duration,
    pub vault: Vault,
    pub limits: Limits,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

pub struct Shared {
    reads: Database,
    /// Apart from `reads`, so that whoever holds a head's lock can always read.
    writes: Database,
    vault: Vault,
    limits: Limits,
    agents: RwLock<HashMap<KeyDigest, Arc<Agent>>>,
    policies: policy_cache::PolicyCache,
    ledger: ledger::Queue,
    throttle: throttle::Throttle,
}

impl Store {
    /// Connects, migrates, checks the master key and starts the ledger.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let Options { database_url, connections, timeout, vault, limits } = options;
        let pool = |size: u32| Database::new(&database_url, size.max(1), timeout);
        let (reads, writes) = (pool(connections / 2)?, pool(connections.saturating_sub(1) / 2)?);
        migrate::run(&writes, &vault).await?;
        let (ledger, committer) = ledger::queue();
        let store = Self(Arc::new(Shared {
            reads,
            writes,
            vault,
            limits,
            agents: RwLock::default(),
            policies: Default::default(),
            throttle: Default::default(),
            ledger,
        }));
        tokio::spawn(committer.run(store.clone()));
        Ok(store)
    }

    /// Fails unless the database answers and takes writes.
    pub async fn check(&self) -> Result<(), Error> {
        match self.reads.first(sqlx::query("SELECT current_setting('transaction_read_only')::boolean")).await? {
            Some((false,)) => Ok(()),
            _ => Err(Error::Unavailable("the database is read-only".into())),
        }
    }
}

impl std::ops::Deref for Store {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}
