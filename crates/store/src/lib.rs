//! Everything that Assent keeps, in Postgres. All SQL is here.
//!
//! Each tenant has a [head](head::Head) that every write moves in its own transaction. Decisions and outcomes go
//! through the [`ledger`], which commits many at once. What admins do is an [`act`], under a lock of the head.

mod act;
mod address;
mod agents;
mod answers;
mod approvals;
mod audit;
mod caller;
mod cells;
mod clock;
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
mod outbox;
mod overview;
mod paging;
mod people;
mod policies;
mod policy_cache;
mod prospects;
mod redeem;
mod retention;
mod shadows;
mod sign_ins;
mod signing_keys;
mod sweep;
mod tags;
mod tenants;
mod throttle;
mod trials;
mod turns;
mod vault;
mod webhooks;
mod withdrawals;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use assent_protocol::Limits;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};

pub use address::Address;
pub use caller::{Agent, Caller, KeyDigest, Staff, Tenant};
pub use error::{Error, Refusal};
pub use ledger::{Committed, Share};
pub use outbox::Due;
pub use overview::{Cause, Counts, Hours, Summary, hour_of};
pub use policies::PolicyChange;
pub use sign_ins::Pass;
pub use trials::MOST_REPLAYED;
pub use turns::Turns;
pub use vault::{MasterKey, Vault};
pub use webhooks::Destination;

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
    clock: clock::Clock,
    vault: Vault,
    limits: Limits,
    agents: RwLock<HashMap<KeyDigest, Arc<Agent>>>,
    policies: policy_cache::PolicyCache,
    ledger: ledger::Queue,
    throttle: throttle::Throttle,
    turns: Mutex<HashMap<TenantId, Arc<Turns>>>,
}

impl Store {
    /// Connects, migrates, checks the master key and starts the ledger.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let Options { database_url, connections, timeout, vault, limits } = options;
        let reads = Database::open(&database_url, connections / 2, timeout).await?;
        let writes = reads.apart(connections.saturating_sub(1) / 2);
        let mut session = writes.connect().await?;
        migrate::run(&mut session, &vault).await?;
        let (ledger, committer) = ledger::queue();
        let store = Self(Arc::new(Shared {
            reads,
            writes,
            clock: clock::Clock::read(&mut session).await?,
            vault,
            limits,
            agents: RwLock::default(),
            policies: Default::default(),
            throttle: Default::default(),
            turns: Mutex::default(),
            ledger,
        }));
        tokio::spawn(committer.run(store.clone()));
        Ok(store)
    }

    /// By the database's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Fails unless the database answers and takes writes.
    pub async fn check(&self) -> Result<(), Error> {
        // A read-only connection is not given back, since a new one may reach the new primary.
        let mut session = self.reads.session().await?;
        match session.first(sqlx::query("SELECT current_setting('transaction_read_only')::boolean")).await? {
            Some((false,)) => session.finish().await,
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
