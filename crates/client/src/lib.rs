//! What a tool's author depends on: a client of the service, and the verifier of its verdicts.
//!
//! ```no_run
//! # async fn refund() -> Result<(), Box<dyn std::error::Error>> {
//! use std::time::Duration;
//!
//! use assent_client::{Api, Client, protocol::{Call, Outcome}};
//!
//! let client = Client::new(Api::new("https://assent.example.com", "assent_agent_…")?, "acme")?;
//! let call = Call {
//!     action: "refund.execute".into(),
//!     resource: Some("TX-456".into()),
//!     parameters: [("amount".into(), 40.into())].into(),
//!     ..Call::default()
//! };
//! let permit = client.authorize(call, Duration::ZERO).await?;
//! // Run the tool with `permit.arguments()`, then:
//! client.report(permit.decision_id(), &Outcome::OK).await?;
//! # Ok(()) }
//! ```

mod api;
mod clearance;
mod client;
mod error;
pub mod http;
mod replay;
mod reporter;
mod tool_error;
mod verifier;

pub use api::{Api, Request};
pub use assent_protocol as protocol;
pub use assent_verdict::{Authentic, Bindings, BindingsError, Claims, Clock, Failure, VerifyError};
pub use clearance::{Clearance, Permit};
pub use client::Client;
pub use error::Error;
pub use reporter::Report;
pub use reqwest::{Method, Response, Url};
pub use tool_error::ToolError;
pub use verifier::Verifier;
