//! What a replica takes on at once, and how its tenants share that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use assent_store::{Error, TenantId};
use parking_lot::Mutex;
use tokio::sync::{AcquireError, OwnedSemaphorePermit, Semaphore};

use crate::problem::Result;

/// A tenant may hold this many times as many places as are free. Alone it gets eight ninths of them, and however
/// hard it pushes, some are left for the next.
const SHARE: usize = 8;

/// A body takes a place for each so many of its bytes.
const BYTES_PER_PLACE: usize = 64 << 10;

/// Room is counted in these. A body that is smaller needs none.
const BYTES_PER_ROOM: usize = 4 << 10;
/// The room of a replica, in that of one tenant.
const ROOMS: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// How many requests read what a tenant has stored at once, of its people and again of its agents.
const READERS: usize = 4;

/// Beside decisions, a long job rests this many times as long as it works.
const REST: u32 = 3;
const LONGEST_REST: Duration = Duration::from_millis(500);

pub struct Admission {
    places: usize,
    /// Of one tenant.
    room: usize,
    all_room: Arc<Semaphore>,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    all: usize,
    ever: u64,
    places: HashMap<TenantId, usize>,
    rooms: HashMap<TenantId, Arc<Semaphore>>,
    readers: HashMap<(TenantId, Reader), Arc<Semaphore>>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Reader {
    Person,
    Agent,
}

/// Whoever finds none is turned away.
pub struct Places {
    admission: Arc<Admission>,
    tenant: TenantId,
    count: usize,
}

/// For a body once it is parsed, when it can take tens of times the memory. Whoever finds none waits.
pub struct Room(#[expect(dead_code, reason = "held until it is dropped")] Option<[OwnedSemaphorePermit; 2]>);

impl Admission {
    /// A tenant has room for one body of the largest size.
    pub fn new(places: usize, largest_body: usize) -> Self {
        let room = largest_body / BYTES_PER_ROOM;
        Self { places, room, all_room: Semaphore::new(ROOMS * room).into(), taken: Mutex::default() }
    }

    /// The place of a decision.
    pub fn enter(self: &Arc<Self>, tenant: TenantId) -> Result<Places> {
        let mut places = self.none(tenant);
        places.grow_to(1).map(|()| places)
    }

    pub fn none(self: &Arc<Self>, tenant: TenantId) -> Places {
        Places { admission: self.clone(), tenant, count: 0 }
    }

    pub async fn room(&self, tenant: TenantId, bytes: usize) -> Result<Room> {
        let needed = (bytes / BYTES_PER_ROOM).min(self.room) as u32;
        if needed == 0 {
            return Ok(Room(None));
        }
        // Its own comes first, so that one tenant's line cannot stand before the others.
        let own = self.taken.lock().rooms.entry(tenant).or_insert_with(|| Semaphore::new(self.room).into()).clone();
        let both = async {
            Ok([own.acquire_many_owned(needed).await?, self.all_room.clone().acquire_many_owned(needed).await?])
        };
        Ok(Room(Some(waiting(both, "Too many large calls are being judged.").await?)))
    }

    /// How large a stored call is cannot be known before it is read, so it is the readers that are counted.
    pub async fn turn_to_read(&self, tenant: TenantId, reader: Reader) -> Result<OwnedSemaphorePermit> {
        let own =
            self.taken.lock().readers.entry((tenant, reader)).or_insert_with(|| Semaphore::new(READERS).into()).clone();
        waiting(own.acquire_owned(), "Too many of this tenant's requests are reading.").await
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

impl Places {
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        // However few places there are, the largest body can get in.
        let count = (bytes / BYTES_PER_PLACE).min(self.admission.places / 2);
        if count > self.count { self.grow_to(count) } else { Ok(()) }
    }

    fn grow_to(&mut self, count: usize) -> Result<()> {
        let (limit, more) = (self.admission.places, count - self.count);
        let Taken { all, ever, places, .. } = &mut *self.admission.taken.lock();
        let own = places.entry(self.tenant).or_default();
        // Whether the last of them is within its share.
        if *own + more > SHARE.saturating_mul((limit + 1).saturating_sub(*all + more)) {
            let why = format!("This tenant has its share of the {limit} decisions that may be in flight.");
            return Err(Error::overloaded(&why).into());
        }
        (*own, *all, *ever, self.count) = (*own + more, *all + more, *ever + 1, count);
        Ok(())
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        if self.count > 0 {
            let mut taken = self.admission.taken.lock();
            taken.all -= self.count;
            taken.places.entry(self.tenant).and_modify(|own| *own -= self.count);
        }
    }
}

async fn waiting<T>(permit: impl Future<Output = Result<T, AcquireError>>, or_else: &str) -> Result<T> {
    let permit = tokio::time::timeout(LONGEST_WAIT, permit).await.ok().and_then(Result::ok);
    Ok(permit.ok_or_else(|| Error::overloaded(or_else))?)
}
