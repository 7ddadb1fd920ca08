//! The policy language. Nothing here does I/O or reads a clock.
//!
//! Every interface judges a call with the same two functions. [`Policy::prepare`] takes the time, checks the call's
//! fields, applies rewrites and names the meter totals that it needs. [`Prepared::decide`] takes those totals and any
//! approvals, and returns the decision with the charges to make.

mod admit;
mod backtest;
mod cel;
mod clock;
mod decide;
mod edit;
mod explain;
mod fields;
mod hold;
mod index;
mod inputs;
mod issuer;
mod load;
mod masked;
mod meter;
mod meter_keys;
mod policy;
mod prepare;
mod prospect;
mod recall;
mod rewrite;
mod risk;
mod roles;
mod sandbox;
mod schema;
mod steps;
mod suite;
mod tally;

pub use backtest::Replay;
pub use decide::{ApprovalStep, Ruling, State};
pub use edit::{Edit, EditError, rules_of};
pub use hold::Hold;
pub use issuer::Issuer;
pub use masked::Masked;
pub use meter::{Meter, MeterKey};
pub use policy::Policy;
pub use prepare::{Prepared, Setting};
pub use risk::PACK as RISK_PACK;
pub use sandbox::{Receipt, Sandbox};
pub use schema::schema;
pub use suite::{Failure, Suite, SuiteResult};
pub use tally::Tally;

#[cfg(test)]
mod tests;
