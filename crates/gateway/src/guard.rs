//! Who may use a gateway that listens.

use std::sync::Arc;
use std::time::Duration;

use assent_protocol::{Json, Limits};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hyper::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use reqwest::Url;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::listen::{self, Response};
use crate::recent::Recent;
use crate::refusal::Rejection;
use crate::{Gate, Refusal};

const METADATA: &str = "/.well-known/oauth-protected-resource";
/// How long the service's word on a token or an issuer is kept. It checks the token of each judged call anew.
const TRUST: Duration = Duration::from_secs(60);

pub enum Access {
    Loopback,
    /// One bearer token for all clients.
    Token(String),
    /// People's own tokens, from the policy's issuer of this name.
    Issuer(String),
}

pub(crate) struct Guard {
    access: Access,
    origins: Vec<String>,
    /// Where the protected resource is, such as `/mcp`.
    path: &'static str,
    users: Recent<Arc<User>>,
    issuer_url: Recent<String>,
}

/// Someone whose token the service has verified. Only the guard makes one.
pub struct User {
    sub: String,
    token: String,
}

impl Guard {
    pub fn new(access: Access, origins: &[String], path: &'static str) -> Self {
        Self { access, origins: origins.to_vec(), path, users: Recent::default(), issuer_url: Recent::default() }
    }

    pub async fn admit(&self, headers: &HeaderMap, gate: &Gate) -> Result<Option<Arc<User>>, Rejection> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let forbidden = |why| Rejection::new(StatusCode::FORBIDDEN, "forbidden", why);
        let unknown = |why| Rejection::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
        if text(ORIGIN).is_some_and(|origin| !is_loopback(origin) && !self.origins.iter().any(|known| known == origin))
        {
            return Err(forbidden("This origin is not among the gateway's `origins`."));
        }
        let bearer = text(AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, sent)| sent.trim());
        match (&self.access, bearer) {
            // A web page can point a name of its own at loopback.
            (Access::Loopback, _) if text(HOST).is_some_and(|host| is_loopback(&format!("http://{host}"))) => Ok(None),
            (Access::Loopback, _) => Err(forbidden("Without `token_env` or `auth`, the host has to be loopback.")),
            // Comparing digests tells a caller nothing about the token, however long it takes.
            (Access::Token(token), Some(sent)) if Sha256::digest(sent) == Sha256::digest(token) => Ok(None),
            (Access::Token(_), _) => Err(unknown("Send the gateway's token as `Authorization: Bearer`.")),
            (Access::Issuer(issuer), Some(token)) => self.identify(issuer, token, gate).await.map(Some),
            (Access::Issuer(_), None) => Err(unknown("Sign in, and send your token as `Authorization: Bearer`.")),
        }
    }

    /// RFC 9728's document, which tells a client where to sign in. `None` if the request is for something else.
    pub async fn metadata(&self, request: &Parts, gate: &Gate) -> Option<Result<Response, Rejection>> {
        let (Access::Issuer(name), &Method::GET) = (&self.access, &request.method) else { return None };
        request.uri.path().strip_prefix(METADATA).filter(|rest| rest.is_empty() || *rest == self.path)?;
        let url = match self.issuer_url.get(name) {
            Some(url) => Ok(url),
            None => gate.issuer_url(name).await.inspect(|url| self.issuer_url.keep(name, url.clone(), TRUST)),
        };
        let resource = format!("{}{}", origin(&request.headers), self.path);
        Some(url.map_err(unavailable).map(|url| {
            let about =
                json!({"resource": resource, "authorization_servers": [url], "bearer_methods_supported": ["header"]});
            listen::document(StatusCode::OK, "application/json", about.to_string())
        }))
    }

    /// Adds to a 401 how to get in. `headers` are the request's.
    pub fn challenge(&self, headers: &HeaderMap, mut response: Response) -> Response {
        if response.status() == StatusCode::UNAUTHORIZED {
            let error = if headers.contains_key(AUTHORIZATION) { ", error=\"invalid_token\"" } else { "" };
            let challenge = match self.access {
                Access::Issuer(_) => {
                    format!("Bearer resource_metadata=\"{}{METADATA}{}\"{error}", origin(headers), self.path)
                }
                _ => "Bearer".into(),
            };
            response.headers_mut().extend(challenge.parse().ok().map(|challenge| (WWW_AUTHENTICATE, challenge)));
        }
        response
    }

    async fn identify(&self, issuer: &str, token: &str, gate: &Gate) -> Result<Arc<User>, Rejection> {
        if let Some(user) = self.users.get(token) {
            return Ok(user);
        }
        let (sub, left) = gate.identify(issuer, token).await.map_err(unavailable)?;
        let user = Arc::new(User { sub, token: token.into() });
        self.users.keep(token, user.clone(), left.min(TRUST));
        Ok(user)
    }
}

impl User {
    pub fn sub(&self) -> &str {
        &self.sub
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// Null if they are not JSON that every reader takes alike.
    pub fn claims(&self) -> Json {
        let payload = self.token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
        payload.and_then(|payload| Json::parse(&payload, Limits::DEFAULT.nesting).ok()).unwrap_or_default()
    }
}

/// Unless the token is at fault, the caller is not.
fn unavailable(refusal: Refusal) -> Rejection {
    match Rejection::from(refusal) {
        rejection @ Rejection { status: StatusCode::UNAUTHORIZED, .. } => rejection,
        rejection => Rejection { status: StatusCode::SERVICE_UNAVAILABLE, ..rejection },
    }
}

/// The gateway's address as this client knows it. It is told only to that client.
pub(crate) fn origin(headers: &HeaderMap) -> String {
    let scheme =
        if headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") { "https" } else { "http" };
    let url = headers.get(HOST).and_then(|host| Url::parse(&format!("{scheme}://{}", host.to_str().ok()?)).ok());
    url.map(|url| url.origin().ascii_serialization()).unwrap_or_default()
}

fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| assent_client::http::is_loopback(&url))
}
