//! The lines of a private key, however they are quoted: in JSON, in code, in a diff or in a numbered listing.

use super::shell::OPERATORS;
use super::{Scan, leading, trailing};

/// Of a line that is not the key's last. A shorter word could be a command.
const SHORTEST_LINE: usize = 32;
/// Of what stands between two lines, such as quotes, indents and a line's number.
const LONGEST_GAP: usize = 80;
const HEADERS: [&str; 4] = ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"];

impl Scan<'_> {
    /// Masks the base64 that follows a key's opening line, which ends at `start`. Returns how far it has read.
    pub(super) fn find_in_pem(&mut self, start: usize) -> usize {
        if !trailing(self.before(start), 48, |c| c != '\n').contains("BEGIN ") {
            return start;
        }
        let mut rest = self.after(start);
        while HEADERS.iter().any(|header| skip_gap(rest).starts_with(header)) {
            rest = skip_gap(rest).trim_start_matches(|c| !matches!(c, '\n' | '\\'));
        }
        loop {
            let next = skip_gap(rest);
            let line = base64_line(next);
            let after = next.get(line.len()..).unwrap_or_default();
            let is_full = line.len() >= SHORTEST_LINE && line.contains(char::is_uppercase);
            let is_last = line.contains(|c: char| c.is_uppercase() || c == '=') && skip_gap(after).starts_with("END ");
            if !is_full && !is_last {
                return self.place_of(rest);
            }
            // Lines with nothing but breaks between them share one mask.
            let is_joined = self.place_of(rest) > start && skip_breaks(rest).len() == next.len();
            self.found.push(self.place_of(if is_joined { rest } else { next })..self.place_of(after));
            rest = after;
        }
    }
}

/// JSON may write a slash as `\/`.
fn base64_line(text: &str) -> &str {
    let is_in_line = |(at, c): &(usize, char)| {
        c.is_ascii_alphanumeric() || "+/=".contains(*c) || text.get(*at..).is_some_and(|rest| rest.starts_with("\\/"))
    };
    let end = text.char_indices().find(|one| !is_in_line(one)).map_or(text.len(), |(at, _)| at);
    text.get(..end).unwrap_or_default()
}

fn skip_gap(text: &str) -> &str {
    let mut rest = skip_breaks(text);
    while text.len() - rest.len() < LONGEST_GAP {
        let word = leading(crate::cut(rest, 8), |c| c.is_ascii_alphanumeric() || "+/=".contains(c));
        let passed = text.get(..text.len() - rest.len()).unwrap_or_default();
        let is_new_line = passed.contains('\n');
        let length = match rest.chars().next() {
            _ if rest.starts_with("\\/") => break,
            // After an operator come a shell's commands and files. On a new line, `>` quotes a mail.
            Some(c) if OPERATORS.contains(&c) && !is_new_line => break,
            Some(c) if word.is_empty() => c.len_utf8(),
            _ if word == "+" || (1..7).contains(&word.len()) && word.bytes().all(|c| c.is_ascii_digit()) => word.len(),
            _ => break,
        };
        rest = skip_breaks(rest.get(length..).unwrap_or_default());
    }
    rest
}

/// Line breaks may be written as `\n`, as they are in JSON.
fn skip_breaks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let backslashes = leading(crate::cut(text, 4), |c| c == '\\').len();
        match text.get(backslashes..).and_then(|escape| escape.strip_prefix(['n', 'r'])).filter(|_| backslashes > 0) {
            Some(rest) => text = rest,
            None => return text,
        }
    }
}
