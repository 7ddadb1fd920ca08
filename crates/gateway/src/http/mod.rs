//! The HTTP gateway: a reverse proxy that sends an API only what it has read in full and had judged.
//!
//! A [`request::Request`] is decoded once and encoded anew for the upstream, so the two cannot read it differently.
//! [`openapi`] and [`fhir`] say what it means.

mod fhir;
pub mod openapi;
mod proxy;
mod request;
mod upstream;

pub use proxy::{Dialect, Proxy};
pub use upstream::Upstream;
