//! The detector of credentials. It knows one by its format, such as `ghp_…`, or by its context, such as `PASSWORD=…`.
//!
//! A mask covers only the secret's own characters. It leaves whatever a shell would run, and wherever a URL or a path
//! leads, because an approver has to see those. Each search takes time in proportion to its text.

mod assignments;
mod commands;
mod formats;
mod json;
mod names;
mod pem;
mod phrases;
mod quoting;
mod shapes;
mod shell;
mod urls;
mod values;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

pub use json::{replace_entries, replace_items};
pub use names::names_a_credential;

use crate::Object;

/// What stands in place of a secret.
pub const MASK: &str = "[secret]";
/// No shorter text has room for a secret beside what marks it as one.
const SHORTEST_TEXT: usize = 5;

/// Masks the credentials in one document, such as a call's arguments.
pub struct Detector<'a> {
    document: Document<'a>,
    /// The variables that the document runs as commands, as `eval "$X"` does. Few documents need them looked for.
    commands: OnceCell<HashSet<String>>,
}

enum Document<'a> {
    Text(&'a str),
    Values(&'a Object),
}

/// The search of one text.
struct Scan<'a> {
    text: &'a str,
    detector: &'a Detector<'a>,
    found: Vec<Range<usize>>,
    /// The places of the operators that a shell would act on. Few texts need them looked for.
    operators: OnceCell<Vec<usize>>,
}

/// The text with its credentials masked. `None` if it has none.
pub fn mask_text(text: &str) -> Option<String> {
    Detector { document: Document::Text(text), commands: OnceCell::new() }.mask_text(text)
}

/// Whether the value is unlike a plain word or a path, as most secrets are.
pub fn looks_like_a_secret(value: &str) -> bool {
    (shapes::is_mixed(value) || shapes::is_random(value)) && !shapes::is_path(value)
}

impl<'a> Detector<'a> {
    /// A detector for the values of `document`, which it reads as each other's context.
    pub fn new(document: &'a Object) -> Self {
        Self { document: Document::Values(document), commands: OnceCell::new() }
    }

    fn mask_text(&self, text: &str) -> Option<String> {
        masked(text, self.find(text))
    }

    /// The places of the secrets in `text`, in no order. They may overlap.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut scan = Scan { text, detector: self, found: Vec::new(), operators: OnceCell::new() };
        if text.len() >= SHORTEST_TEXT {
            scan.find_formats();
            scan.find_assignments();
            scan.find_pairs();
            scan.find_phrases();
        }
        scan.found
    }

    /// Whether the document runs the variable `name` as a command.
    fn runs(&self, name: &str) -> bool {
        let commands = self.commands.get_or_init(|| match self.document {
            Document::Text(text) => shell::variables_run_by(text).map(str::to_owned).collect(),
            Document::Values(values) => shell::variables_run_in(values).into_iter().map(str::to_owned).collect(),
        });
        commands.contains(name)
    }
}

impl<'a> Scan<'a> {
    fn before(&self, at: usize) -> &'a str {
        self.text.get(..at).unwrap_or_default()
    }

    fn after(&self, at: usize) -> &'a str {
        self.text.get(at..).unwrap_or_default()
    }

    fn part(&self, range: &Range<usize>) -> &'a str {
        self.text.get(range.clone()).unwrap_or_default()
    }

    /// Where `rest`, an end of the text, starts.
    fn place_of(&self, rest: &str) -> usize {
        self.text.len() - rest.len()
    }

    /// Whether a shell that reads the whole text would end a command, or redirect one, within `range`.
    fn has_operator_in(&self, range: &Range<usize>) -> bool {
        let operators = self.operators.get_or_init(|| quoting::unquoted_operators(self.text));
        operators.get(operators.partition_point(|at| *at < range.start)).is_some_and(|at| range.contains(at))
    }

    /// Whether a word starts here. An escape such as `\n` or `%20` ends the word before it.
    fn starts_word(&self, at: usize) -> bool {
        match self.before(at).as_bytes() {
            [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
            [.., last] => !last.is_ascii_alphanumeric(),
            [] => true,
        }
    }
}

/// The longest start of `text` whose characters all pass `test`.
fn leading(text: &str, test: impl Fn(char) -> bool) -> &str {
    text.split(|c| !test(c)).next().unwrap_or_default()
}

/// The longest end of `text`, of at most `most` bytes, whose characters all pass `test`.
fn trailing(text: &str, most: usize, test: impl Fn(char) -> bool) -> &str {
    let near = text.get(text.ceil_char_boundary(text.len().saturating_sub(most))..).unwrap_or_default();
    near.rsplit(|c| !test(c)).next().unwrap_or_default()
}

/// `None` if there is nothing to mask.
fn masked(text: &str, mut secrets: Vec<Range<usize>>) -> Option<String> {
    secrets.retain(|secret| !secret.is_empty());
    if secrets.is_empty() {
        return None;
    }
    secrets.sort_unstable_by_key(|secret| secret.start);
    let mut shown = String::with_capacity(text.len());
    let mut copied = 0;
    for secret in secrets {
        if shown.is_empty() || secret.start > copied {
            shown.push_str(text.get(copied..secret.start).unwrap_or_default());
            shown.push_str(MASK);
        }
        copied = copied.max(secret.end);
    }
    shown.push_str(text.get(copied..).unwrap_or_default());
    Some(shown)
}

#[cfg(test)]
mod tests;
