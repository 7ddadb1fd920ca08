//! Credentials that words announce: a command's flags, SQL's `PASSWORD 'x'`, and `Bearer x`.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::commands::{Arguments, PROGRAMS};
use super::names::{Kind, is_one_of};
use super::shell::OPERATORS;
use super::{Scan, leading, shapes, trailing};

const WORDS: [&str; 7] = ["--", " set ", "env ", "password", "identified ", "bearer ", "@tcp("];

static OPENINGS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let openings = WORDS.into_iter().chain(PROGRAMS.iter().map(|(program, _)| *program));
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).ascii_case_insensitive(true).build(openings).ok()
});

impl Scan<'_> {
    pub(super) fn find_phrases(&mut self) {
        let Some(openings) = &*OPENINGS else { return };
        let mut read = 0;
        for found in openings.find_iter(self.text) {
            let (start, end) = (found.start(), found.end());
            match WORDS.get(found.pattern().as_usize()).copied() {
                Some("@tcp(") => self.find_in_data_source(start),
                Some("password") => self.find_after_password(start, end),
                Some("identified ") => self.find_after_identified(end),
                Some("bearer ") => self.find_after_bearer(end),
                Some(" set ") if start >= read => read = self.find_in_command(start + 1),
                _ if start >= read && self.starts_word(start) => read = self.find_in_command(start),
                _ => {}
            }
        }
    }

    /// Reads arguments from `start` to the end of their command, or to a quoted one, which may be a command itself.
    /// Returns how far it has read.
    fn find_in_command(&mut self, mut start: usize) -> usize {
        let mut arguments = Arguments::default();
        let mut first_quote = None;
        loop {
            let value = self.value_at(start);
            let word = self.part(&value.range);
            if word.is_empty() && !value.is_quoted {
                return first_quote.unwrap_or(start);
            }
            let mut end = value.range.end + usize::from(value.is_quoted);
            // A value in quotes can follow its flag at once, as in `-p'a b'`.
            let attached = Some(self.value_at(end)).filter(|next| next.is_quoted && !value.is_quoted);
            let argument = attached.as_ref().map_or(value.range.clone(), |next| value.range.start..next.range.end);
            if let Some(found) = arguments.read(self.part(&argument)) {
                let secret = self.part(&argument).get(found.offset..).unwrap_or_default();
                let secret = secret.strip_prefix(['"', '\'']).unwrap_or(secret);
                let start = argument.end - secret.len();
                self.keep(found.name, found.kind, start..start + secret.trim_end_matches(':').len());
            }
            if let Some(next) = attached {
                end = next.range.end + 1;
            }
            if value.is_quoted && word.contains(' ') {
                first_quote = first_quote.or(Some(value.range.start));
            }
            let rest = self.after(end).trim_start_matches(|c: char| !c.is_whitespace() && !OPERATORS.contains(&c));
            let rest = rest.trim_start_matches([' ', '\t']);
            let rest = rest.strip_prefix("\\\n").map_or(rest, str::trim_start);
            start = self.place_of(rest);
        }
    }

    /// `PASSWORD 'x'` and `PASSWORD('x')` in SQL, `password x` in a `.netrc`, and `password is x` in a sentence.
    fn find_after_password(&mut self, start: usize, end: usize) {
        let rest = self.after(end);
        let Some(rest) = [" is ", " ", "("].iter().find_map(|gap| rest.strip_prefix(gap)) else { return };
        let value = self.value_at(self.place_of(rest));
        let word = self.part(&value.range);
        let mut earlier = trailing(self.before(start), 80, |_| true).split_whitespace().rev();
        let is_secret = match value.is_quoted {
            // In code, `get_password("label")` names the password that it wants.
            true => self.starts_word(start) && !self.before(start).ends_with(['_', '.']),
            false => earlier.nth(1) == Some("login") || shapes::is_mixed(word) && !shapes::is_expression(word),
        };
        if is_secret && !word.starts_with(['-', '=']) && !shapes::is_path(word) {
            self.keep("", Kind::Password, value.range);
        }
    }

    /// `IDENTIFIED BY 'x'` and `IDENTIFIED WITH plugin BY 'x'` in SQL.
    fn find_after_identified(&mut self, end: usize) {
        let words: Vec<_> = crate::cut(self.after(end), 80).splitn(4, ' ').collect();
        let before_value = match words.as_slice() {
            [by, _, ..] if is_one_of(by, &["by"]) => 1,
            [with, _, by, _] if is_one_of(with, &["with"]) && is_one_of(by, &["by"]) => 3,
            _ => return,
        };
        let value = self.value_at(end + words.iter().take(before_value).map(|word| word.len() + 1).sum::<usize>());
        if value.is_quoted || words.contains(&"BY") {
            self.keep("", Kind::Password, value.range);
        }
    }

    fn find_after_bearer(&mut self, end: usize) {
        let token = leading(self.after(end), |c| c.is_ascii_alphanumeric() || "-._~+/=".contains(c));
        if shapes::is_mixed(token) || shapes::is_random(token) {
            self.keep("", Kind::Token, end..end + token.len());
        }
    }
}
