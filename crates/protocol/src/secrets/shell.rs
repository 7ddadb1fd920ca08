//! Telling a command from a secret. A mask that covered a command would hide it from whoever approves the call.

use std::collections::HashSet;

use super::names::is_one_of;
use super::shapes::is_mixed;
use super::{leading, trailing};
use crate::{Json, Object};

/// The characters with which a shell ends one command, or redirects it.
pub(super) const OPERATORS: [char; 5] = [';', '&', '|', '<', '>'];
/// How far before and after a variable its command is read.
const REACH: usize = 120;
/// The names of arguments whose text is run.
const COMMAND_ARGUMENTS: &[&str] = &["command", "cmd", "script", "run", "shell", "code"];

/// Whether the text has the flags, paths or pipes of a command line. A passphrase has none.
pub(super) fn is_command_line(text: &str) -> bool {
    let is_flag = |word: &str| {
        let name = word.strip_prefix("--").or(word.strip_prefix('-'));
        name.is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    let is_shell = |word: &str| {
        matches!(word, "|" | "||" | "&&" | ";" | ">" | ">>" | "~")
            || is_flag(word)
            || ["/", "~/", "./", "http://", "https://"].iter().any(|start| word.starts_with(start))
    };
    // The words on the lines of a key are base64, which can start with a slash.
    let arguments = text.lines().flat_map(|line| line.split_ascii_whitespace().skip(1));
    arguments.into_iter().any(is_shell) || is_piped_to_a_shell(text) || text.contains("$IFS") || text.contains("${IFS")
}

/// Whether no shell could take the text for anything but one meaningless word.
pub(super) fn is_inert(text: &str) -> bool {
    is_mixed(text) && text.len() >= 12 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_+=".contains(c))
}

/// How much of a secret's text a mask may cover: all of it, up to a command inside it or a step out of a folder.
pub(super) fn maskable_length(text: &str) -> usize {
    let substitution = text.find("$(").filter(|start| text.rfind(')').is_some_and(|end| end > *start));
    let backticks = text.find('`').filter(|start| {
        let inside = text.get(start + 1..).and_then(|rest| rest.rsplit_once('`'));
        inside.is_some_and(|(inside, _)| inside.contains([' ', '`']) || !is_noise(inside))
    });
    [substitution, backticks, text.find("/..")].into_iter().flatten().min().unwrap_or(text.len())
}

/// Whether what follows an operator is more of a password, as in `p&S5w0rd`, and no command or next pair.
pub(super) fn is_noise(word: &str) -> bool {
    let has = |text: &str, test: fn(&u8) -> bool| text.bytes().any(|byte| test(&byte));
    let has_inner_capital = has(word.get(1..).unwrap_or_default(), u8::is_ascii_uppercase);
    let is_scrambled = match has(word, u8::is_ascii_digit) {
        true => has(word, u8::is_ascii_uppercase) || word.starts_with(|c: char| c.is_ascii_digit()),
        false => has_inner_capital && has(word, u8::is_ascii_lowercase),
    };
    let name = leading(word, |c| c.is_ascii_alphanumeric() || "_-.%[]".contains(c));
    let is_pair = word.get(name.len()..).is_some_and(|rest| rest.starts_with('='));
    let is_odd = is_scrambled || word.contains(['!', '@', '#', '%', '^']);
    is_odd && !is_pair && !word.contains(['/', '{', '~']) && !word.starts_with(['$', '('])
}

/// The variables that any text among `values` runs as commands.
pub(super) fn variables_run_in(values: &Object) -> HashSet<&str> {
    let mut variables = HashSet::new();
    let mut waiting: Vec<(&str, &Json)> = values.iter().map(|(name, value)| (name.as_str(), value)).collect();
    while let Some((name, value)) = waiting.pop() {
        match value {
            Json::String(text) => {
                variables.extend(variables_run_by(text));
                variables.extend(first_variable(text).filter(|_| is_one_of(name, COMMAND_ARGUMENTS)));
            }
            Json::Array(items) => {
                for [flag, script] in items.array_windows() {
                    variables.extend(
                        script.as_str().and_then(first_variable).filter(|_| flag.as_str().is_some_and(takes_a_script)),
                    );
                }
                waiting.extend(items.iter().map(|item| ("", item)));
            }
            Json::Object(object) => waiting.extend(object.iter().map(|(name, value)| (name.as_str(), value))),
            Json::Null | Json::Bool(_) | Json::Number(_) => {}
        }
    }
    variables
}

/// The variables that `script` runs as commands, as in `eval "$X"`, `sh -c "$X"`, `cd a; $X` and `echo $X | sh`.
pub(super) fn variables_run_by(script: &str) -> impl Iterator<Item = &str> {
    script.match_indices('$').filter_map(|(at, _)| {
        let (before, rest) = script.split_at_checked(at)?;
        let name = first_variable(rest)?;
        let command = trailing(before, REACH, |c| !matches!(c, ';' | '&' | '|' | '\n' | '`'));
        let follows_another = command.len() < before.len();
        let command = command.rsplit("$(").next()?.trim_matches([' ', '\t', '"', '\'']);
        let is_run = match command.split(' ').next()? {
            "" => follows_another || before.ends_with("$("),
            "echo" | "printf" => is_piped_to_a_shell(crate::cut(rest, REACH)),
            _ => {
                let last = command.rsplit(' ').next()?;
                command.contains("eval") || matches!(last, "exec" | "sudo" | "then" | "do") || takes_a_script(last)
            }
        };
        is_run.then_some(name)
    })
}

/// As in `bash -lc`, `mysql -e` and `sh <<<`.
fn takes_a_script(flag: &str) -> bool {
    matches!(flag, "-e" | "<<<") || flag.len() <= 5 && flag.starts_with('-') && flag.ends_with('c')
}

/// The name of the variable that the text starts with.
fn first_variable(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('"').unwrap_or(text).strip_prefix('$')?;
    let name = leading(rest.strip_prefix('{').unwrap_or(rest), |c| c.is_ascii_alphanumeric() || c == '_');
    (!name.is_empty()).then_some(name)
}

fn is_piped_to_a_shell(rest: &str) -> bool {
    let mut programs = rest.split('|').skip(1).filter_map(|command| command.split_whitespace().next());
    programs.any(|program| matches!(program.rsplit('/').next(), Some("sh" | "bash" | "zsh" | "dash")))
}
