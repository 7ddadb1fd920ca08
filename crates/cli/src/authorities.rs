//! Keeping the authorities that vouch for Postgres apart from those that vouch for the web.
//!
//! `sslrootcert` replaces the system's authorities, as it does for libpq. The database driver can only add to those,
//! and takes them from `SSL_CERT_FILE`. So the process starts again with that variable set to the named file, and
//! keeps the system's own places under other names, for webhooks and identity providers.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use assent_store::Address;
use reqwest::Certificate;

const WEB_PLACES: &str = "ASSENT_WEB_AUTHORITIES";

/// Returns only once the database driver trusts no more than `database_url` says.
pub fn confine(database_url: &str) -> Result<()> {
    let address = Address::parse(database_url)?;
    let Some(file) = address.authorities() else { return Ok(()) };
    if env::var_os("SSL_CERT_FILE").is_some_and(|set| set == file) && env::var_os("SSL_CERT_DIR").is_none() {
        return Ok(());
    }
    let system = openssl_probe::probe();
    let error = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(WEB_PLACES, env::join_paths(system.cert_file.into_iter().chain(system.cert_dir))?)
        .env("SSL_CERT_FILE", file)
        .env_remove("SSL_CERT_DIR")
        .exec();
    Err(error).context("could not start again with the database's authorities")
}

/// The system's authorities, if [`confine`] has put them out of a client's sight.
pub fn for_the_web() -> Option<Vec<Certificate>> {
    let places = env::var_os(WEB_PLACES).filter(|places| !places.is_empty())?;
    Some(env::split_paths(&places).flat_map(|place| read(&place)).collect())
}

fn read(place: &Path) -> Vec<Certificate> {
    let (file, folder) = if place.is_dir() { (None, Some(place)) } else { (Some(place), None) };
    let found = rustls_native_certs::load_certs_from_paths(file, folder).certs;
    found.iter().filter_map(|certificate| Certificate::from_der(certificate).ok()).collect()
}
