//! FHIR R4's RESTful API, in JSON.

mod bundle;
mod interaction;
mod judge;
mod paging;
mod scopes;
mod search;

pub(super) use judge::{judge, outcome};
pub(super) use paging::Paging;

/// In place of a resource type: every one.
const ANY: &str = "*";

fn is_type(text: &str) -> bool {
    text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.bytes().all(|c| c.is_ascii_alphabetic())
}

fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_alphanumeric() || matches!(c, b'-' | b'.'))
}

fn text<'a>(value: &'a assent_protocol::Json, path: &str) -> Option<&'a str> {
    path.split('.').try_fold(value, |value, key| value.as_object()?.get(key))?.as_str()
}
