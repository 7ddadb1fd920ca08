//! The files that people write by hand: policies, their tests and gateway configs.
//!
//! A file is parsed into [`Node`]s that remember where they stand. Reading a node as something that it is not adds to
//! a [`Report`] and goes on, so that every fault of a file is reported together.

mod node;
mod parse;
mod read;
mod render;
mod report;
mod write;

pub use node::{Kind, Node, Span};
pub use parse::parse;
pub use read::Keys;
pub use render::render;
pub use report::{Report, closest, is_near};
pub use write::{block, flow};
