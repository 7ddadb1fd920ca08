//! Which things a call is aimed at, judged from its arguments' names.

use std::sync::LazyLock;

use assent_protocol::{BlastRadius, Glob, Json, Object, Verb, fold};

use super::name::Name;
use super::vocabulary::{Nouns, snake_case};
use crate::index::Index;
use crate::steps::{BYTES_PER_STEP, Steps};

const MOST_SCOPED: usize = 20;

/// The last word of an argument that says which thing is meant.
static IDENTIFIERS: LazyLock<Nouns> = LazyLock::new(|| {
    Nouns::new(
        "id uuid uid guid key name filename username number slug sha ref arn path file directory folder url uri email \
         address recipient to cc bcc target source destination branch table item record",
    )
});

/// The last word of an argument that selects things by description.
static FILTERS: LazyLock<Nouns> = LazyLock::new(|| {
    Nouns::new(
        "filter where query selector pattern glob regex match criteria condition search prefix jql than before all \
         recursive recursively cascade",
    )
});

pub struct Selection<'a> {
    verb: Verb,
    name: &'a Name,
    protected_globs: &'a Index<()>,
    steps: &'a mut Steps,
    /// Several single ids, such as an owner, a repository and a number, name one thing together.
    has_single: bool,
    listed: usize,
    has_empty: bool,
    is_open_ended: bool,
    pub protected: bool,
}

impl<'a> Selection<'a> {
    pub fn of(
        resource: Option<&str>,
        arguments: &Object,
        verb: Verb,
        name: &'a Name,
        protected_globs: &'a Index<()>,
        steps: &'a mut Steps,
    ) -> Self {
        let is_open_ended = name.words().any(|word| matches!(word, "all" | "everything"));
        let mut selection = Self {
            verb,
            name,
            protected_globs,
            steps,
            has_single: false,
            listed: 0,
            has_empty: false,
            is_open_ended,
            protected: false,
        };
        resource.into_iter().for_each(|resource| selection.text(resource));
        selection.object(arguments);
        selection
    }

    /// `None` if the arguments say nothing of what is meant.
    pub fn radius(&self) -> Option<BlastRadius> {
        match self.listed {
            _ if self.is_open_ended => Some(BlastRadius::Broad),
            // An empty list of ids beside an account's id may still mean all of that account.
            0 if self.has_empty && !matches!(self.verb, Verb::Create | Verb::Send) => Some(BlastRadius::Broad),
            0 => self.has_single.then_some(BlastRadius::Single),
            1 => Some(BlastRadius::Single),
            2..=MOST_SCOPED => Some(BlastRadius::Scoped),
            _ => Some(BlastRadius::Broad),
        }
    }

    pub fn count(&self) -> u32 {
        self.listed.max(1).try_into().unwrap_or(u32::MAX)
    }

    fn object(&mut self, arguments: &Object) {
        for (key, value) in arguments.iter().filter(|(key, value)| key.len() <= 64 && **value != Json::Null) {
            let key = snake_case(key);
            let word = key.trim_end_matches("_list").rsplit('_').next().unwrap_or_default();
            let is_id = IDENTIFIERS.contains(word);
            match value {
                _ if FILTERS.contains(word) && self.verb != Verb::Create => {
                    self.is_open_ended |= *value != Json::Bool(false)
                }
                Json::Object(inner) => self.object(inner),
                Json::Array(items) if is_id || self.name.mentions(word) || self.verb == Verb::Delete => {
                    self.list(items)
                }
                Json::String(text) if is_id => self.text(text),
                // What a tool makes or sends is content, even if it is called after the tool: `send_message(message)`.
                Json::String(text) if self.name.mentions(word) && !matches!(self.verb, Verb::Create | Verb::Send) => {
                    self.text(text)
                }
                Json::Number(number) if is_id || self.name.mentions(word) => self.text(number.as_str()),
                _ => {}
            }
        }
    }

    fn list(&mut self, items: &[Json]) {
        self.has_empty |= items.is_empty();
        for item in items {
            let before = self.listed;
            match item {
                Json::String(text) => self.text(text),
                Json::Number(number) => self.text(number.as_str()),
                Json::Array(inner) => self.list(inner),
                Json::Object(inner) => self.object(inner),
                Json::Null | Json::Bool(_) => {}
            }
            self.listed = self.listed.max(before + 1);
        }
    }

    /// True also when the steps run out, which denies the call.
    fn is_protected(&mut self, id: &str) -> bool {
        if self.protected_globs.is_empty() {
            return false;
        }
        let id = fold(id);
        self.steps.spend(1 + self.protected_globs.lookups(&id) / 4).is_err()
            || (self.protected_globs.candidates(&id))
                .any(|glob| self.steps.spend(1 + id.len() / BYTES_PER_STEP).is_err() || Glob(glob).matches(&id))
    }

    fn text(&mut self, text: &str) {
        let mut count = 0;
        for id in text.split([',', ';', '\n']).map(str::trim).filter(|id| !id.is_empty()) {
            count += 1;
            self.is_open_ended |= id.contains('*') || id.ends_with('%') || id.eq_ignore_ascii_case("all");
            self.protected = self.protected || self.is_protected(id);
        }
        match count {
            0 => self.has_empty = true,
            1 => self.has_single = true,
            several => self.listed += several,
        }
    }
}
