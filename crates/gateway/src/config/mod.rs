//! A gateway's optional config.

mod load;
mod mapping;
mod pins;
mod schema;
mod template;

use std::collections::BTreeMap;
use std::time::Duration;

use assent_protocol::{Glob, fold};

pub use mapping::Mapping;
pub use pins::with_pins;
pub use schema::schema;
pub(crate) use template::{Scope, Template, follow};

pub struct Config {
    session: Option<Template>,
    pub(crate) approval_wait: Duration,
    /// Of each try.
    pub(crate) service_timeout: Duration,
    pub message_bytes: usize,
    /// Names the variable that holds the bearer token which clients must send.
    pub token_env: Option<String>,
    /// The policy's issuer whose tokens people must send.
    pub auth: Option<String>,
    /// The `aud` that those tokens must have, where the issuer has several.
    pub audience: Option<String>,
    /// The web pages that may call, beside those on loopback.
    pub(crate) origins: Vec<String>,
    /// The digests of tools' definitions, by name.
    pub pins: BTreeMap<String, String>,
    passes_unlisted: bool,
    tools: Vec<Entry>,
}

/// What is said under one name or glob.
struct Entry {
    pattern: String,
    passes: bool,
    action: Option<String>,
    resource: Option<String>,
    rename: BTreeMap<String, String>,
    clears: Option<bool>,
    facts: Vec<(String, Fact)>,
}

pub(crate) enum Fact {
    Value(Template),
    Lookup(Lookup),
}

pub(crate) struct Lookup {
    pub tool: String,
    pub args: Template,
    /// A list. The tool is called once for each `{item}` of it.
    pub each: Option<Template>,
    pub pick: String,
    pub sum: bool,
    pub cache: Option<Duration>,
    pub reason: Option<String>,
}

impl Config {
    /// The action that stands for a tool, even for one that passes unjudged.
    pub(crate) fn action_of(&self, system: &str, tool: &str) -> String {
        self.mapping(system, tool).map_or_else(|| format!("{system}.{tool}"), |mapping| mapping.action)
    }

    /// How a tool of the server `system` is judged. `None` if it passes unjudged.
    pub fn mapping(&self, system: &str, tool: &str) -> Option<Mapping<'_>> {
        let mut entries: Vec<_> = self.tools.iter().filter(|entry| Glob(&entry.pattern).matches(tool)).collect();
        let facts = entries.iter().flat_map(|entry| &entry.facts).collect();
        // The tool's own entry speaks first, then the globs in the file's order.
        entries.sort_by_key(|entry| !Glob(&entry.pattern).is_plain());
        // A server that ignores letter case, or trims names, would run a judged tool under another spelling.
        let loosely = fold(tool.split('\0').next().unwrap_or_default().trim());
        let is_judged =
            || self.tools.iter().any(|entry| !entry.passes && Glob(&fold(&entry.pattern)).matches(&loosely));
        let passes = match entries.first() {
            Some(own) if own.pattern == tool => own.passes,
            first => first.map_or(self.passes_unlisted, |entry| entry.passes) && !is_judged(),
        };
        if passes {
            return None;
        }
        Some(Mapping {
            action: entries.iter().find_map(|entry| entry.action.clone()).unwrap_or_else(|| format!("{system}.{tool}")),
            resource: entries.iter().find_map(|entry| entry.resource.as_deref()),
            rename: entries.iter().rev().flat_map(|entry| &entry.rename).map(|(from, to)| (&**from, &**to)).collect(),
            clears: entries.iter().find_map(|entry| entry.clears).unwrap_or(false),
            facts,
        })
    }

    /// The conversation that a call belongs to. `default` holds if the config does not say where to find it.
    pub(crate) fn session_of(&self, scope: Scope, default: Option<&str>) -> Option<String> {
        match &self.session {
            Some(template) => template.fill_text(scope).filter(|session| !session.is_empty()),
            None => default.map(str::to_owned),
        }
    }

    /// The names and globs under `tools`.
    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|entry| entry.pattern.as_str())
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            session: None,
            // Several clients give up on a call after 60 s.
            approval_wait: Duration::from_secs(45),
            service_timeout: Duration::from_secs(7),
            message_bytes: 64 << 20,
            token_env: None,
            auth: None,
            audience: None,
            origins: Vec::new(),
            pins: BTreeMap::new(),
            passes_unlisted: false,
            tools: Vec::new(),
        }
    }
}
