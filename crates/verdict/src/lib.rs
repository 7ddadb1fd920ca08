//! The signed verdict: what it binds, how it is signed and how it is verified. Also the log's Merkle tree.
//!
//! Nothing here does I/O or reads a clock.

mod bindings;
mod bound;
mod claims;
mod error;
mod keys;
pub mod merkle;
mod token;

pub use bindings::{Bindings, BindingsError};
pub use bound::{Bound, Secrets};
pub use claims::Claims;
pub use error::{Failure, VerifyError};
pub use jsonwebtoken::jwk::JwkSet;
pub use keys::{KeySet, PublicKey, Signer};
pub use token::{Authentic, Clock, Token};

#[cfg(test)]
mod tests;
