//! Batches and transactions.

use assent_protocol::{Json, Object, quoted};
use hyper::Method;

use super::interaction::Interaction;
use super::{search, text};
use crate::http::request::{Request, Unreadable};

/// A key beside these, such as `modifierExtension`, could change what an entry means.
const ENTRY: &[&str] = &["id", "extension", "fullUrl", "resource", "request"];
const REQUEST: &[&str] =
    &["id", "extension", "method", "url", "ifNoneMatch", "ifModifiedSince", "ifMatch", "ifNoneExist"];
const BUNDLE: &[&str] =
    &["resourceType", "id", "meta", "language", "identifier", "type", "timestamp", "link", "entry", "signature"];

/// `batch` or `transaction`, and what each entry asks.
pub fn read(bundle: &Json) -> Result<(&'static str, Vec<Interaction>), Unreadable> {
    let name = match (text(bundle, "resourceType"), text(bundle, "type")) {
        (Some("Bundle"), Some("batch")) => "batch",
        (Some("Bundle"), Some("transaction")) => "transaction",
        _ => return Err("Only a Bundle of type `batch` or `transaction` can be posted to the base.".into()),
    };
    let entries = match closed(Some(bundle), "The Bundle", BUNDLE)?.get("entry") {
        Some(Json::Array(entries)) => entries.as_slice(),
        None => &[],
        Some(_) => return Err("The Bundle's `entry` has to be a list.".into()),
    };
    let numbered = |(index, one)| entry(one).map_err(|why| format!("Bundle.entry[{index}]: {why}"));
    Ok((name, entries.iter().enumerate().map(numbered).collect::<Result<_, _>>()?))
}

fn entry(entry: &Json) -> Result<Interaction, Unreadable> {
    let entry = closed(Some(entry), "It", ENTRY)?;
    let asked = closed(entry.get("request"), "Its `request`", REQUEST)?;
    let field = |key| asked.get(key).map(|value| value.as_str().ok_or_else(|| format!("`{key}` has to be a string.")));
    let (Some(method), Some(url)) = (field("method").transpose()?, field("url").transpose()?) else {
        return Err("Its `request` needs a `method` and a `url`.".into());
    };
    let condition = field("ifNoneExist").transpose()?;
    // These go upstream as they were written, so they must not hold what parsers part or cut at.
    if [url, condition.unwrap_or_default()]
        .iter()
        .any(|text| text.contains(|c: char| c.is_control() || "#;".contains(c)))
    {
        return Err("Escape `#`, `;` and control characters in its `request`.".into());
    }
    url.split_once('?').map(|(_, query)| search::criteria(query)).transpose()?;
    let method = method.parse::<Method>().map_err(|_| format!("{} is not a method.", quoted(method)))?;
    let request = Request::at(method, url.strip_prefix('/').unwrap_or(url))?;
    let mut asked = Interaction::read(&request, entry.get("resource").cloned(), condition)?;
    let is_own = |name: &str| {
        name.starts_with("urn:") || asked.id.as_ref().is_some_and(|id| name.ends_with(&format!("/{}/{id}", asked.kind)))
    };
    asked.poses = entry.get("fullUrl").is_some_and(|name| !name.as_str().is_some_and(is_own));
    Ok(asked)
}

fn closed<'a>(value: Option<&'a Json>, what: &str, known: &[&str]) -> Result<&'a Object, Unreadable> {
    let object = value.and_then(Json::as_object).ok_or_else(|| format!("{what} has to be an object."))?;
    match object.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!("{what} has the key {}, which the gateway cannot judge.", quoted(key))),
        None => Ok(object),
    }
}
