//! The API behind the gateway.

use hyper::header::{CONTENT_LENGTH, CONTENT_LOCATION, CONTENT_TYPE, LOCATION, SET_COOKIE};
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
        Ok(Self { http: assent_client::http_client(&base)?, base, headers })
    }

    pub(super) async fn send(&self, request: Request, verdict: Option<&str>) -> reqwest::Result<Response> {
        let Request { method, segments, query, mut headers, body } = request;
        let mut url = self.base.clone();
        if let (Ok(mut path), false) = (url.path_segments_mut(), segments == [""]) {
            path.pop_if_empty().extend(segments);
        }
        url.set_query(Some(&*encode(&query)).filter(|query| !query.is_empty()));
        headers.extend(self.headers.clone());
        let expects_body = matches!(method, Method::POST | Method::PUT | Method::PATCH);
        let mut request = self.http.request(method, url).headers(headers);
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
        let mut relayed: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        for name in [LOCATION, CONTENT_LOCATION] {
            let place = headers.get(&name).and_then(|place| self.at_the_gateway(place.to_str().ok()?)?.parse().ok());
            place.and_then(|place| relayed.insert(name, place));
        }
        relayed
    }

    fn at_the_gateway<'a>(&self, place: &'a str) -> Option<&'a str> {
        let within = |base: &str| place.strip_prefix(base.trim_end_matches('/'));
        let path = within(self.base.as_str()).or_else(|| within(self.base.path()))?;
        (path.starts_with('/') && !path.starts_with("//")).then_some(path)
    }
}
