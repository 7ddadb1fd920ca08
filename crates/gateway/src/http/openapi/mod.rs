//! APIs that an OpenAPI document describes. An operation is a tool, and a request's values are its arguments.

mod document;
mod field;
mod judge;
mod operation;
mod route;
mod schema;

pub use document::Document;
pub(super) use judge::judge;
