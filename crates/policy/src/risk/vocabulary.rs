//! The English of tool names.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use assent_protocol::Verb;
use heck::ToSnakeCase;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sense {
    /// Reads, and is hardly ever a noun: `get`.
    Reads,
    /// Reads where it is the verb, but is often a noun: `list`.
    MayRead,
    /// Names what a read returns, and reads at the end of a name with no verb: `status`.
    Report,
    /// Changes things, and is hardly ever a noun: `create`.
    Changes(Verb),
    /// Changes things where it is the verb, but is often a noun: `refund`.
    MayChange(Verb),
    /// Runs what it is given: `sql`.
    Runs,
    /// Joins two verbs: `or`.
    Joins,
}

const SENSES: &[(Sense, &str)] = &[
    (Sense::Reads, "get fetch retrieve describe inspect lookup"),
    (
        Sense::MayRead,
        "list ls read search find show view count check browse explain analyze analyse summarize summarise compare diff \
         preview peek grep look calculate estimate validate whoami discover enumerate locate examine",
    ),
    (
        Sense::Report,
        "status stats statistics info details history logs metrics schema summary overview health usage size exists tree \
         metadata indexes version",
    ),
    (Sense::Changes(Verb::Create), "create add insert append make duplicate clone register generate provision attach"),
    (
        Sense::MayChange(Verb::Create),
        "new copy fork import upload comment book schedule draft star follow link open init",
    ),
    (
        Sense::Changes(Verb::Update),
        "update edit modify set put rename move replace write save assign unassign enable disable activate deactivate \
         resolve unresolve reopen mark unmark toggle upsert configure reorder subscribe unsubscribe unstar unfollow unlink \
         detach unlock unpin unarchive acknowledge approve reject promote demote grant revoke",
    ),
    (
        Sense::MayChange(Verb::Update),
        "change patch close archive merge commit label tag pin lock pause resume scale transition restore checkout switch \
         dismiss snooze mute block ban suspend watch",
    ),
    (
        Sense::Changes(Verb::Delete),
        "delete del remove rm destroy erase purge wipe truncate terminate kill uninstall discard prune",
    ),
    (Sense::MayChange(Verb::Delete), "drop clear cancel trash flush evict void"),
    (Sense::Changes(Verb::Send), "send publish notify submit"),
    (
        Sense::MayChange(Verb::Send),
        "post reply forward email mail message sms tweet broadcast share invite push pay refund transfer charge withdraw",
    ),
    (
        Sense::Changes(Verb::Execute),
        "execute invoke apply manage migrate install upgrade restart reboot reindex rebuild regenerate refresh rotate \
         synchronize cleanup fix repair navigate click press emulate consume dequeue acquire reserve renew redeem",
    ),
    (
        Sense::MayChange(Verb::Execute),
        "run call start stop launch trigger dispatch deploy release rollback revert reset sync build process handle retry \
         rerun connect disconnect login logout sign export download shutdown drain claim pop take use do force \
         request buy sell order place purchase issue verify confirm accept decline complete finish increment convert",
    ),
    (Sense::Runs, "query sql exec eval evaluate shell bash sh cmd powershell cypher graphql"),
    (Sense::Joins, "and or then"),
];

/// Words for permissions, credentials and deployed code.
const AUTHORITY: &str = "permission privilege role grant revoke acl iam rbac policy access admin owner ownership collaborator \
                         member membership credential password secret token key certificate mfa sudo deploy deployment \
                         release rollback migration protection";

pub fn sense(word: &str) -> Option<Sense> {
    static BY_WORD: LazyLock<HashMap<&str, Sense>> = LazyLock::new(|| {
        SENSES.iter().rev().flat_map(|(sense, words)| words.split_whitespace().map(|word| (word, *sense))).collect()
    });
    BY_WORD.get(word).copied()
}

pub fn is_authority(word: &str) -> bool {
    static NOUNS: LazyLock<Nouns> = LazyLock::new(|| Nouns::new(AUTHORITY));
    NOUNS.contains(word)
}

/// Nouns, in the singular and the plural.
pub struct Nouns(HashSet<String>);

impl Nouns {
    pub fn new(singulars: &str) -> Self {
        let forms = |noun: &str| {
            [noun.to_owned(), format!("{noun}s"), format!("{noun}es"), format!("{}ies", noun.trim_end_matches('y'))]
        };
        Self(singulars.split_whitespace().flat_map(forms).collect())
    }

    pub fn contains(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

/// Most names are in snake case already.
pub fn snake_case(name: &str) -> Cow<'_, str> {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if name.split('_').all(is_word) { name.into() } else { name.to_snake_case().into() }
}

/// Whether `word` is `noun` or its plural.
pub fn is_form_of(word: &str, noun: &str) -> bool {
    matches!(word.strip_prefix(noun), Some("" | "s" | "es"))
        || word.strip_suffix("ies").is_some_and(|stem| noun.strip_suffix('y') == Some(stem))
}

/// Whether a word that is not in the vocabulary is built like a verb: `sanitize`, `unpublish`, `resend`.
pub fn looks_like_a_verb(word: &str) -> bool {
    let is_derived =
        |prefix| matches!(word.strip_prefix(prefix).and_then(sense), Some(Sense::Changes(_) | Sense::MayChange(_)));
    word.len() > 6 && ["ize", "ise", "ify", "ate"].iter().any(|ending| word.ends_with(ending))
        || ["re", "un", "de", "over", "auto", "bulk"].into_iter().any(is_derived)
}
