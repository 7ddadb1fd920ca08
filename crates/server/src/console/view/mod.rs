//! What the pages are made of. Text that somebody else wrote goes through [`text::shown`].

pub mod backtest;
pub mod call;
pub mod chart;
pub mod diff;
pub mod explanation;
pub mod layout;
pub mod parts;
pub mod text;
