//! The database's URL. What it says about TLS means what it means to libpq.

use std::path::Path;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::{Error, Result};

const PARAMETERS: [&str; 11] = [
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];

/// Where the database is, and how it is trusted.
pub struct Address {
    url: Url,
    /// A file, or `system`.
    root_certificates: Option<String>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let url = Url::parse(url).map_err(bad_url)?;
        let root_certificates = setting(&url, &["sslrootcert", "ssl-root-cert", "ssl-ca"], "PGSSLROOTCERT");
        Ok(Self { url, root_certificates })
    }

    /// The file of the only authorities that may vouch for the server. The driver also trusts the system's, so
    /// whoever opens the store has to make those the same.
    pub fn authorities(&self) -> Option<&Path> {
        self.root_certificates.as_deref().filter(|name| *name != "system").map(Path::new)
    }

    pub(crate) fn options(&self) -> Result<PgConnectOptions> {
        for (name, _) in self.url.query_pairs().filter(|(name, _)| !PARAMETERS.contains(&&**name)) {
            tracing::warn!(%name, "the database URL has a parameter that is not supported");
        }
        let options = PgConnectOptions::from_url(&self.url).map_err(bad_url)?;
        let mode = setting(&self.url, &["sslmode", "ssl-mode"], "PGSSLMODE").map(|_| options.get_ssl_mode());
        match (self.root_certificates.as_deref(), mode) {
            (Some("system"), None | Some(PgSslMode::VerifyFull)) => {
                Ok(options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull))
            }
            (Some("system"), _) => Err(bad_url("`sslrootcert=system` needs `sslmode=verify-full`")),
            // Whoever names an authority wants the server's certificate checked.
            (Some(_), None | Some(PgSslMode::Require)) => Ok(options.ssl_mode(PgSslMode::VerifyCa)),
            _ => Ok(options),
        }
    }
}

/// The value of a parameter that goes by these names, or else of its variable.
fn setting(url: &Url, names: &[&str], variable: &str) -> Option<String> {
    let given = url.query_pairs().filter(|(name, _)| names.contains(&&**name)).last();
    given
        .map(|(_, value)| value.into_owned())
        .or_else(|| std::env::var(variable).ok())
        .filter(|value| !value.is_empty())
}

fn bad_url(why: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("bad database URL: {why}").into())
}
