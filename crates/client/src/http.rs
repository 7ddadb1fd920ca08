//! What every outgoing request has in common, be it to the service or to a server behind a gateway.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{Response, Url, redirect};

use crate::Error;

pub(crate) fn parse_url(url: &str) -> Result<Url, Error> {
    let parsed = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or_else(|| Error::Setup(format!("{} is not an http or https URL", assent_protocol::quoted(url))))
}

/// For requests to `url`'s origin. It follows no redirects, which would take a key elsewhere.
pub fn client(url: &Url) -> Result<reqwest::Client, Error> {
    // The service closes a connection that has been idle for 10 s.
    let mut builder =
        reqwest::Client::builder().redirect(redirect::Policy::none()).pool_idle_timeout(Duration::from_secs(5));
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than the rest of a command.
        builder = builder.tls_certs_only([]);
    }
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    Ok(builder.build()?)
}

pub fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| {
        host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

/// `None` if it has more than `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes))
}

/// What went wrong at the bottom.
pub fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
