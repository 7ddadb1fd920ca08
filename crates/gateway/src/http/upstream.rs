//! The API behind the gateway.

use hyper::header::{
    CONTENT_LENGTH, CONTENT_LOCATION, CONTENT_TYPE, HeaderName, HeaderValue, LINK, LOCATION, SET_COOKIE,
};
use hyper::{HeaderMap, Method};
use reqwest::{Response, Url};

use super::request::{Request, encode, is_hop_by_hop};

const VERDICT: &str = "assent-verdict";

pub struct Upstream {
    http: reqwest::Client,
    base: Url,
    /// The gateway's own credentials for it. A client's never go upstream.
    pub(super) headers: HeaderMap,
}

impl Upstream {
    pub fn new(base: Url, headers: HeaderMap) -> Result<Self, assent_client::Error> {
        Ok(Self { http: assent_client::http::client(&base)?, base, headers })
    }

    pub(super) async fn send(&self, request: Request, verdict: Option<&str>) -> reqwest::Result<Response> {
        let Request { method, segments, query, mut headers, body, page } = request;
        let mut url = self.base.clone();
        if let (Ok(mut path), false) = (url.path_segments_mut(), segments == [""]) {
            path.pop_if_empty().extend(segments);
        }
        url.set_query(Some(&*encode(&query)).filter(|query| !query.is_empty()));
        headers.extend(self.headers.clone());
        let expects_body = matches!(method, Method::POST | Method::PUT | Method::PATCH);
        let mut request = self.http.request(method, page.unwrap_or(url)).headers(headers);
        if let Some(verdict) = verdict {
            request = request.header(VERDICT, verdict);
        }
        request = match body {
            // Some servers take text for Latin-1 unless they are told.
            Some(body) if body.media_type.starts_with("text/") => {
                request.header(CONTENT_TYPE, format!("{}; charset=utf-8", body.media_type)).body(body.bytes)
            }
            Some(body) => request.header(CONTENT_TYPE, body.media_type).body(body.bytes),
            None if expects_body => request.header(CONTENT_LENGTH, 0),
            None => request,
        };
        request.send().await.map_err(reqwest::Error::without_url)
    }

    /// A response's headers, for the client. A cookie would be a session of the gateway's own account.
    pub(super) fn relayed(&self, headers: &HeaderMap) -> HeaderMap {
        let kept = headers.iter().filter(|(name, _)| !is_hop_by_hop(name, headers) && *name != SET_COOKIE);
        kept.map(|(name, value)| (name.clone(), self.redirected(name, value).unwrap_or_else(|| value.clone())))
            .collect()
    }

    /// What follows the base in a link of the API's. Its host is ignored: servers often know themselves by another.
    pub(super) fn below_base(&self, link: &str) -> Option<String> {
        let url = Url::parse(&format!("{}/", self.base.as_str().trim_end_matches('/'))).ok()?.join(link).ok()?;
        let path = url.path().strip_prefix(self.base.path().trim_end_matches('/'))?;
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        (path.is_empty() || path.starts_with('/')).then(|| format!("{path}{query}"))
    }

    /// The reverse of [`Self::below_base`].
    pub(super) fn address(&self, below: &str) -> Option<Url> {
        Url::parse(&format!("{}{below}", self.base.as_str().trim_end_matches('/'))).ok()
    }

    /// A header that points at the API, made to point at the gateway.
    fn redirected(&self, name: &HeaderName, value: &HeaderValue) -> Option<HeaderValue> {
        let text = value.to_str().ok()?;
        if name == LINK {
            let links: Vec<_> = text.split('<').map(|link| self.at_the_gateway(link).unwrap_or(link)).collect();
            return links.join("<").parse().ok();
        }
        self.at_the_gateway(text).filter(|_| name == LOCATION || name == CONTENT_LOCATION)?.parse().ok()
    }

    fn at_the_gateway<'a>(&self, place: &'a str) -> Option<&'a str> {
        let within = |base: &str| place.strip_prefix(base.trim_end_matches('/'));
        let path = within(self.base.as_str()).or_else(|| within(self.base.path()))?;
        (path.starts_with('/') && !path.starts_with("//")).then_some(path)
    }
}
