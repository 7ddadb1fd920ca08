//! The credentials in structured values, where a key or a neighbour names them.

use super::commands::{Arguments, Credential};
use super::names::{self, Kind, ends_in, is_one_of};
use super::{Detector, MASK, masked, shapes, shell};
use crate::{Json, Object};

/// In an object such as `token: {value: …, scope: …}`, the keys that hold the credential itself.
const HOLDERS: &[&str] =
    &["value", "key", "code", "data", "raw", "header", "access", "refresh", "signature", "id", "string", "parameter"];

impl Detector<'_> {
    /// The entry `key` of `object` with its credentials masked. `None` if it has none.
    pub fn mask_entry(&self, object: &Object, key: &str) -> Option<Json> {
        match object.get(key)? {
            Json::Array(items) if matches!(key, "args" | "argv" | "arguments") => {
                let program = ["command", "cmd", "program"].iter().find_map(|name| object.get(name)?.as_str());
                self.mask_list(items, program)
            }
            value => self.mask(known_as(object, key), value),
        }
    }

    /// `value`, which goes by `name`, with its credentials masked. `None` if it has none.
    pub fn mask(&self, name: &str, value: &Json) -> Option<Json> {
        match (names::kind_of(name), value) {
            (_, Json::Null | Json::Bool(_)) | (None | Some(Kind::Possible), Json::Number(_)) => None,
            (Some(Kind::Ambiguous), Json::Number(number)) => (number.as_str().len() >= 4).then(|| MASK.into()),
            (Some(_), Json::Number(_)) => Some(MASK.into()),
            (None, Json::String(text)) => self.mask_text(text).map(Json::String),
            (Some(_), Json::String(login))
                if is_one_of(name, &["auth"])
                    && let Some(colon) = login.find(':')
                    && !login.contains([' ', '/']) =>
            {
                self.mask_end(login, &Credential { name, kind: Kind::Password, offset: colon + 1 })
            }
            (Some(kind), Json::String(text)) => self.mask_end(text, &Credential { name, kind, offset: 0 }),
            (Some(Kind::Token), Json::Object(object)) if ends_in(name, &["token", "authorization"]) => {
                replace_entries(object, |key, value| self.mask_entry(object, key).or_else(|| mask_holder(key, value)))
            }
            (Some(Kind::Token), Json::Array(items))
                if ends_in(name, &["authorization"]) && items.iter().all(|item| item.as_object().is_some()) =>
            {
                replace_items(items, |_, item| self.mask(name, item))
            }
            (Some(Kind::Password | Kind::Token), _) => self.mask_every_value(name, value),
            (Some(_), Json::Array(items)) if is_one_of(name, &["auth"]) && items.len() == 2 => {
                replace_items(items, |place, item| self.mask(if place == 1 { "password" } else { "" }, item))
            }
            (_, Json::Array(items)) => self.mask_list(items, None),
            (_, Json::Object(object)) => replace_entries(object, |key, _| self.mask_entry(object, key)),
        }
    }

    /// Masks the credential that `text` ends with, and any other that it holds.
    fn mask_end(&self, text: &str, credential: &Credential) -> Option<Json> {
        let Credential { name, kind, offset } = *credential;
        let mut secrets = self.find(text);
        // The rest of a connection string says which server is meant.
        let is_located = !secrets.is_empty() && ends_in(name, &["connectionstring"]);
        if !is_located {
            secrets.push(offset..offset + self.secret_length(name, kind, text.get(offset..)?));
        }
        masked(text, secrets).map(Json::String)
    }

    /// A list or an object under a name such as `credentials` is masked as a whole, unless that would hide a command.
    fn mask_every_value(&self, name: &str, value: &Json) -> Option<Json> {
        match value {
            _ if !self.holds_a_command(name, value) => Some(MASK.into()),
            Json::Array(items) => replace_items(items, |_, item| self.mask_every_value(name, item)),
            Json::Object(object) => replace_entries(object, |key, value| self.mask_every_value(key, value)),
            _ => self.mask_end(value.as_str()?, &Credential { name, kind: Kind::Password, offset: 0 }),
        }
    }

    fn holds_a_command(&self, name: &str, value: &Json) -> bool {
        match value {
            Json::String(text) => {
                !shell::is_inert(text)
                    && (shell::is_command_line(text) || shell::maskable_length(text) < text.len() || self.runs(name))
            }
            Json::Array(items) => items.iter().any(|item| self.holds_a_command(name, item)),
            Json::Object(object) => object.iter().any(|(key, value)| self.holds_a_command(key, value)),
            Json::Null | Json::Bool(_) | Json::Number(_) => false,
        }
    }

    /// A list may be the arguments of a command, such as `program`, or pairs of a header and its value.
    fn mask_list(&self, items: &[Json], program: Option<&str>) -> Option<Json> {
        let mut arguments = Arguments::default();
        if let Some(program) = program {
            arguments.read(program);
        }
        let mut previous = "";
        replace_items(items, |_, item| match item {
            Json::String(word) => {
                let header = Some(std::mem::replace(&mut previous, word)).filter(|name| is_header(name));
                match arguments.read(word) {
                    Some(credential) => self.mask_end(word, &credential),
                    None => self.mask(header.unwrap_or_default(), item),
                }
            }
            Json::Array(pair)
                if let [Json::String(name), Json::String(_)] = pair.as_slice()
                    && !name.starts_with('-') =>
            {
                replace_items(pair, |place, half| self.mask(if place == 1 { name } else { "" }, half))
            }
            _ => self.mask("", item),
        })
    }
}

/// The text in a pair such as `{name: Authorization, value: …}` goes by the name beside it. So does the text that a
/// browser is told to type into a field.
fn known_as<'a>(object: &'a Object, key: &'a str) -> &'a str {
    if !matches!(key, "value" | "Value" | "ParameterValue" | "text") {
        return key;
    }
    let beside = |keys: &'static [&'static str]| keys.iter().filter_map(|key| object.get(key)?.as_str());
    if beside(&["selector", "element"]).any(names::is_password_field) {
        return "password";
    }
    let mut names = beside(&["name", "key", "Name", "Key", "ParameterKey"]).filter(|_| key != "text");
    names.find(|name| names::kind_of(name).is_some()).unwrap_or(key)
}

fn is_header(name: &str) -> bool {
    is_one_of(name, &["authorization", "x-api-key"])
}

/// Masks an entry of a `token` or an `authorization` if it is the credential, and not its amount, payee or scope.
fn mask_holder(key: &str, value: &Json) -> Option<Json> {
    let text = value.as_str()?;
    let is_holder = is_one_of(key, HOLDERS) && !text.bytes().all(|c| c.is_ascii_digit() || c == b'.');
    let is_shown = shapes::is_asset(text) || shell::is_command_line(text) || shell::maskable_length(text) < text.len();
    (is_holder && !is_shown).then(|| MASK.into())
}

/// A copy of the list with the items that `replace` gives. `None` if it gives none.
pub fn replace_items<'a>(items: &'a [Json], mut replace: impl FnMut(usize, &'a Json) -> Option<Json>) -> Option<Json> {
    let mut copy: Option<Vec<Json>> = None;
    for (place, item) in items.iter().enumerate() {
        if let Some(new) = replace(place, item)
            && let Some(slot) = copy.get_or_insert_with(|| items.to_vec()).get_mut(place)
        {
            *slot = new;
        }
    }
    copy.map(Json::Array)
}

/// A copy of the object with the values that `replace` gives. `None` if it gives none.
pub fn replace_entries(object: &Object, replace: impl Fn(&str, &Json) -> Option<Json>) -> Option<Json> {
    let mut copy: Option<Object> = None;
    for (key, value) in object {
        if let Some(new) = replace(key, value) {
            copy.get_or_insert_with(|| object.clone()).insert(key.clone(), new);
        }
    }
    copy.map(Json::Object)
}
