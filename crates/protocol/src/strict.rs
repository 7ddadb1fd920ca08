//! Reading what a person wrote, where an unknown member is likely a misspelt one.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::quoted;

/// Reads a `T`, and fails on any member that `T` does not know.
///
/// A type that also appears in answers cannot refuse such members itself, because a client has to ignore those that a
/// later release adds.
pub fn read_strictly<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    let mut unknown = None;
    let value = serde_ignored::deserialize(deserializer, |path| {
        unknown.get_or_insert_with(|| path.to_string());
    })?;
    match unknown {
        Some(name) => Err(D::Error::custom(format!("unknown field {}", quoted(&name)))),
        None => Ok(value),
    }
}
