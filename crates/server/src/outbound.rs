//! Requests to URLs that tenants choose. They must not reach what only the service's own network can.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Method, RequestBuilder, redirect};
use url::{Host, Url};

pub const TIMEOUT: Duration = Duration::from_secs(10);

const NOT_PUBLIC: &str = "the address is loopback, private or link-local, and the operator has not allowed those";

pub struct Outbound {
    allows_private: bool,
    authorities: Option<Vec<Certificate>>,
    /// Built when it is first needed, as it reads the system's certificates.
    client: OnceLock<Result<Client, String>>,
}

impl Outbound {
    pub fn new(allows_private: bool, authorities: Option<Vec<Certificate>>) -> Self {
        Self { allows_private, authorities, client: OnceLock::new() }
    }

    pub fn allows_private(&self) -> bool {
        self.allows_private
    }

    /// Tells an admin early. A name can resolve differently later, so every connection is checked as well.
    pub async fn vet(&self, url: &str) -> Result<Url, String> {
        let url = self.parse(url)?;
        if let Some(name) = url.domain().filter(|_| !self.allows_private)
            && let Ok(Ok(found)) = tokio::time::timeout(TIMEOUT / 5, tokio::net::lookup_host((name, 0))).await
        {
            only_public(found)?;
        }
        Ok(url)
    }

    pub fn request(&self, method: Method, url: &str) -> Result<RequestBuilder, String> {
        let build = || {
            // A proxy would resolve names itself, and a redirect could lead anywhere.
            let mut builder =
                Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(TIMEOUT).user_agent("assent");
            if let Some(authorities) = &self.authorities {
                builder = builder.tls_certs_only(authorities.clone());
            }
            if self.allows_private { builder } else { builder.dns_resolver(PublicOnly) }.build().map_err(describe)
        };
        Ok(self.client.get_or_init(build).as_ref()?.request(method, self.parse(url)?))
    }

    fn parse(&self, url: &str) -> Result<Url, String> {
        let url =
            Url::parse(url).ok().filter(|parsed| url.len() <= 4096 && matches!(parsed.scheme(), "http" | "https"));
        let url = url.ok_or("expected an http or https URL")?;
        match url.host() {
            Some(Host::Ipv4(address)) if !self.allows_private && !is_public(address.into()) => Err(NOT_PUBLIC.into()),
            Some(Host::Ipv6(address)) if !self.allows_private && !is_public(address.into()) => Err(NOT_PUBLIC.into()),
            _ => Ok(url),
        }
    }
}

/// The root cause. The URL is left out, as it may be a credential.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    assent_protocol::printable(&causes.last().map(ToString::to_string).unwrap_or_default())
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(only_public(found)?.into_iter()) as Addrs)
        })
    }
}

fn only_public(found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, &'static str> {
    found.map(|address| if is_public(address.ip()) { Ok(address) } else { Err(NOT_PUBLIC) }).collect()
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_reserved = matches!(
                address.octets(),
                [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [224..=255, ..]
            );
            !(is_reserved
                || address.is_loopback()
                || address.is_private()
                || address.is_link_local()
                || address.is_documentation())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, 0..0x200 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_pass_in_any_spelling() {
        let guard = Outbound::new(false, None);
        let private = "127.0.0.1 127.1 0x7f.0.0.1 2130706433 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.10.10 100.64.0.1 \
                       224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::]";
        for host in private.split_whitespace() {
            assert_eq!(guard.parse(&format!("http://{host}/")).unwrap_err(), NOT_PUBLIC, "{host}");
            assert!(Outbound::new(true, None).parse(&format!("http://{host}/")).is_ok(), "{host}");
        }
        for host in ["93.184.215.14", "172.32.0.1", "[2606:2800::1]", "[::ffff:93.184.215.14]", "hooks.example.com"] {
            assert!(guard.parse(&format!("https://{host}/")).is_ok(), "{host}");
        }
        assert!(guard.parse("file:///etc/passwd").is_err());
    }

    #[test]
    fn one_private_address_among_a_names_is_enough_to_refuse_it() {
        let addresses = ["93.184.215.14:0", "10.0.0.1:0"].map(|address| address.parse().unwrap());
        assert_eq!(only_public(addresses.into_iter()), Err(NOT_PUBLIC));
    }
}
