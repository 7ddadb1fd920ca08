//! The MCP gateway: a relay of JSON-RPC messages, in which whatever is not judged crosses as it was written.
//!
//! A front ([`stdio`] or [`http`]) hands each message of a client to the [`Relay`], which sends it to an upstream.
//! Every answer has the shape of an HTTP one, so that any front fits any upstream.

mod ask;
mod catalogue;
mod flights;
pub mod http;
mod judge;
mod message;
mod mirror;
pub(crate) mod raw;
mod relay;
mod reply;
mod request;
mod sessions;
pub mod sse;
pub mod stdio;
mod tasks;
mod upstream;
mod watch;

pub use catalogue::{Tool, read_tools};
pub use message::Message;
pub use relay::Relay;
pub use request::Request;
pub use upstream::{Failure, Program, Remote, Target};
