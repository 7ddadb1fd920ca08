//! Who may use a gateway that listens.

use std::sync::Arc;
use std::time::Duration;

use assent_protocol::{Issuer, Json, Limits};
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
use crate::{Gate, Refusal, note};

const METADATA: &str = "/.well-known/oauth-protected-resource";
/// How long the service's word on a token or an issuer is kept. It checks the token of each judged call anew.
const TRUST: Duration = Duration::from_secs(60);

pub enum Access {
    Loopback,
    /// One bearer token for all clients.
    Token(String),
    /// People's own tokens.
    Issuer(SignIn),
}

/// Which tokens a gateway takes from people.
pub struct SignIn {
    /// Its name in the policy.
    pub issuer: String,
    /// The one among the issuer's audiences that stands for this gateway, if its config says.
    pub audience: Option<String>,
    /// The gateway's name and addresses. If the config does not say, an audience that is one of these stands for it.
    pub own_names: Vec<String>,
}

pub(crate) struct Guard {
    access: Access,
    origins: Vec<String>,
    /// Where the protected resource is, such as `/mcp`.
    path: &'static str,
    users: Recent<Arc<User>>,
    issuer: Recent<Issuer>,
}

/// Someone whose token the service has verified. Only the guard makes one.
pub struct User {
    sub: String,
    token: String,
}

impl Guard {
    pub fn new(access: Access, origins: &[String], path: &'static str) -> Self {
        Self { access, origins: origins.to_vec(), path, users: Recent::default(), issuer: Recent::default() }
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
            (Access::Issuer(sign_in), Some(token)) => self.identify(sign_in, token, gate).await.map(Some),
            (Access::Issuer(_), None) => Err(unknown("Sign in, and send your token as `Authorization: Bearer`.")),
        }
    }

    /// RFC 9728's document, which tells a client where to sign in. `None` if the request is for something else.
    pub async fn metadata(&self, request: &Parts, gate: &Gate) -> Option<Result<Response, Rejection>> {
        let (Access::Issuer(sign_in), &Method::GET) = (&self.access, &request.method) else { return None };
        request.uri.path().strip_prefix(METADATA).filter(|rest| rest.is_empty() || *rest == self.path)?;
        let resource = format!("{}{}", origin(&request.headers), self.path);
        Some(self.issuer(&sign_in.issuer, gate).await.map(|Issuer { url, .. }| {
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

    async fn issuer(&self, name: &str, gate: &Gate) -> Result<Issuer, Rejection> {
        if let Some(issuer) = self.issuer.get(name) {
            return Ok(issuer);
        }
        let issuer = gate.issuer(name).await.map_err(unavailable)?;
        self.issuer.keep(name, issuer.clone(), TRUST);
        Ok(issuer)
    }

    async fn identify(&self, sign_in: &SignIn, token: &str, gate: &Gate) -> Result<Arc<User>, Rejection> {
        if let Some(user) = self.users.get(token) {
            return Ok(user);
        }
        let (sub, left) = gate.identify(&sign_in.issuer, token).await.map_err(unavailable)?;
        let user = Arc::new(User { sub, token: token.into() });
        let own = sign_in.own_audiences(self.issuer(&sign_in.issuer, gate).await?);
        if !own.iter().any(|audience| user.has_audience(audience)) {
            if own.is_empty() {
                note(
                    "a token was refused: the issuer has several audiences, so name this gateway's under `audience` in its config",
                );
            }
            return Err(Rejection::new(
                StatusCode::UNAUTHORIZED,
                "invalid_user_token",
                "The token is not meant for this gateway.",
            ));
        }
        self.users.keep(token, user.clone(), left.min(TRUST));
        Ok(user)
    }
}

impl SignIn {
    /// The service takes a token for any of the issuer's audiences, of which the others may be other gateways.
    fn own_audiences(&self, issuer: Issuer) -> Vec<String> {
        let is_own_name = |audience: &String| self.own_names.iter().any(|name| name == audience.trim_end_matches('/'));
        match &self.audience {
            Some(audience) => vec![audience.clone()],
            None if issuer.audience.len() == 1 => issuer.audience,
            None => issuer.audience.into_iter().filter(is_own_name).collect(),
        }
    }
}

impl User {
    fn has_audience(&self, audience: &str) -> bool {
        match self.claims().as_object().and_then(|claims| claims.get("aud")) {
            Some(Json::Array(all)) => all.contains(&audience.into()),
            one => one == Some(&audience.into()),
        }
    }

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
