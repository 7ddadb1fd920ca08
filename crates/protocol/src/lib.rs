//! The types that cross the wire between an interceptor, the service and an admin.

#[macro_use]
mod words;

pub mod admin;
mod approval;
mod call;
mod decision;
mod duration;
mod glob;
mod impact;
mod json;
mod limits;
mod log;
mod number;
mod object;
mod problem;
mod prospect;
mod record;
pub mod secrets;
mod strict;
mod text;
mod trial;
mod user;

pub use approval::{Approval, ApprovalFilter, ApprovalLink, ApprovalNote, ApprovalStatus, Ask, AskKind, Settlement};
pub use call::{Annotations, Call, CallError};
pub use decision::{
    Code, Decision, Decisions, Explanation, Observed, Outcome, Redeem, Redeemed, RuleResult, RuleTrace, Verdict,
};
pub use duration::parse_duration;
pub use glob::Glob;
pub use impact::{BlastRadius, Externality, Impact, ImpactSource, Reversibility, Verb};
pub use json::{Json, JsonError, object_size};
pub use limits::Limits;
pub use log::{EntriesQuery, LogState, Proof, Prune};
pub use number::Number;
pub use object::Object;
pub use problem::{Diagnostic, Problem, Severity};
pub use prospect::{Offer, Offers, Prospect, Prospects};
pub use record::{
    ActRecord, Charge, DecisionFilter, DecisionRecord, FilterValues, OutcomeRecord, Page, Record, RecordKind, Shadowed,
};
pub use strict::read_strictly;
pub use text::{cut, fold, printable, quoted};
pub use trial::{Backtest, Change, Changes, Example, ShadowReport, Unjudged};
pub use user::{Identify, Identity, Issuer, User};
pub use words::{NewWord, UnknownWord, Word};
