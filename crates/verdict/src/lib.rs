//! The signed verdict: what it binds, how it is signed and how it is verified. Also the log's proofs.
//!
//! Nothing here does I/O or reads a clock.

mod bindings;
mod bound;
mod checkpoint;
mod claims;
mod error;
mod export;
mod keys;
pub mod merkle;
mod token;

pub use bindings::{Bindings, BindingsError};
pub use bound::{Bound, Secrets};
pub use checkpoint::{Checkpoint, LogKey, decode_hash, encode_hash};
pub use claims::Claims;
pub use error::{Failure, VerifyError};
pub use export::{ExportVerifier, Line, LogError, Verified, write_record};
pub use jsonwebtoken::jwk::JwkSet;
pub use keys::{KeySet, PublicKey, Signer};
pub use token::{Authentic, Clock, Token};

#[cfg(test)]
mod tests;
