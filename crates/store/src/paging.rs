use assent_protocol::Page;

use crate::{Error, Refusal, Result};

/// A page ends early once what it has read takes this much.
pub const BYTES: usize = 4 << 20;

/// How many items to return.
pub fn limit(asked: Option<u32>) -> Result<usize> {
    match asked.unwrap_or(50) {
        limit @ 1..=1000 => Ok(limit as usize),
        _ => Err(Refusal::Malformed.because("invalid_query", "`limit` is from 1 to 1,000.")),
    }
}

/// In a list that goes from the newest to the oldest: the place that everything on this page is before.
pub fn before(cursor: Option<&str>) -> Result<i64> {
    cursor.map_or(Ok(i64::MAX), |cursor| cursor.parse().ok().filter(|place| *place >= 0).ok_or_else(bad_cursor))
}

pub fn bad_cursor() -> Error {
    Refusal::Malformed.because("invalid_query", "`cursor` is not the `next` of a page.")
}

/// `found` has each item with its cursor, and one more than `limit` if there is another page.
pub fn page<C: ToString, T>(mut found: Vec<(C, T)>, limit: usize) -> Page<T> {
    let has_more = found.len() > limit;
    found.truncate(limit);
    Page {
        next: found.last().filter(|_| has_more).map(|(cursor, _)| cursor.to_string()),
        items: found.into_iter().map(|(_, item)| item).collect(),
    }
}
