use std::sync::Arc;
use std::time::Duration;

use assent_document::Report;
use assent_protocol::Outcome;
use jiff::Timestamp;
use rust_decimal::Decimal;

use crate::Tally;
use crate::cel::{Program, Root};
use crate::policy::Approvers;

#[derive(Debug)]
pub struct Meter {
    pub id: String,
    /// `None` is for ever.
    pub window: Option<Duration>,
    pub max: Option<Decimal>,
    pub(crate) when: Option<Program>,
    /// 1 if absent.
    pub(crate) add: Option<Program>,
    pub(crate) per: Vec<Program>,
    pub(crate) escalates: bool,
    pub(crate) reason: Option<String>,
    pub(crate) approvers: Approvers,
    pub(crate) release: Release,
    pub(crate) fingerprint: u64,
    /// Its id and what it adds up. Totals are kept under this, so those of two meanings never mix.
    pub series: Arc<str>,
    /// Where its id stands in the source. The risk pack's meters stand nowhere.
    pub(crate) at: Option<usize>,
}

/// When a meter gives a charge back.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Release {
    /// If the tool was never started.
    #[default]
    NotRun,
    /// Also if it is known to have failed.
    OnError,
    Never,
}

/// One of a meter's totals, which a call reads or is charged to.
#[derive(Clone, Debug)]
pub struct MeterKey {
    pub meter: String,
    pub series: Arc<str>,
    pub window: Option<Duration>,
    /// The values that tell this total from the meter's others. They may be secret.
    pub values: Vec<String>,
    /// The values of `per`, fit to be stored and shown.
    pub shown: Vec<String>,
}

impl Meter {
    pub fn per(&self) -> Vec<String> {
        self.per.iter().map(|per| per.source.to_string()).collect()
    }

    pub fn is_built_in(&self) -> bool {
        self.at.is_none()
    }

    pub(crate) fn with_series(self) -> Self {
        let add = self.add.as_ref().map_or("1", |add| &add.source);
        let meaning = format!("{add};{}", self.per().join(";")).replace(char::is_whitespace, "").replace('\'', "\"");
        Self { series: format!("{}\n{meaning}", self.id).into(), ..self }
    }

    /// Reports it if the totals of an earlier meter with its id, and this `series` and `window`, would be wrong for it.
    pub fn check_against(&self, series: &str, window: Option<Duration>, report: &Report) {
        let change = match (window, self.window) {
            _ if series != &*self.series => "changes its `per` or `add`",
            (Some(before), now) if now.is_none_or(|now| now > before) => "lengthens its `window`",
            _ => return,
        };
        let (at, message) =
            (self.at.unwrap_or(0), format!("the meter `{}` {change}, so its stored totals would be wrong", self.id));
        report.error(at..at + self.id.len(), message, "give it a new id");
    }

    pub fn heeds_outcomes(&self) -> bool {
        self.release != Release::Never || self.counts_tokens()
    }

    pub fn is_released_by(&self, outcome: &Outcome) -> bool {
        match self.release {
            Release::NotRun => outcome.not_run,
            Release::OnError => !outcome.ok && !outcome.may_have_run,
            Release::Never => false,
        }
    }

    /// Whether what it adds comes from the value of that name, such as `params.salary`, or from inside it.
    pub fn adds_from(&self, name: &str) -> bool {
        let mut reads = self.add.iter().flat_map(|add| &add.reads);
        reads.any(|read| read.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    fn counts_tokens(&self) -> bool {
        self.add.as_ref().is_some_and(|add| add.is_just(Root::Tokens))
    }

    /// Changes a total by the outcome of a call that was charged `amount` at `charged_at`. Returns what was given back,
    /// as a negative amount, and what was added.
    pub fn settle(
        &self,
        tally: &mut Tally,
        amount: Decimal,
        charged_at: Timestamp,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Vec<Decimal> {
        let released = (self.is_released_by(outcome) && tally.release(amount, charged_at)).then_some(-amount);
        let added = outcome.tokens.filter(|tokens| self.counts_tokens() && *tokens > 0).map(Decimal::from);
        added.into_iter().for_each(|added| tally.charge(added, now, self.window));
        released.into_iter().chain(added).collect()
    }
}
