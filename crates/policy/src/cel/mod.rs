//! Conditions. The `cel` crate parses them; they are type-checked and evaluated here, because a policy needs what
//! its interpreter lacks: errors at load, one exact kind of number, and a bound on work.

mod calls;
mod check;
mod eval;
mod expr;
mod names;
mod parse;
mod patterns;
mod re2;
mod regex;
mod types;
mod value;

pub use check::{Scope, compile};
pub use eval::{Evaluator, Fault};
pub use expr::{Program, Read, Root};
pub use patterns::Patterns;
pub use regex::Regex;
pub use types::{Member, Members, Text, Type};
pub use value::{Entries, Value};
