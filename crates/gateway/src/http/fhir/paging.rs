//! Keeping a client that follows a Bundle's links at the gateway.
//!
//! A server's link to a page is opaque, so it cannot be judged. The client gets the search that it made, with that link
//! under a seal as one more parameter. Each page is then judged as that search.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::{Method, StatusCode};

use super::interaction::Interaction;
use crate::guard::{User, origin};
use crate::http::Proxy;
use crate::http::proxy::Caller;
use crate::http::request::{Pairs, Request, encode};
use crate::mcp::raw;
use crate::note;
use crate::refusal::Rejection;

const PAGE: &str = "_assent_page";

/// What is needed to rewrite the links in one response.
pub struct Paging {
    origin: String,
    user: Option<String>,
    /// One for each entry of a batch, or one for a request by itself.
    interactions: Vec<Interaction>,
    is_batch: bool,
}

/// Takes the sealed parameter out of a request, and points the request at its page.
pub fn follow(proxy: &Proxy, request: &mut Request, caller: &Caller) -> Result<(), Rejection> {
    let Some((_, sealed)) = request.query.extract_if(.., |(name, _)| name == PAGE).last() else { return Ok(()) };
    let purpose = purpose(caller.user.map(User::sub), &request.path(), &request.query);
    let link = proxy.seal.open(&sealed, &purpose).filter(|_| request.method == Method::GET);
    let link = link.and_then(|link| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(link).ok()?).ok());
    let why = "This gateway did not give you this link to a page, or has restarted since. Search again.";
    let unknown = || Rejection::new(StatusCode::GONE, "unknown_page", why);
    request.page = Some(link.and_then(|link| proxy.upstream.address(&link)).ok_or_else(unknown)?);
    Ok(())
}

impl Paging {
    /// `None` if the response can have no pages.
    pub fn of(interactions: Vec<Interaction>, is_batch: bool, caller: &Caller) -> Option<Self> {
        let (origin, user) = (origin(caller.headers), caller.user.map(|user| user.sub().to_owned()));
        interactions.iter().any(Interaction::has_pages).then_some(Self { origin, user, interactions, is_batch })
    }

    /// Values keep their spelling: in FHIR, `1.50` is not `1.5`. `None` if there is nothing to change.
    pub fn rewrite(&self, proxy: &Proxy, response: &str) -> Option<String> {
        if !self.is_batch {
            return self.bundle(proxy, response, self.interactions.first()?);
        }
        let mut interactions = self.interactions.iter();
        each(response, "entry", |entry| {
            let asked = interactions.next().filter(|asked| asked.has_pages())?;
            Some(raw::set(entry, &["resource"], &self.bundle(proxy, raw::get(entry, &["resource"])?, asked)?))
        })
    }

    fn bundle(&self, proxy: &Proxy, bundle: &str, asked: &Interaction) -> Option<String> {
        each(bundle, "link", |link| {
            let text = |key| serde_json::from_str::<String>(raw::get(link, &[key])?).ok();
            let Some(below) = proxy.upstream.below_base(&text("url")?) else {
                note("a Bundle's link is not under the path of --upstream, and was left as it is");
                return None;
            };
            // A client reads from `self` which criteria the server used.
            let target = match asked.as_get().filter(|_| text("relation").as_deref() != Some("self")) {
                Some((path, mut query)) => {
                    let purpose = purpose(self.user.as_deref(), path, &query);
                    query.push((PAGE.into(), proxy.seal.close(&BASE64_URL_SAFE_NO_PAD.encode(below), &purpose)));
                    format!("{path}?{}", encode(&query))
                }
                None => below,
            };
            Some(raw::set(link, &["url"], &serde_json::to_string(&format!("{}{target}", self.origin)).ok()?))
        })
    }
}

/// `object`, with the items of its list `key` that `change` has a new text for.
fn each(object: &str, key: &str, mut change: impl FnMut(&str) -> Option<String>) -> Option<String> {
    let items = raw::items(raw::get(object, &[key])?)?;
    let items: Vec<_> = items.into_iter().map(|item| change(item).unwrap_or_else(|| item.into())).collect();
    Some(raw::set(object, &[key], &format!("[{}]", items.join(","))))
}

/// Clients reorder a link's parameters, and add those that choose a format.
fn purpose(user: Option<&str>, path: &str, query: &Pairs) -> String {
    let mut criteria: Vec<_> = query.iter().filter(|(name, _)| !matches!(&**name, "_format" | "_pretty")).collect();
    criteria.sort();
    format!("{:?}", (user, path, criteria))
}
