//! What a value looks like.

use super::leading;
use super::names::is_one_of;

/// Words that stand for a value in code, or name its type.
const KEYWORDS: &[&str] = &[
    "true",
    "false",
    "yes",
    "no",
    "on",
    "off",
    "null",
    "nil",
    "none",
    "undefined",
    "required",
    "optional",
    "string",
    "str",
    "text",
    "bytes",
    "int",
    "integer",
    "number",
    "bool",
    "boolean",
    "any",
    "unknown",
    "object",
    "base64",
    "uint32",
    "uint64",
    "secretstr",
    "read",
    "write",
    "inherit",
    "include",
    "omit",
    "same-origin",
    "redacted",
];
const SHORTEST_RANDOM: usize = 16;

pub(super) fn is_keyword(value: &str) -> bool {
    is_one_of(value, KEYWORDS)
}

/// Whether it mixes letters with digits or symbols, as a word in a sentence or in code seldom does.
pub(super) fn is_mixed(value: &str) -> bool {
    let is_unusual = |c: char| c.is_ascii_digit() || "!@#$%^*+".contains(c);
    value.len() >= 6 && value.contains(char::is_alphabetic) && value.trim_end_matches('!').contains(is_unusual)
}

/// Whether it is long and looks as if a program had drawn it.
pub(super) fn is_random(value: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_+/=%.:~".contains(c);
    let capitals = value.bytes().filter(u8::is_ascii_uppercase).count();
    let mixes_cases = (value.len() / 4..value.len() * 3 / 4).contains(&capitals);
    value.len() >= SHORTEST_RANDOM && value.chars().all(fits) && (is_mixed(value) || mixes_cases) && !is_path(value)
}

/// Whether it is a currency's ticker or the address of its contract, as the `token` of a payment is.
pub(super) fn is_asset(value: &str) -> bool {
    let is_ticker = (2..=6).contains(&value.len()) && value.bytes().all(|c| c.is_ascii_uppercase());
    is_ticker
        || value.strip_prefix("0x").is_some_and(|hex| hex.len() == 40 && hex.bytes().all(|c| c.is_ascii_hexdigit()))
}

/// Whether it is short and names a common currency, as `usdc`, `wstETH` and `USDC.e` do.
pub(super) fn is_common_currency(value: &str) -> bool {
    let is_word = value.len() <= 7 && value.chars().all(|c| c.is_ascii_alphabetic() || c == '.');
    is_word && ["usd", "eur", "btc", "eth", "dai", "sol"].iter().any(|code| value.to_ascii_lowercase().contains(code))
}

/// Whether it has the form of an address on a chain that writes them in base 58.
pub(super) fn is_base58_address(value: &str) -> bool {
    (43..=44).contains(&value.len()) && value.bytes().all(|c| c.is_ascii_alphanumeric() && !b"0OIl".contains(&c))
}

/// Whether it says where a file is. Base64 can start with a slash too, but seldom with a plain word after it.
pub(super) fn is_path(value: &str) -> bool {
    let starts_plainly = |rest: &str| {
        let folder = leading(rest, |c| c != '/');
        folder.len() != 1 && folder.bytes().skip(1).all(|c| c.is_ascii_lowercase() || b"._-".contains(&c))
    };
    let is_base64 =
        |rest: &str| rest.contains('+') || rest.bytes().filter(u8::is_ascii_uppercase).count() > rest.len() / 4;
    ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || value.strip_prefix('/').is_some_and(|rest| starts_plainly(rest) && !is_base64(rest))
}

/// Whether it only refers to a secret, as `$TOKEN`, `${token}` and `{{ token }}` do.
pub(super) fn is_reference(value: &str) -> bool {
    let is_variable = |rest: &str| {
        let name = leading(rest, |c| c.is_ascii_alphanumeric() || c == '_');
        // Passwords start with `$` too, as `$uper_Secret` and `$ECRET99X` do.
        let is_plain = match name.contains('_') {
            true => !(name.contains(char::is_lowercase) && name.contains(char::is_uppercase)),
            false => name.chars().all(|c| c.is_ascii_uppercase()),
        };
        name.len() > 1 && name.starts_with(|c: char| !c.is_ascii_digit()) && is_plain
    };
    let is_template =
        ["${", "{{"].iter().any(|start| value.starts_with(start)) && (value.contains('}') || value.ends_with("{{"));
    is_template || value.strip_prefix('$').is_some_and(is_variable)
}

/// Whether it shows a reader where a secret goes, as `<token>`, `{token}`, `***` and `your-key-here` do.
pub(super) fn is_placeholder(value: &str) -> bool {
    let enclosed = [("<", ">"), ("{", "}"), ("[", "]"), ("%", "%")];
    let is_variable = value.strip_prefix('$').is_some_and(|name| name.chars().all(|c| c.is_ascii_lowercase()));
    is_reference(value)
        || is_variable
        || enclosed.iter().any(|(start, end)| value.starts_with(start) && value.ends_with(end))
            && !value.contains(['!', '@', '#', '^'])
        || value.chars().all(|c| "*.…?\\".contains(c))
        || matches!(value, "%s" | "$1" | "$2" | "$3")
        || value.get(..5).is_some_and(|start| is_one_of(start, &["your-", "your_"]))
}

/// Whether it reads as code: a call, an index, or names with dots between them.
pub(super) fn is_expression(value: &str) -> bool {
    let names = leading(value, |c| c.is_ascii_alphanumeric() || "_.:&?".contains(c));
    let continues = value.get(names.len()..).unwrap_or_default();
    let is_member = names.contains(['.', ':']) && !names.contains(|c: char| c.is_ascii_digit());
    let is_applied = continues.starts_with(['(', '[', '<', '{']) || continues.starts_with("!(");
    is_applied || is_member && matches!(continues, "" | "!")
}
