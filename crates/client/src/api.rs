use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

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
        let base = parse_url(url)?;
        let mut key = HeaderValue::from_str(key.trim())
            .map_err(|_| Error::Setup("the API key has characters that no key has".into()))?;
        key.set_sensitive(true);
        Ok(Self { http: http_client(&base)?, base, key, tenant: None, timeout: TIMEOUT })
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

pub(crate) fn parse_url(url: &str) -> Result<Url, Error> {
    let parsed = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| Error::Setup(format!("{} is not an http or https URL", assent_protocol::quoted(url))))
}

/// For requests to `url`'s origin. It follows no redirects, which would take a key elsewhere.
pub fn http_client(url: &Url) -> Result<reqwest::Client, Error> {
    // The service closes a connection that has been idle for 10 s.
    let mut builder =
        reqwest::Client::builder().redirect(redirect::Policy::none()).pool_idle_timeout(Duration::from_secs(5));
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than the rest of a command.
        builder = builder.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    Ok(builder.build()?)
}
