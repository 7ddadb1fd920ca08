//! What commands print. Text that others wrote is shown with its control characters escaped.

use std::io::Write;

use anyhow::Result;
use assent_protocol::admin::List;
use assent_protocol::{Decision, Explanation, Json, Page, RuleResult, printable};
use jiff::Timestamp;
use serde::Serialize;

/// Prints a line for the person at the terminal. Unlike `eprintln!`, it does not panic if nobody reads it.
macro_rules! note {
    ($($parts:tt)*) => { $crate::output::to_stderr(&(format!($($parts)*) + "\n")) };
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

/// The pipe that a feed was written to is closed, as by `head`. That is no fault.
#[derive(Debug, thiserror::Error)]
#[error("the output is closed")]
pub struct ReaderLeft;

impl Output {
    /// `value` as JSON, or else the lines that `text` makes of it.
    pub fn show<T: Serialize>(self, value: &T, text: impl FnOnce(&T) -> Vec<String>) -> Result<()> {
        if self.json { json(value) } else { lines(text(value)) }
    }

    pub fn say<T: Serialize>(self, value: &T, line: impl Into<String>) -> Result<()> {
        self.show(value, |_| vec![line.into()])
    }

    /// For a change that has nothing to show.
    pub fn done(self, line: &str) -> Result<()> {
        self.say(&serde_json::json!({"ok": true}), line)
    }

    pub fn list<T: Serialize, const N: usize>(
        self,
        list: &List<T>,
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(list, |list| table(headings, list.items.iter().map(row)))
    }

    pub fn page<T: Serialize, const N: usize>(
        self,
        page: &Page<T>,
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(page, |page| table(headings, page.items.iter().map(row)))?;
        page.next
            .iter()
            .filter(|_| !self.json)
            .for_each(|next| note!("There is more: add --cursor {}", printable(next)));
        Ok(())
    }
}

pub fn to_stderr(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}

pub fn json(value: &impl Serialize) -> Result<()> {
    lines(serde_json::to_string_pretty(value)?.lines().map(str::to_owned))
}

pub fn lines(lines: impl IntoIterator<Item = String>) -> Result<()> {
    raw(lines.into_iter().map(|line| printable(&line) + "\n").collect::<String>().as_bytes())
}

/// Prints a command's result. If nobody reads it, the command goes on, since its exit status is its verdict.
pub fn raw(bytes: &[u8]) -> Result<()> {
    stream(bytes).or_else(|error| if error.is::<ReaderLeft>() { Ok(()) } else { Err(error) })
}

/// Prints a part of a feed, which ends with [`ReaderLeft`] when nobody reads it any more.
pub fn stream(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
        written => Ok(written?),
    }
}

pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> =
        [headings.map(str::to_owned)].into_iter().chain(rows).map(|row| row.map(|cell| printable(&cell))).collect();
    let mut widths = [0; N];
    rows.iter().for_each(|row| {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().clamp(*width, 60))
    });
    let line = |row: [String; N]| {
        row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>().trim_end().to_owned()
    };
    rows.into_iter().map(line).collect()
}

/// A label and its value on each line. Those without a value are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Vec<String> {
    facts.into_iter().filter_map(|(label, value)| Some(format!("{label:10} {}", value?))).collect()
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn explanation(Explanation { decision, rules }: &Explanation) -> Vec<String> {
    let Decision { verdict, code, reason, rule, impact, parameters, observed, .. } = decision;
    let mut lines = facts([
        ("verdict", Some(format!("{verdict} ({code})"))),
        ("observed", observed.as_ref().map(|real| format!("{} ({})", real.verdict, real.code))),
        ("rule", rule.clone()),
        ("reason", Some(reason.clone())),
        ("arguments", parameters.clone().map(|parameters| Json::Object(parameters).to_string())),
        ("policy", (decision.policy_version > 0).then(|| format!("version {}", decision.policy_version))),
        ("impact", Some(impact.to_string())),
    ]);
    lines.extend((!rules.is_empty()).then(String::new));
    for rule in rules {
        let result = match rule.result {
            RuleResult::Matched => "matched",
            RuleResult::NotMatched => "no match",
            RuleResult::OtherRoles => "other roles",
            RuleResult::Failed => "failed",
            RuleResult::NotReached => "not reached",
            RuleResult::Unknown => "unknown",
        };
        lines.push(format!("{result:12} {} ({})", rule.id, rule.effect));
        let when =
            rule.when.iter().map(|when| format!("when {}", when.split_whitespace().collect::<Vec<_>>().join(" ")));
        let values = rule.values.iter().map(|(name, value)| format!("{name} = {value}"));
        lines.extend(when.chain(values).chain(rule.error.clone()).map(|detail| format!("{:14} {detail}", "")));
    }
    lines
}
