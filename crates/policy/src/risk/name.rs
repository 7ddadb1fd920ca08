//! Reading a verb from an action's name. A write taken for a read is the costly mistake, so doubt gives no verb.

use assent_protocol::Verb;

use super::vocabulary::Sense::{self, Changes, Joins, MayChange, MayRead, Reads, Report, Runs};
use super::vocabulary::{is_authority, is_form_of, looks_like_a_verb, sense, snake_case};

/// How many words may stand before the verb to say whose tool it is, as in `jira_get_issue`.
const LONGEST_PREFIX: usize = 2;

type Word<'a> = (&'a str, Option<Sense>);

pub struct Name {
    /// In snake case. It is a label that somebody chose, so it seldom says what the tool does.
    system: String,
    /// The rest, in snake case.
    tool: String,
}

impl Name {
    pub fn read(action: &str) -> Self {
        let (system, tool) = action.split_once('.').unwrap_or(("", action));
        Self { system: snake_case(system).into(), tool: snake_case(tool).into() }
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.tool.split('_')
    }

    pub fn verb(&self) -> Option<Verb> {
        let mut words: Vec<Word> = self.words().map(|word| (word, sense(word))).collect();
        // In `delete.contact` and `get.contact`, the system is the verb.
        if let verb @ Some(Changes(_) | Reads) = sense(&self.system) {
            words.insert(0, (&self.system, verb));
        }
        match words.iter().any(|(_, sense)| *sense == Some(Runs)) {
            true => None,
            false if reads(&words) => Some(Verb::Read),
            false => change(&words).filter(|verb| *verb != Verb::Execute),
        }
    }

    pub fn concerns_authority(&self) -> bool {
        self.words().chain(self.system.split('_')).any(is_authority)
    }

    /// Whether the name speaks of this noun, as `delete_contacts` does of `contact`.
    pub fn mentions(&self, noun: &str) -> bool {
        self.words().chain([&*self.system]).any(|word| is_form_of(word, noun) || is_form_of(noun, word))
    }
}

fn reads(words: &[Word]) -> bool {
    let is_read = |sense: &Option<Sense>| matches!(sense, Some(Reads | MayRead));
    let report = || words.last().filter(|(_, sense)| *sense == Some(Report)).map(|_| words.len() - 1);
    let Some(at) = words.iter().position(|(_, sense)| is_read(sense)).or_else(report) else { return false };
    let (before, from_verb) = words.split_at(at);
    let stands_as_verb = match from_verb {
        [(_, Some(Reads))] => true,
        [(_, Some(Reads)), ..] | [_] => at <= LONGEST_PREFIX,
        _ => at <= 1,
    };
    let has_verb_before = before.iter().any(|(word, sense)| match sense {
        // `order_get`
        Some(MayChange(_)) => !matches!(from_verb, [(_, Some(Reads))]),
        // `flag_as_read`
        None => looks_like_a_verb(word) || matches!(*word, "as" | "to" | "from" | "in"),
        Some(other) => *other != Report,
    });
    let has_verb_after = from_verb.windows(2).any(|pair| match pair {
        [(_, Some(Joins)), (_, next)] => !is_read(next),
        [_, (_, Some(Changes(_)))] | [("check", _), ("in" | "out" | "off", _)] => true,
        _ => false,
    });
    // Lists and views are themselves things that get changed: `list_clear`, `view_reset`.
    let is_object = match from_verb {
        [("list" | "view" | "search" | "count" | "check" | "preview" | "diff", _), (word, sense)] => {
            matches!(sense, Some(MayChange(_))) || sense.is_none() && looks_like_a_verb(word)
        }
        _ => false,
    };
    stands_as_verb && !has_verb_before && !has_verb_after && !is_object
}

/// The gravest of the verbs that the name joins. `None` if one of them is not known.
fn change(words: &[Word]) -> Option<Verb> {
    let verbs = words.split(|(_, sense)| *sense == Some(Joins)).map(|clause| {
        let sure = clause
            .iter()
            .filter_map(|(_, sense)| if let Some(Changes(verb)) = sense { Some(*verb) } else { None })
            .max();
        // A verb that can be a noun counts only where verbs stand: first, after a prefix, or last.
        match clause {
            [(word, None), ..] if looks_like_a_verb(word) => None,
            [(_, Some(MayChange(Verb::Delete))), ..] => sure.max(Some(Verb::Delete)),
            _ if sure.is_some() => sure,
            [(_, Some(Reads | MayRead)), ..] if clause.len() < words.len() => Some(Verb::Read),
            [(_, Some(MayChange(verb))), ..]
            | [(_, None), (_, Some(MayChange(verb))), ..]
            | [(_, None), .., (_, Some(MayChange(verb)))] => Some(*verb),
            _ => None,
        }
    });
    verbs.collect::<Option<Vec<_>>>()?.into_iter().max().filter(|verb| *verb != Verb::Read)
}
