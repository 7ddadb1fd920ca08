use std::time::Duration;

use assent_protocol::{Redeem, Redeemed};
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, http};

/// Longer than the service waits for its database, so that its own answer arrives first.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Any route of the service, with one key. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    base: Url,
    key: HeaderValue,
    /// Tells the service where to look for the agent, when the key is an identity provider's token.
    pub(crate) tenant: Option<HeaderValue>,
    pub timeout: Duration,
}

pub struct Request(Result<RequestBuilder, Error>);

impl Api {
    pub fn new(url: &str, key: &str) -> Result<Self, Error> {
        let base = http::parse_url(url)?;
        let mut key = HeaderValue::from_str(key.trim())
            .map_err(|_| Error::Setup("the API key has characters that no key has".into()))?;
        key.set_sensitive(true);
        Ok(Self { http: http::client(&base)?, base, key, tenant: None, timeout: TIMEOUT })
    }

    /// Each segment is escaped, so an id stays one segment whatever it holds.
    pub fn url(&self, segments: &[&str]) -> Result<Url, Error> {
        if segments.iter().any(|segment| matches!(*segment, "" | "." | "..")) {
            return Err(Error::Setup("a name or an id cannot be empty, `.` or `..`".into()));
        }
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        Ok(url)
    }

    pub fn request(&self, method: Method, segments: &[&str]) -> Request {
        let request = self.url(segments).map(|url| self.http.request(method, url).timeout(self.timeout));
        let headers = self.tenant.iter().map(|slug| ("assent-tenant", slug)).chain([("x-api-key", &self.key)]);
        Request(request.map(|request| headers.fold(request, |request, (name, value)| request.header(name, value))))
    }

    /// Uses up a verdict, in all processes.
    pub async fn redeem(&self, token: &str) -> Result<Redeemed, Error> {
        self.request(Method::POST, &["redeem"]).json(&Redeem { token: token.to_owned() }).read().await
    }
}

impl Request {
    pub fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).map_err(|error| Error::Setup(error.to_string()));
        Self(self.0.and_then(|request| Ok(request.header(CONTENT_TYPE, "application/json").body(body?))))
    }

    pub fn query(self, query: &impl Serialize) -> Self {
        Self(self.0.and_then(|request| {
            let (http, request) = request.build_split();
            let (mut request, query) =
                (request?, serde_urlencoded::to_string(query).map_err(|error| Error::Setup(error.to_string()))?);
            request.url_mut().set_query(Some(&*query).filter(|query| !query.is_empty()));
            Ok(RequestBuilder::from_parts(http, request))
        }))
    }

    pub fn with(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self(self.0.map(change))
    }

    /// An answer that is not a success is an error.
    pub async fn send(self) -> Result<Response, Error> {
        let response = self.0?.send().await?;
        let (status, origin) = (response.status(), response.url().origin());
        if status.is_success() {
            return Ok(response);
        }
        Err(match serde_json::from_slice(&response.bytes().await?) {
            Ok(problem) => Error::Problem(problem),
            Err(_) => Error::Unreachable(format!(
                "{} answered {status}, and not as Assent does",
                origin.ascii_serialization()
            )),
        })
    }

    pub async fn read<T: DeserializeOwned>(self) -> Result<T, Error> {
        let body = self.send().await?.bytes().await?;
        serde_json::from_slice(&body).map_err(|_| Error::Unreachable("the answer is not one that Assent gives".into()))
    }
}
