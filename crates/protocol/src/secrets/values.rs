//! Where a value ends in a text, and how much of it a mask may cover.

use std::ops::Range;

use super::names::{Kind, ends_in, is_one_of};
use super::shell::{self, OPERATORS};
use super::{Detector, Scan, leading, shapes, trailing};

/// How much of a line is read to tell whether a quote opens a value or closes something else.
const REACH: usize = 400;
/// The words that say how the credential after them is to be read.
const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "apikey", "key", "negotiate", "ntlm", "ssws", "oauth"];

const QUOTES: [&str; 6] = ["\"\"\"", "'''", "\"", "'", "\\\"", "\\'"];

/// A value in a text, without its quotes.
pub(super) struct Value {
    pub range: Range<usize>,
    pub is_quoted: bool,
}

impl Scan<'_> {
    /// The value that starts at `start`.
    pub(super) fn value_at(&self, start: usize) -> Value {
        self.quoted_at(start).unwrap_or_else(|| {
            let rest = self.after(start).trim_start_matches(['"', '\'']);
            let start = self.place_of(rest);
            Value { range: start..start + word_length(rest), is_quoted: false }
        })
    }

    /// The credential at `start`, after its scheme if it has one, as in `Bearer x`.
    pub(super) fn value_after_scheme(&self, name: &str, start: usize) -> Option<Value> {
        let near = crate::cut(self.after(start), REACH);
        let scheme = leading(near, |c| c.is_ascii_alphabetic() || c == '-');
        let rest = near.get(scheme.len()..)?.strip_prefix(' ')?.trim_start_matches(' ');
        let is_scheme = is_one_of(scheme, SCHEMES)
            || ends_in(name, &["authorization"]) && shapes::is_random(leading(rest, |c| !" \"'\n".contains(c)));
        is_scheme.then(|| self.value_at(start + near.len() - rest.len())).filter(|value| !value.is_quoted)
    }

    /// Masks the value of `name`, unless it is no secret after all.
    pub(super) fn mask_value(&mut self, name: &str, kind: Kind, range: Range<usize>) {
        let value = self.part(&range);
        let is_plain_path = ends_in(name, &["secret"]) && shapes::is_path(value) && !shapes::is_mixed(value);
        if !shapes::is_placeholder(value) && !shapes::is_keyword(value) && !is_plain_path {
            self.found.push(range.start..range.start + self.detector.secret_length(name, kind, value));
        }
    }

    pub(super) fn quoted_at(&self, start: usize) -> Option<Value> {
        // A letter before the quote says how to read the string, as in Python's `b"x"` and SQL's `N'x'`.
        let rest = self.after(start).strip_prefix(['b', 'r', 'u', 'N', 'E']).unwrap_or(self.after(start));
        let quote = QUOTES.into_iter().find(|quote| rest.starts_with(quote))?;
        let inside = rest.get(quote.len()..)?;
        let is_escaped = |at: usize| {
            quote == "\"" && trailing(inside.get(..at).unwrap_or_default(), 8, |c| c == '\\').len() % 2 == 1
        };
        let length = inside.match_indices(quote).map(|(at, _)| at).find(|at| !is_escaped(*at))?;
        let range = self.place_of(inside)..self.place_of(inside) + length;
        let content = self.part(&range);
        // In `echo 'password='; reboot; echo ''` the quote closes a string, and commands come after it.
        let may_close = trailing(self.before(start), REACH, |c| c != '\n').matches(quote).count() % 2 == 1;
        let holds_commands = content.contains(OPERATORS) && (may_close || self.has_operator_in(&range));
        let is_no_value = content.contains('\n') || holds_commands || may_close && content.starts_with([' ', ',', ')']);
        (!is_no_value).then_some(Value { range, is_quoted: true })
    }
}

impl Detector<'_> {
    /// How many bytes at the start of `value` are secret, given that its `name` announces a credential of this kind.
    pub(super) fn secret_length(&self, name: &str, kind: Kind, value: &str) -> usize {
        let is_secret = match kind {
            Kind::Password => true,
            Kind::Token if is_one_of(name, &["token"]) && shapes::is_asset(value) => false,
            Kind::Token => !(shapes::is_path(value) || shapes::is_common_currency(value)),
            Kind::Ambiguous => !(shapes::is_path(value) || shapes::is_keyword(value) || is_count(value)),
            Kind::Possible => shapes::is_random(value) && !shapes::is_asset(value) && !shapes::is_base58_address(value),
        };
        let is_command = || !shell::is_inert(value) && (shell::is_command_line(value) || self.runs(name));
        if is_secret && !shapes::is_reference(value) && !is_command() { shell::maskable_length(value) } else { 0 }
    }
}

fn is_count(value: &str) -> bool {
    value.len() < 4 && value.bytes().all(|c| c.is_ascii_digit())
}

/// The length of the unquoted value that `text` starts with. It goes on past `;` or `&` only into more of a password.
pub(super) fn word_length(text: &str) -> usize {
    let mut length = piece_length(text);
    while let Some(rest) = text.get(length..).and_then(|rest| rest.strip_prefix(OPERATORS)) {
        let (piece, after) = rest.split_at_checked(piece_length(rest)).unwrap_or_default();
        let has_arguments = after.starts_with([' ', '\t']) && !piece.contains(['!', '@', '#', '%', '^']);
        if !shell::is_noise(piece) || has_arguments {
            break;
        }
        length += 1 + piece.len();
    }
    text.get(..length).unwrap_or_default().trim_end_matches([',', ')', '}', ']']).len()
}

/// Up to white space, a quote, an operator, an escaped line break, a command, or a comma before the next pair.
fn piece_length(text: &str) -> usize {
    let ends_here = |(at, c): &(usize, char)| {
        let rest = text.get(at + c.len_utf8()..).unwrap_or_default();
        match c {
            '\\' => !rest.starts_with(|next: char| next.is_ascii_graphic() && !"nrt\"'\\".contains(next)),
            '$' => rest.starts_with('('),
            ',' => {
                let name = leading(rest, |c| c.is_ascii_alphanumeric() || "_.-".contains(c));
                !name.is_empty() && rest.get(name.len()..).is_some_and(|rest| rest.starts_with(['=', ':']))
            }
            _ => c.is_whitespace() || matches!(c, '"' | '\'' | '`') || OPERATORS.contains(c),
        }
    };
    text.char_indices().find(ends_here).map_or(text.len(), |(at, _)| at)
}
