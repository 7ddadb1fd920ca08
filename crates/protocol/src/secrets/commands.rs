//! The credentials among a command's arguments, be they words of a text or items of a list.

use super::names::{self, Kind};

/// How a program takes a credential that the flag's name does not give away.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    /// `-p VALUE` or `-pVALUE`
    Value,
    /// Only `-pVALUE`. After a space comes something else, such as a database's name.
    Attached,
    /// `-u USER:PASSWORD`
    Login,
    /// `-b NAME=VALUE`
    Cookie,
}

type Flags = &'static [(&'static str, Takes)];

/// Programs and subcommands, with their flags. The name of a program may go on, as in `mysqldump`.
pub(super) const PROGRAMS: &[(&str, Flags)] = &[
    (
        "curl",
        &[
            ("-u", Takes::Login),
            ("-U", Takes::Login),
            ("--user", Takes::Login),
            ("--proxy-user", Takes::Login),
            ("-b", Takes::Cookie),
            ("--oauth2-bearer", Takes::Value),
        ],
    ),
    ("mysql", &[("-p", Takes::Attached)]),
    ("mariadb", &[("-p", Takes::Attached)]),
    ("mongo", &[("-p", Takes::Value)]),
    ("sshpass", &[("-p", Takes::Value)]),
    ("login", &[("-p", Takes::Value)]),
    ("redis-cli", &[("-a", Takes::Value)]),
    ("sqlcmd", &[("-P", Takes::Value)]),
    ("ldap", &[("-w", Takes::Value)]),
    ("zip", &[("-P", Takes::Value)]),
    ("unzip", &[("-P", Takes::Value)]),
    ("7z", &[("-p", Takes::Attached)]),
    ("twine", &[("-p", Takes::Value)]),
    ("mosquitto_", &[("-P", Takes::Value)]),
    ("keytool", &[("-storepass", Takes::Value), ("-keypass", Takes::Value)]),
];

/// Reads a command's arguments one by one.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    program: Flags,
    /// What the last word says of the next.
    announced: Option<(&'a str, Kind, Takes)>,
    /// Whether the last word was `set`, as in `aws configure set NAME VALUE`.
    is_setting: bool,
}

/// The end of an argument that holds a credential.
pub(super) struct Credential<'a> {
    pub name: &'a str,
    pub kind: Kind,
    /// How many bytes of the argument come before it.
    pub offset: usize,
}

impl<'a> Arguments<'a> {
    /// Takes the next word, and says whether it holds a credential.
    pub fn read(&mut self, word: &'a str) -> Option<Credential<'a>> {
        let was_setting = std::mem::replace(&mut self.is_setting, matches!(word, "set" | "setx" | "setenv" | "ENV"));
        if let Some((name, kind, takes)) = self.announced.take().filter(|_| !word.starts_with('-')) {
            return credential(name, kind, takes, word, 0);
        }
        if let Some((flag, takes)) = self.program.iter().find(|(flag, _)| has_flag(word, flag)) {
            return self.read_flag(word, flag, *takes);
        }
        if (word.starts_with('-') || was_setting) && !word.contains('=') && !word.starts_with("--no-") {
            self.announced = names::kind_of(word).map(|kind| (word, kind, Takes::Value));
        }
        let name = word.rsplit('/').next().unwrap_or_default();
        if let Some((_, flags)) = PROGRAMS.iter().find(|(program, _)| is_named(name, program)) {
            self.program = flags;
        }
        None
    }

    fn read_flag(&mut self, word: &'a str, flag: &str, takes: Takes) -> Option<Credential<'a>> {
        // The rest of `sshpass -p x ssh -p 22` is another program's.
        if takes == Takes::Value && self.program.len() == 1 {
            self.program = &[];
        }
        match word.strip_prefix(flag) {
            Some(value) if !value.is_empty() => {
                let offset = word.len() - value.strip_prefix('=').unwrap_or(value).len();
                credential("", Kind::Password, takes, word, offset)
            }
            _ => {
                self.announced = (takes != Takes::Attached).then_some(("", Kind::Password, takes));
                None
            }
        }
    }
}

fn is_named(name: &str, program: &str) -> bool {
    let rest = name.strip_prefix(program);
    rest.is_some_and(|rest| rest.is_empty() || program != "login" && rest.bytes().all(|c| c.is_ascii_lowercase()))
}

/// Also true for the last of several short flags, as in `-sSu`.
fn has_flag(word: &str, flag: &str) -> bool {
    let is_last_of_several = || {
        let letters = word.strip_prefix('-').filter(|letters| letters.len() <= 6);
        letters.is_some_and(|letters| letters.bytes().all(|c| c.is_ascii_alphabetic()) && letters.ends_with('u'))
    };
    match word.strip_prefix(flag) {
        Some(rest) => !flag.starts_with("--") || rest.is_empty() || rest.starts_with('='),
        None => flag == "-u" && is_last_of_several(),
    }
}

fn credential<'a>(name: &'a str, kind: Kind, takes: Takes, word: &str, offset: usize) -> Option<Credential<'a>> {
    let value = word.get(offset..)?;
    let skipped = match takes {
        Takes::Value | Takes::Attached if is_ports(value) => return None,
        Takes::Value | Takes::Attached => 0,
        // With no password, the user's name is the key.
        Takes::Login if value.ends_with(':') => 0,
        Takes::Login => value.find(':')? + 1,
        Takes::Cookie => value.find('=')? + 1,
    };
    Some(Credential { name, kind, offset: offset + skipped })
}

/// As in `docker run --name mysql -p3306:3306`.
fn is_ports(value: &str) -> bool {
    value.contains(':') && value.chars().all(|c| c.is_ascii_digit() || matches!(c, ':' | '.'))
}
