use std::cell::RefCell;

use assent_protocol::{Diagnostic, Severity, quoted};

use crate::Span;

/// Past this many errors, or as many warnings, a report only counts them.
const MOST: usize = 1000;
const MOST_LISTED: usize = 12;
/// Pairs of characters, in looking for what one name was meant to be.
const MOST_COMPARED: usize = 2_000_000;
const LONGEST_COMPARED: usize = 300;
/// About a line, in bytes.
const NEARBY: usize = 80;

/// The faults found in one file.
pub struct Report<'a> {
    source: &'a str,
    is_stored: bool,
    errors: RefCell<Findings>,
    warnings: RefCell<Findings>,
}

#[derive(Default)]
struct Findings {
    kept: Vec<Finding>,
    count: usize,
}

#[derive(PartialEq)]
struct Finding {
    span: Span,
    message: String,
    suggestion: String,
}

impl<'a> Report<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, is_stored: false, errors: RefCell::default(), warnings: RefCell::default() }
    }

    /// For a text that was accepted once, perhaps by an earlier release, and has to load again.
    pub fn for_stored(source: &'a str) -> Self {
        Self { is_stored: true, ..Self::new(source) }
    }

    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    pub fn source(&self) -> &'a str {
        self.source
    }

    /// Reports a fault that leaves the text without a meaning.
    pub fn error(&self, span: Span, message: impl Into<String>, suggestion: impl Into<String>) {
        self.errors.borrow_mut().add(Finding { span, message: message.into(), suggestion: suggestion.into() });
    }

    /// Reports something that has a meaning, but surely not the one that was intended. It is an error in a new text,
    /// and none in a stored one. Every check that is added after a release has to report this way.
    pub fn mistake(&self, span: Span, message: impl Into<String>, suggestion: impl Into<String>) {
        if !self.is_stored {
            self.error(span, message, suggestion);
        }
    }

    pub fn warn(&self, span: Span, message: impl Into<String>, suggestion: impl Into<String>) {
        self.warnings.borrow_mut().add(Finding { span, message: message.into(), suggestion: suggestion.into() });
    }

    /// An error, where a value was wanted.
    pub fn fail<T>(&self, span: Span, message: impl Into<String>, suggestion: impl Into<String>) -> Option<T> {
        self.error(span, message, suggestion);
        None
    }

    /// A syntax error. Text pasted from a page often holds spaces that only look like one, and parsers stumble nearby.
    pub fn unreadable<T>(&self, span: Span, message: String, suggestion: &str) -> Option<T> {
        let start = self.source.floor_char_boundary(span.start.saturating_sub(NEARBY));
        let nearby = self.source.get(start..).unwrap_or_default().char_indices().take(2 * NEARBY);
        match nearby.map(|(at, c)| (start + at, c)).find(|(_, c)| c.is_whitespace() && !c.is_ascii()) {
            Some((at, c)) => {
                self.fail(at..at, message, format!("this is U+{:04X}, not a plain space: type it again", u32::from(c)))
            }
            None => self.fail(span, message, suggestion),
        }
    }

    /// An error about a `name` that is none of the `known` ones.
    pub fn unknown(&self, span: Span, message: String, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) {
        let suggestion = if self.is_full() { None } else { closest(name, known) };
        self.error(span, message, suggestion.unwrap_or_else(|| "declare it, or remove it here".into()));
    }

    /// Whether further errors are only counted.
    pub fn is_full(&self) -> bool {
        self.error_count() >= MOST
    }

    pub fn error_count(&self) -> usize {
        self.errors.borrow().count
    }

    /// Everything found: errors first, each kind in the order of the file.
    pub fn finish(self) -> Vec<Diagnostic> {
        let mut all = self.errors.into_inner().locate(self.source, Severity::Error);
        all.extend(self.warnings.into_inner().locate(self.source, Severity::Warning));
        all
    }
}

/// "did you mean …?", or else the names to choose from. `None` if there are none.
pub fn closest(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let mut compared = 0;
    let is_affordable = |other: &_| {
        compared +=
            (name.len().min(LONGEST_COMPARED) + 8) * (AsRef::<str>::as_ref(other).len().min(LONGEST_COMPARED) + 8);
        compared <= MOST_COMPARED
    };
    let known: Vec<_> = known.into_iter().take_while(is_affordable).collect();
    match known.iter().map(AsRef::as_ref).filter_map(|other| Some((typos(name, other)?, other))).min() {
        Some((_, other)) => Some(format!("did you mean {}?", quoted(other))),
        _ if known.is_empty() => None,
        _ => {
            let listed: Vec<_> = known.iter().take(MOST_LISTED).map(|other| quoted(other.as_ref())).collect();
            Some(format!("expected one of {}{}", listed.join(", "), if known.len() > MOST_LISTED { ", …" } else { "" }))
        }
    }
}

/// Whether `name` could be `other`, mistyped.
pub fn is_near(name: &str, other: &str) -> bool {
    typos(name, other).is_some()
}

/// How many slips lead from `other` to `name`, if few enough do. Letter case is no slip.
fn typos(name: &str, other: &str) -> Option<usize> {
    let reach = (name.len() / 3).clamp(1, 3);
    let is_comparable = other.len().abs_diff(name.len()) <= reach && other.len() < LONGEST_COMPARED;
    is_comparable
        .then(|| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase()))
        .filter(|slips| *slips <= reach)
}

impl Findings {
    fn add(&mut self, finding: Finding) {
        self.count += 1;
        if self.kept.len() < MOST {
            self.kept.push(finding);
        }
    }

    fn locate(mut self, source: &str, severity: Severity) -> Vec<Diagnostic> {
        self.kept.sort_by_key(|finding| finding.span.start);
        // What an alias repeats is checked, and found, each time.
        self.kept.dedup();
        if self.count > MOST {
            let (message, suggestion) = (format!("and {} more", self.count - MOST), "fix those above first".into());
            self.kept.push(Finding { span: source.len()..source.len(), message, suggestion });
        }
        let (mut characters, mut line, mut column) = (source.char_indices().peekable(), 1, 1);
        let locate = |Finding { span, message, suggestion }| {
            while let Some((_, passed)) = characters.next_if(|(at, _)| *at < span.start) {
                (line, column) = match passed {
                    '\u{feff}' if (line, column) == (1, 1) => (1, 1),
                    '\r' if characters.peek().is_some_and(|(_, next)| *next == '\n') => (line, column),
                    '\r' | '\n' => (line + 1, 1),
                    _ => (line, column + 1),
                };
            }
            let faulty = source.get(span).unwrap_or_default().chars().take(200);
            let length = faulty.take_while(|c| !matches!(c, '\r' | '\n')).count().max(1);
            Diagnostic { severity, message, line, column, length, suggestion }
        };
        self.kept.into_iter().map(locate).collect()
    }
}
