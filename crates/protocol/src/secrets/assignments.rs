//! Values that follow a credential's name: in a shell, a `.env` file, a header, a query, JSON, YAML, XML or code.

use super::names::{self, Kind, ends_in, is_one_of};
use super::values::Value;
use super::{Scan, leading, looks_like_a_secret, shapes, trailing};

const LONGEST_NAME: usize = 80;
/// Of the spaces that indent a name, or align its value.
const MOST_SPACES: usize = 40;

/// A credential's name in a text, and how it is joined to its value.
struct Assignment<'a> {
    name: &'a str,
    kind: Kind,
    /// The text before the name.
    before: &'a str,
    style: Style,
    /// Where the value starts.
    start: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `NAME=value`, as in a shell or a query.
    Tight,
    /// `name = value`, as in code or an INI file.
    Spaced,
    /// `name: value`, as in YAML, JSON or a header.
    Colon,
    /// `name:value`, which also occurs in the names of scripts and cloud resources.
    TightColon,
    /// `<name>value</name>`
    Element,
}

impl<'a> Scan<'a> {
    pub(super) fn find_assignments(&mut self) {
        let mut read = 0;
        for at in memchr::memchr3_iter(b'=', b':', b'>', self.text.as_bytes()) {
            if at < read {
                continue;
            }
            if self.after(at).starts_with("://") {
                read = self.find_in_url(at);
            } else if let Some(assignment) = self.assignment_at(at) {
                read = self.find_in_assignment(&assignment);
            }
        }
    }

    /// `None` unless a credential's name comes before the sign at `at`.
    fn assignment_at(&self, at: usize) -> Option<Assignment<'a>> {
        let spaces = trailing(self.before(at), MOST_SPACES, |c| c == ' ' || c == '\t').len();
        let mut written = self.before(at - spaces);
        for closing in ["]", "%5D", "\"", "'", "\\"] {
            written = written.strip_suffix(closing).unwrap_or(written);
        }
        let name = trailing(written, LONGEST_NAME, is_in_name);
        let before = written.get(..written.len() - name.len())?;
        let kind = match name {
            _ if before.ends_with(['?', '&']) || before.ends_with("&amp;") => names::kind_in_query(name)?,
            "value" | "Value" => names::kind_of(name_of_pair(before)?)?,
            "key" | "Key" if ["API ", "api ", "ecret "].iter().any(|word| before.ends_with(word)) => Kind::Token,
            _ => names::kind_of(name)?,
        };

        let rest = self.after(at);
        let sign = ["===", "==", "=>", ":=", "::", "=", ":", ">"].into_iter().find(|sign| rest.starts_with(sign))?;
        let gap = leading(rest.get(sign.len()..)?, |c| c == ' ' || c == '\t').len();
        let style = match sign {
            ">" if before.ends_with('<') && gap == 0 => Style::Element,
            ">" | "::" => return None,
            // To a shell, `TOKEN= command` runs the command.
            "=" if spaces == 0 && gap > 0 => return None,
            "=" if gap == 0 => Style::Tight,
            ":" if gap == 0 => Style::TightColon,
            ":" => Style::Colon,
            _ => Style::Spaced,
        };
        Some(Assignment { name, kind, before, style, start: at + sign.len() + gap })
    }

    /// Returns how far it has read.
    fn find_in_assignment(&mut self, assignment: &Assignment) -> usize {
        let Assignment { name, kind, start, .. } = *assignment;
        let mut value = self.value_at(start);
        if let Some(credential) = self.value_after_scheme(name, value.range.start) {
            self.mask_value(name, kind, credential.range.clone());
            return credential.range.end;
        }
        if ends_in(name, &["cookie"]) && self.part(&value.range).contains('=') {
            return self.find_in_cookies(value.range.start).max(if value.is_quoted { start } else { value.range.end });
        }
        if assignment.style == Style::Colon
            && let Some(line) = self.only_line_of_block(start)
        {
            value = line;
        }
        // The type in `password: str = "x"` stands between the name and its value.
        if shapes::is_keyword(self.part(&value.range)) && self.after(value.range.end).starts_with(" = ") {
            value = self.value_at(value.range.end + " = ".len());
        }
        let is_secret = value.is_quoted || self.is_bare_secret(assignment, &value);
        if is_secret && !ends_in(name, &["connectionstring"]) {
            self.mask_value(name, kind, value.range.clone());
        }
        // A value that is no secret may hold one, as a call with arguments does.
        if value.is_quoted { start } else { start.max(value.range.end.saturating_sub(2 * LONGEST_NAME)) }
    }

    /// Whether a value without quotes is a secret, and no variable, expression or word of a sentence.
    fn is_bare_secret(&self, assignment: &Assignment, value: &Value) -> bool {
        let Assignment { name, kind, before, style, .. } = *assignment;
        let (word, after) = (self.part(&value.range), self.after(value.range.end));
        let is_in_capitals = !name.contains(char::is_lowercase);
        let is_identifier = word.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
        match style {
            Style::Element => after.starts_with("</"),
            Style::Tight if is_in_capitals => {
                !(shapes::is_expression(word) && word.contains('(') && after.starts_with(['"', '\'', ')']))
            }
            _ if shapes::is_expression(word) || word.starts_with(['=', '-']) => false,
            Style::Tight => {
                let is_argument =
                    after.starts_with([',', ')']) && before.ends_with(['(', ' ', ',']) && !name.contains('.');
                !(is_identifier && (is_argument || word == name))
            }
            Style::TightColon => {
                is_header(name) || kind != Kind::Token && !before.ends_with(':') && shapes::is_mixed(word)
            }
            _ if shapes::is_mixed(word) => true,
            _ if !starts_a_line(before) || !ends_a_line(after) => false,
            // A line such as `PASS: TestName` reports on a test.
            Style::Colon => !(name == "PASS" || word.eq_ignore_ascii_case(name) && !is_in_capitals),
            Style::Spaced => {
                is_in_capitals || kind != Kind::Token && !word.contains('_') && names::kind_of(word).is_none()
            }
        }
    }

    /// The value of YAML's `name: |`, which is on the next line.
    fn only_line_of_block(&self, start: usize) -> Option<Value> {
        let rest = self.after(start).strip_prefix(['|', '>'])?;
        let rest = rest.strip_prefix('-').unwrap_or(rest).trim_start_matches('\r').strip_prefix("\n ")?;
        let value = self.value_at(self.place_of(rest.trim_start_matches(' ')));
        Some(value)
            .filter(|value| shapes::is_mixed(self.part(&value.range)) && ends_a_line(self.after(value.range.end)))
    }

    /// Finds a secret that is the second of two arguments, as in `getenv("API_KEY", "x")` and `login("ann", "x")`.
    pub(super) fn find_pairs(&mut self) {
        for at in memchr::memchr_iter(b',', self.text.as_bytes()) {
            let Some(written) = self.before(at).strip_suffix(['"', '\'']) else { continue };
            let name = trailing(written, LONGEST_NAME, is_in_name);
            let opening = written.get(..written.len() - name.len()).unwrap_or_default();
            let is_first = ["(\"", "('", "(\"#", "('#"].iter().any(|start| opening.ends_with(start));
            let kind = if is_first { names::kind_of(name) } else { None }
                .or_else(|| is_login(written).then_some(Kind::Password));
            let rest = self.after(at + 1).trim_start_matches(' ');
            if let Some(kind) = kind
                && let Some(value) = self.quoted_at(self.place_of(rest))
                && looks_like_a_secret(self.part(&value.range))
            {
                self.mask_value(name, kind, value.range);
            }
        }
    }

    /// Masks each value of `a=b; c=d`. Returns how far it has read.
    fn find_in_cookies(&mut self, mut start: usize) -> usize {
        loop {
            let name = leading(self.after(start), is_in_name);
            if !self.after(start + name.len()).starts_with('=') {
                return start;
            }
            let value = self.value_at(start + name.len() + 1);
            if !is_one_of(name, &["path", "domain", "expires", "max-age", "samesite"]) {
                self.mask_value(name, Kind::Token, value.range.clone());
            }
            let Some(rest) = self.after(value.range.end).strip_prefix(';') else { return value.range.end };
            start = self.place_of(rest.trim_start_matches(' '));
        }
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// Whether the text ends inside the user's name of `login("ann` or `auth=("ann`.
fn is_login(text: &str) -> bool {
    let user = trailing(text, LONGEST_NAME, |c| c != '"' && c != '\'');
    let call = text.get(..text.len() - user.len()).and_then(|start| start.strip_suffix(['"', '\'']));
    call.is_some_and(|call| ["login(", "auth=(", "Auth("].iter().any(|start| call.ends_with(start)))
}

fn is_header(name: &str) -> bool {
    is_one_of(name, &["authorization", "private-token", "api-key", "apikey"])
        || name.starts_with("X-")
        || name.starts_with("x-")
}

/// The `NAME` in the text before the last word of `name: NAME, value`.
fn name_of_pair(before: &str) -> Option<&str> {
    let near = trailing(before, 2 * LONGEST_NAME, |_| true);
    let mut words = near.rsplit(|c| !is_in_name(c)).filter(|word| !word.is_empty());
    let name = words.next()?;
    is_one_of(words.next()?, &["name", "key"]).then_some(name)
}

/// A quote or an escaped line break counts too, as in `-H "X-Api-Key: x"`.
fn starts_a_line(before: &str) -> bool {
    let indent = trailing(before, MOST_SPACES, |c| matches!(c, ' ' | '\t' | '-' | '+'));
    let above = before.get(..before.len() - indent.len()).unwrap_or_default();
    above.is_empty() || above.ends_with(['\n', '"', '\'']) || above.ends_with("\\n")
}

fn ends_a_line(after: &str) -> bool {
    after.is_empty() || ["\n", "\r", "\\n", "\\r", "\"", "'", " #"].iter().any(|end| after.starts_with(end))
}
