//! Mail addresses. A mailer that splits the text less carefully must find no recipient that a rule did not see.

use assent_protocol::Json;
use mailparse::{MailAddr, SingleInfo};

use crate::cel::Value;

const FORM: &str = "must be mail addresses, each `name@domain` or `Name <name@domain>`";
const AMBIGUOUS: &str = "could be read as other addresses by another mail parser";

pub fn parse(value: &Json, may_be_empty: bool) -> Result<Value, &'static str> {
    let texts = if let Json::Array(items) = value { items } else { std::slice::from_ref(value) };
    let mut addresses = Vec::new();
    for text in texts {
        read(text.as_str().ok_or(FORM)?, &mut addresses)?;
    }
    if addresses.is_empty() && !may_be_empty {
        return Err("must hold at least one mail address");
    }
    Ok(Value::List(addresses.into()))
}

fn read(text: &str, addresses: &mut Vec<Value>) -> Result<(), &'static str> {
    if text.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{ff20}' | '\u{fe6b}'))
        || text.contains("=?")
    {
        return Err(AMBIGUOUS);
    }
    // Every `@` has to be accounted for, by an address that stands in the text as it was parsed.
    let (mut unread, mut signs) = (text, 0);
    for mailbox in mailparse::addrparse(text).map_err(|_| FORM)?.iter() {
        let MailAddr::Single(SingleInfo { display_name, addr }) = mailbox else { return Err(FORM) };
        match display_name {
            Some(name) if name.trim().eq_ignore_ascii_case(addr) => {
                unread = unread.split_once(name.trim()).ok_or(AMBIGUOUS)?.1;
                signs += 2;
            }
            Some(name) if name.contains(['@', '<', '>']) => return Err(AMBIGUOUS),
            _ => signs += 1,
        }
        unread = unread.split_once(addr.as_str()).ok_or(AMBIGUOUS)?.1;
        addresses.push(address(addr)?);
    }
    if text.matches('@').count() == signs { Ok(()) } else { Err(AMBIGUOUS) }
}

fn address(text: &str) -> Result<Value, &'static str> {
    let (local, domain) = text.split_once('@').ok_or(FORM)?;
    // Left out are quotes, and the `%`, `!` and `|` with which servers route mail elsewhere.
    let is_atom =
        |atom: &str| !atom.is_empty() && atom.chars().all(|c| c.is_alphanumeric() || "#$&'*+-/=?^_`{}~".contains(c));
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-');
    if !domain.is_ascii() {
        return Err("must write its domains in ASCII, with `xn--` for other letters");
    }
    if !local.split('.').all(is_atom) || !domain.split('.').all(is_label) {
        return Err(FORM);
    }
    // Lowering the Kelvin sign gives a `k`, which would be somebody else's address.
    let lower = |c: char| c.to_lowercase().next().filter(|lower| lower.is_ascii() == c.is_ascii()).unwrap_or(c);
    let address: String = text.chars().map(lower).collect();
    Ok(Value::record([("address", address.as_str().into()), ("domain", domain.to_ascii_lowercase().as_str().into())]))
}
