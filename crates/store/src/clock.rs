//! The database's clock, which all replicas share. By its own, one that ran ahead would end every window early.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::RwLock;
use sqlx::query;

use crate::database::Session;
use crate::{Error, Result};

/// The steady clock stops while a machine sleeps, which shows as a difference from its wall clock.
const MOST_DRIFT: SignedDuration = SignedDuration::from_millis(500);

/// The last reading, carried forward by this machine's steady clock.
pub struct Clock(RwLock<Reading>);

#[derive(Clone, Copy)]
struct Reading {
    database: Timestamp,
    steady: Instant,
    wall: Timestamp,
}

impl Clock {
    pub async fn read(session: &mut Session) -> Result<Self> {
        Ok(Self(Reading::take(session).await?.0.into()))
    }

    pub fn now(&self) -> Timestamp {
        self.0.read().at(Instant::now())
    }

    /// Before anything is written with its time.
    pub async fn check(&self, session: &mut Session) -> Result<()> {
        let last = *self.0.read();
        let drift = Timestamp::now().duration_since(after(last.wall, last.steady.elapsed()));
        if drift.abs() > MOST_DRIFT { self.set(session).await } else { Ok(()) }
    }

    pub async fn set(&self, session: &mut Session) -> Result<()> {
        let ((new, took), last) = (Reading::take(session).await?, *self.0.read());
        // The database read its clock at some point of the round trip. A slow answer must not spoil a good reading.
        let database = last.at(new.steady).clamp(new.database, after(new.database, took));
        *self.0.write() = Reading { database, ..new };
        Ok(())
    }
}

impl Reading {
    /// With how long it took.
    async fn take(session: &mut Session) -> Result<(Self, Duration)> {
        let (asked, now) = (Instant::now(), query("SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"));
        let (micros,) = session.first(now).await?.ok_or_else(|| Error::corrupt("the time"))?;
        let (steady, wall) = (Instant::now(), Timestamp::now());
        Ok((Self { database: Timestamp::from_microsecond(micros)?, steady, wall }, steady - asked))
    }

    fn at(&self, instant: Instant) -> Timestamp {
        after(self.database, instant - self.steady)
    }
}

fn after(time: Timestamp, elapsed: Duration) -> Timestamp {
    time.checked_add(elapsed).unwrap_or(Timestamp::MAX)
}
