//! Who may use a gateway that listens.

use std::net::IpAddr;

use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::{HeaderMap, StatusCode};
use reqwest::Url;
use sha2::{Digest, Sha256};

pub fn check(headers: &HeaderMap, token: Option<&str>, origins: &[String]) -> Result<(), (StatusCode, &'static str)> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if text(ORIGIN).is_some_and(|origin| !is_loopback(origin) && !origins.iter().any(|known| known == origin)) {
        return Err((StatusCode::FORBIDDEN, "This origin is not among the gateway's `origins`."));
    }
    let Some(token) = token else {
        // A web page can point a name of its own at loopback.
        let is_local = text(HOST).is_some_and(|host| is_loopback(&format!("http://{host}")));
        return is_local
            .then_some(())
            .ok_or((StatusCode::FORBIDDEN, "Without `token_env`, the host has to be loopback."));
    };
    let bearer = text(AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    // Comparing digests tells a caller nothing about the token, however long it takes.
    let is_right = bearer.is_some_and(|(_, sent)| Sha256::digest(sent.trim()) == Sha256::digest(token));
    is_right.then_some(()).ok_or((StatusCode::UNAUTHORIZED, "Send the gateway's token as `Authorization: Bearer`."))
}

fn is_loopback(url: &str) -> bool {
    let is_local = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_local))
}
