use std::time::Duration;

use jiff::Timestamp;
use rust_decimal::Decimal;

const BUCKETS_PER_WINDOW: i64 = 60;
const BUCKET_BYTES: usize = 32;

/// One total of a meter, over a rolling window. Charges are gathered in buckets of a sixtieth of it, and a bucket
/// leaves the window with its last charge: a charge may linger that much longer, never shorter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally(Vec<Bucket>);

/// Times are microseconds since 1970.
#[derive(Clone, Debug, PartialEq)]
struct Bucket {
    first: i64,
    last: i64,
    amount: Decimal,
}

impl Tally {
    pub fn total(&self, now: Timestamp, window: Option<Duration>) -> Decimal {
        let live = self.0.iter().filter(|bucket| bucket.is_live(now, window));
        live.fold(Decimal::ZERO, |total, bucket| total.saturating_add(bucket.amount))
    }

    /// `now` must not be before an earlier charge.
    pub fn charge(&mut self, amount: Decimal, now: Timestamp, window: Option<Duration>) {
        self.0.retain(|bucket| bucket.is_live(now, window));
        let now = now.as_microsecond();
        match self.0.last_mut() {
            Some(open) if window.is_none_or(|window| now / width(window) == open.first / width(window)) => {
                (open.last, open.amount) = (now, open.amount.saturating_add(amount));
            }
            _ => self.0.push(Bucket { first: now, last: now, amount }),
        }
    }

    /// Takes back what was charged at `time`. False if that charge has since expired or been reset.
    pub fn release(&mut self, amount: Decimal, time: Timestamp) -> bool {
        let bucket = self.0.iter_mut().find(|bucket| (bucket.first..=bucket.last).contains(&time.as_microsecond()));
        bucket.map(|bucket| bucket.amount = bucket.amount.saturating_sub(amount).max(Decimal::ZERO)).is_some()
    }

    /// A time from which the total is zero. It moves at most once a bucket.
    pub fn expiry(&self, window: Option<Duration>) -> Option<Timestamp> {
        let (window, last) = (window?, self.0.last().map_or(0, |bucket| bucket.last));
        Timestamp::from_microsecond((last / width(window) + 1) * width(window) + micros(window)).ok()
    }

    /// The stored form: for each bucket its first and last time, big-endian, and its amount.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len() * BUCKET_BYTES);
        for Bucket { first, last, amount } in &self.0 {
            bytes.extend(first.to_be_bytes().into_iter().chain(last.to_be_bytes()).chain(amount.serialize()));
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let bucket = |bytes: &[u8]| {
            let (first, rest) = bytes.split_first_chunk()?;
            let (last, amount) = rest.split_first_chunk()?;
            let amount = Decimal::deserialize(amount.try_into().ok()?);
            Some(Bucket { first: i64::from_be_bytes(*first), last: i64::from_be_bytes(*last), amount })
        };
        bytes.chunks(BUCKET_BYTES).map(bucket).collect::<Option<_>>().map(Self)
    }
}

impl Bucket {
    fn is_live(&self, now: Timestamp, window: Option<Duration>) -> bool {
        window.is_none_or(|window| now.as_microsecond() - self.last < micros(window))
    }
}

fn micros(window: Duration) -> i64 {
    window.as_micros() as i64
}

fn width(window: Duration) -> i64 {
    (micros(window) + BUCKETS_PER_WINDOW - 1) / BUCKETS_PER_WINDOW
}
