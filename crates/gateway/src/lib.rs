//! Interceptors that need no code.
//!
//! A protocol's request becomes a call through its [`config::Mapping`] and facts. The [`Gate`] turns that call into a
//! [`Clearance`], which takes the outcome, or a [`Refusal`]. Only [`mcp`] and [`http`] know a protocol.

pub mod config;
mod facts;
mod gate;
mod guard;
pub mod http;
mod listen;
pub mod mcp;
mod recent;
mod refusal;
mod seal;

use assent_client::Clearance;
pub use gate::Gate;
pub use guard::{Access, SignIn};
pub use refusal::Refusal;

/// How long the gateway waits for a server on its own account.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

/// Tells whoever runs the gateway what a model is not told. Nobody may be listening.
fn note(text: impl std::fmt::Display) {
    use std::io::Write;
    writeln!(std::io::stderr(), "assent: {}", assent_protocol::printable(&text.to_string())).ok();
}

/// A name that nobody can guess.
fn random_name() -> String {
    format!("{:032x}", rand::random::<u128>())
}
