//! Credentials that words announce: a command's flags, SQL's `PASSWORD 'x'`, and `Bearer x`.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::commands::{Arguments, PROGRAMS};
use super::names::{Kind, is_one_of};
use super::shell::OPERATORS;
use super::{Scan, leading, shapes, trailing};

const WORDS: [&str; 11] = [
    "--",
    " set ",
    "env ",
    "setx ",
    "password",
    "requirepass",
    "-securestring ",
    "identified ",
    "bearer ",
    "echo ",
    "@tcp(",
];

static OPENINGS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let openings = WORDS.into_iter().chain(PROGRAMS.iter().map(|(program, _)| *program));
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).ascii_case_insensitive(true).build(openings).ok()
});

/// Where a command that has been read lies.
struct Command {
    end: usize,
    /// The start of its first argument that may be a command itself, as in `ssh host "mysql -px"`.
    inner: Option<usize>,
}

impl Scan<'_> {
    pub(super) fn find_phrases(&mut self) {
        let Some(openings) = &*OPENINGS else { return };
        let (mut commands_read, mut values_read) = (0, 0);
        // How much may still be read a second time, as a command inside another.
        let mut spare = 2 * self.text.len();
        for found in openings.find_iter(self.text) {
            let (start, end) = (found.start(), found.end());
            let command_start = start + usize::from(self.after(start).starts_with(' '));
            match WORDS.get(found.pattern().as_usize()).copied() {
                Some("@tcp(") => self.find_in_data_source(start),
                Some("password" | "requirepass") if start < values_read => {}
                Some("password" | "requirepass") => values_read = self.find_after_password(start, end),
                Some("-securestring ") => self.find_in_quotes(end),
                Some("identified ") => self.find_after_identified(end),
                Some("bearer ") => self.find_after_bearer(end),
                Some("echo ") => self.find_after_echo(end),
                _ if start >= commands_read && self.starts_word(command_start) => {
                    let Command { end, inner } = self.find_in_command(command_start);
                    let inner = inner.filter(|inner| end - inner <= spare);
                    commands_read = inner.unwrap_or(end);
                    spare -= end - commands_read;
                }
                _ => {}
            }
        }
    }

    /// Reads arguments from `start` to the end of their command.
    fn find_in_command(&mut self, mut start: usize) -> Command {
        let mut arguments = Arguments::default();
        let mut inner = None;
        loop {
            let value = self.value_at(start);
            if let Some(rest) = after_other_than_a_word(self.after(start)).filter(|_| !value.is_quoted) {
                inner = inner.or(Some(start + 1));
                start = self.place_of(next_argument(rest));
                continue;
            }
            let word = self.part(&value.range);
            if word.is_empty() && !value.is_quoted {
                return Command { end: start, inner };
            }
            let mut end = value.range.end + usize::from(value.is_quoted);
            // A value in quotes can follow its flag at once, as in `-p'a b'`.
            let attached = Some(self.value_at(end)).filter(|next| next.is_quoted && !value.is_quoted);
            let argument = attached.as_ref().map_or(value.range.clone(), |next| value.range.start..next.range.end);
            if let Some(found) = arguments.read(self.part(&argument)) {
                let secret = self.part(&argument).get(found.offset..).unwrap_or_default();
                let secret = secret.strip_prefix(['"', '\'']).unwrap_or(secret);
                let start = argument.end - secret.len();
                self.mask_value(found.name, found.kind, start..start + secret.trim_end_matches(':').len());
            }
            if let Some(next) = attached {
                end = next.range.end + 1;
            }
            if value.is_quoted && word.contains(' ') {
                inner = inner.or(Some(value.range.start));
            }
            start = self.place_of(next_argument(self.after(end)));
        }
    }

    /// `PASSWORD 'x'` and `PASSWORD('x')` in SQL, `password x` in a `.netrc`, and `password is x` in a sentence.
    /// Returns how far it has read.
    fn find_after_password(&mut self, start: usize, end: usize) -> usize {
        let rest = self.after(end);
        let Some(rest) = [" is ", " ", "("].iter().find_map(|gap| rest.strip_prefix(gap)) else { return end };
        let value = self.value_at(self.place_of(rest));
        let word = self.part(&value.range);
        let mut earlier = trailing(self.before(start), 80, |_| true).split_whitespace().rev();
        let is_secret = match value.is_quoted {
            // In code, `get_password("label")` names the password that it wants.
            true => {
                self.starts_word(start) && !self.before(start).ends_with(['_', '.'])
                    || shapes::is_mixed(word) && !word.contains(' ')
            }
            false => earlier.nth(1) == Some("login") || shapes::is_mixed(word) && !shapes::is_expression(word),
        };
        if is_secret && !word.starts_with(['-', '=']) && !shapes::is_path(word) {
            self.mask_value("", Kind::Password, value.range.clone());
        }
        if value.is_quoted { end } else { value.range.end }
    }

    fn find_in_quotes(&mut self, start: usize) {
        if let Some(value) = self.quoted_at(start) {
            self.mask_value("", Kind::Password, value.range);
        }
    }

    /// `echo x | sudo -S` and `echo x | docker login --password-stdin`.
    fn find_after_echo(&mut self, end: usize) {
        let value = self.value_at(if self.after(end).starts_with("-n ") { end + "-n ".len() } else { end });
        let rest = crate::cut(self.after(value.range.end), 200).trim_start_matches(['"', '\'', ' ']);
        let reader = leading(rest.strip_prefix('|').unwrap_or_default(), |c| c != '\n' && !OPERATORS.contains(&c));
        if reads_a_password(reader, self.part(&value.range)) {
            // `chpasswd` reads `user:password`.
            let user = self.part(&value.range).find(':').filter(|_| reader.contains("chpasswd")).map_or(0, |at| at + 1);
            self.mask_value("", Kind::Password, value.range.start + user..value.range.end);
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
            self.mask_value("", Kind::Password, value.range);
        }
    }

    fn find_after_bearer(&mut self, end: usize) {
        let token = leading(self.after(end), |c| c.is_ascii_alphanumeric() || "-._~+/=".contains(c));
        if shapes::is_mixed(token) || shapes::is_random(token) {
            self.mask_value("", Kind::Token, end..end + token.len());
        }
    }
}

/// What follows the redirection, the substitution or the string of several lines that `text` starts with.
fn after_other_than_a_word(text: &str) -> Option<&str> {
    if let Some(inside) = text.strip_prefix("$(") {
        return inside.get(crate::cut(inside, 200).find(')')? + 1..);
    }
    if let Some(target) = text.strip_prefix('>') {
        return Some(target.trim_start_matches(['>', '&']));
    }
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    text.get(1..)?.split_once(quote).filter(|(inside, _)| inside.contains('\n')).map(|(_, rest)| rest)
}

/// Skips what is left of an argument, and the space after it.
fn next_argument(text: &str) -> &str {
    let rest = text.trim_start_matches(|c: char| !c.is_whitespace() && !OPERATORS.contains(&c));
    let rest = rest.trim_start_matches([' ', '\t']);
    rest.strip_prefix("\\\n").map_or(rest, str::trim_start)
}

/// Whether the command takes `input` from its pipe as a password, and not as something to run.
fn reads_a_password(command: &str, input: &str) -> bool {
    let words: Vec<_> = command.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
    match words.as_slice() {
        // When it needs no password, it passes the input on to its command.
        ["sudo", "-S", rest @ ..] => !input.contains(' ') && !rest.iter().any(|word| word.ends_with("sh")),
        ["chpasswd", ..] | ["sudo", "chpasswd", ..] => true,
        _ => words.contains(&"login") && (words.contains(&"--password-stdin") || words.contains(&"--with-token")),
    }
}
