//! What a name says about its value.

use super::trailing;

/// The kind of credential that a name announces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A person may have chosen the value, so it can look like anything.
    Password,
    /// A program made the value, as for `api_key`.
    Token,
    /// The name has other meanings too, as `pwd` and `pass` have. Paths and small numbers are no secrets here.
    Ambiguous,
    /// The value is a secret only if it looks random, as for `STRIPE_KEY` or `from_token`.
    Possible,
}

/// Endings of names, once case and separators are dropped.
const PASSWORDS: &[&str] = &[
    "password",
    "passwords",
    "passwordconfirm",
    "passwordconfirmation",
    "passwordhash",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "secrets",
    "secretvalue",
    "secretstring",
    "cvv",
    "cvc",
];
const TOKENS: &[&str] = &[
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "cookies",
    "token",
    "apitokens",
    "accesstokens",
    "apikey",
    "apikeys",
    "accesskey",
    "secretkey",
    "privatekey",
    "privatekeypem",
    "subscriptionkey",
    "signingkey",
    "encryptionkey",
    "masterkey",
    "authkey",
    "connectionstring",
    "jwt",
];
const AMBIGUOUS: &[&str] =
    &["pwd", "dbpass", "userpass", "storepass", "keypass", "sshpass", "requirepass", "accountkey", "seedphrase"];
const POSSIBLE: &[&str] = &["appkey", "licensekey", "clientkey", "servicekey", "clientkeydata", "secretkeybase"];

/// Tokens that mark a place in a list or a repeated request, and open nothing.
const HARMLESS: &[&str] = &[
    "pagetoken",
    "nexttoken",
    "paginationtoken",
    "continuationtoken",
    "cursortoken",
    "synctoken",
    "idempotencytoken",
    "progresstoken",
    "cancellationtoken",
    "maxtoken",
    "pertoken",
];
/// After one of these words, `token` usually is a currency or a piece of text.
const OTHER_TOKENS: &[&str] = &[
    "from",
    "to",
    "in",
    "out",
    "input",
    "output",
    "sell",
    "buy",
    "base",
    "quote",
    "source",
    "src",
    "target",
    "dst",
    "dest",
    "destination",
    "pay",
    "fee",
    "gas",
    "reward",
    "collateral",
    "asset",
    "stop",
    "start",
    "end",
    "eos",
    "pad",
];
/// After one of these words, `pass` is a ticket or a round.
const OTHER_PASSES: &[&str] = &["boarding", "season", "day", "first", "second", "single", "multi", "render", "must"];
/// After one of these words, `KEY` names or finds something.
const OTHER_KEYS: &[&str] =
    &["public", "pub", "primary", "foreign", "sort", "partition", "cache", "idempotency", "object", "issue", "project"];

/// After a credential's name, these words say which of several it is.
const VARIANTS: &[&str] = &["prod", "production", "staging", "dev", "live", "new", "old", "current", "ro", "rw"];
/// After a credential's name, these words stand for something about it.
const PROPERTIES: &[&str] = &[
    "id", "name", "file", "path", "dir", "url", "uri", "endpoint", "arn", "ref", "address", "mint", "version", "expiry",
];

const LONGEST_WORD: usize = 24;

/// Whether `name` is plainly a credential's, in any style: `password`, `X-Api-Key`, `accessToken2`.
pub fn names_a_credential(name: &str) -> bool {
    matches!(kind_of(name), Some(Kind::Password | Kind::Token))
}

/// `None` for an ordinary name.
pub(super) fn kind_of(name: &str) -> Option<Kind> {
    kind_by_ending(name).or_else(|| kind_before_suffix(name))
}

/// For `password_new` and `API_KEY_OPENAI`, but not `password_length` or `TOKEN_URL`.
fn kind_before_suffix(name: &str) -> Option<Kind> {
    let (start, last) = split_last_word(name);
    let is_variant = is_one_of(last, VARIANTS);
    if !is_variant && (!start.ends_with('_') || last.contains(char::is_lowercase) || is_one_of(last, PROPERTIES)) {
        return None;
    }
    let kind = kind_by_ending(start).filter(|kind| matches!(kind, Kind::Password | Kind::Token))?;
    Some(if is_variant { kind } else { Kind::Possible })
}

fn kind_by_ending(name: &str) -> Option<Kind> {
    let ending = Ending::of(name);
    if ending.is_any(PASSWORDS) {
        return Some(Kind::Password);
    }
    let (start, last) = split_last_word(name);
    let follows = |words| is_one_of(split_last_word(start).1, words);
    match last {
        _ if is_one_of(last, &["token"]) && follows(OTHER_TOKENS) => Some(Kind::Possible),
        _ if ending.is_any(TOKENS) => (!ending.is_any(HARMLESS)).then_some(Kind::Token),
        _ if ending.is_any(AMBIGUOUS) => Some(Kind::Ambiguous),
        _ if is_one_of(last, &["pass", "pw", "pat", "psk"]) && !follows(OTHER_PASSES) => Some(Kind::Ambiguous),
        _ if ending.is_any(POSSIBLE) || is_one_of(last, &["auth", "bearer"]) => Some(Kind::Possible),
        "KEY" if !start.is_empty() && !follows(OTHER_KEYS) => Some(Kind::Possible),
        _ => None,
    }
}

/// As [`kind_of`], for a name in a URL's query, where a signature or a key is as good as a token.
pub(super) fn kind_in_query(name: &str) -> Option<Kind> {
    match split_last_word(name).1 {
        last if is_one_of(last, &["sig", "signature"]) => Some(Kind::Token),
        _ if is_one_of(name, &["key", "code", "appid"]) => Some(Kind::Possible),
        _ => kind_of(name),
    }
}

pub(super) fn is_one_of(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// Whether a text that describes a form's field, as `#password` or `Password field` does, means one for a password.
pub(super) fn is_password_field(description: &str) -> bool {
    description.len() <= 100 && description.to_ascii_lowercase().contains("password")
}

/// Whether the name ends so, once case and separators are dropped.
pub(super) fn ends_in(name: &str, endings: &[&str]) -> bool {
    Ending::of(name).is_any(endings)
}

/// A name's last letters, in lower case.
struct Ending([u8; LONGEST_WORD]);

impl Ending {
    fn of(name: &str) -> Self {
        let backwards = name.bytes().rev().filter(u8::is_ascii_alphabetic);
        let mut letters = [0; LONGEST_WORD];
        for (slot, letter) in letters.iter_mut().rev().zip(backwards) {
            *slot = letter.to_ascii_lowercase();
        }
        Self(letters)
    }

    fn is_any(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| ending.as_bytes().last() == self.0.last() && self.0.ends_with(ending.as_bytes()))
    }
}

/// Splits `DB_PASS2` or `dbPass` into what comes before its last word, and that word.
fn split_last_word(name: &str) -> (&str, &str) {
    let name = name.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
    let lower = trailing(name, LONGEST_WORD, |c| c.is_ascii_lowercase()).len();
    let upper = trailing(name.get(..name.len() - lower).unwrap_or_default(), LONGEST_WORD, |c| c.is_ascii_uppercase());
    let capitals = if lower == 0 { upper.len() } else { upper.len().min(1) };
    name.split_at_checked(name.len() - lower - capitals).unwrap_or_default()
}
