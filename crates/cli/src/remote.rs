//! Which service a command talks to, and with which key.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use assent_client::{Api, Error, Method, Request};
use sha2::{Digest, Sha256};

use crate::{Usage, dev};

pub const URL: &str = "ASSENT_URL";
pub const TENANT: &str = "ASSENT_TENANT";
pub const ADMIN_KEY: &str = "ASSENT_ADMIN_KEY";
pub const AGENT_KEY: &str = "ASSENT_AGENT_KEY";
pub const OPERATOR_KEY: &str = "ASSENT_OPERATOR_KEY";

pub struct Variables(pub HashMap<String, String>);

/// One tenant's routes.
pub struct Remote {
    pub api: Api,
    pub tenant: String,
    /// Names this service, tenant and key in local notes. A `dev` instance that is made anew has the same address.
    pub fingerprint: String,
    /// Whether a service that is away or busy is waited for, as a command that follows the log has to.
    pub is_patient: bool,
}

impl Variables {
    /// The environment's, or those of `assent dev` if it has none. The two are never mixed: a key that is meant for
    /// one service must not go to the other.
    pub fn find(also: &[&str]) -> Result<Self> {
        if [URL, TENANT, ADMIN_KEY, AGENT_KEY].iter().chain(also).any(|name| std::env::var_os(name).is_some()) {
            return Ok(Self::of_environment());
        }
        dev::variables()?
            .ok_or_else(|| anyhow!("no service to talk to: start `assent dev`, or set {URL}, {TENANT} and {ADMIN_KEY}"))
    }

    pub fn of_environment() -> Self {
        let pairs =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self(pairs.collect())
    }

    /// `NAME=value` lines, as a shell or an editor may have left them.
    pub fn parse(text: &str) -> Self {
        let pairs = text
            .trim_start_matches('\u{feff}')
            .lines()
            .filter_map(|line| line.trim().trim_start_matches("export ").split_once('='));
        Self(
            pairs
                .map(|(name, value)| (name.trim().to_owned(), value.trim().trim_matches(['"', '\'']).to_owned()))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        let value = self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        Ok(value.ok_or_else(|| Usage(format!("{name} is not set")))?)
    }

    pub fn api(&self, key: &str) -> Result<Api> {
        Ok(Api::new(self.get(URL)?, self.get(key)?)?)
    }
}

impl Remote {
    pub fn admin() -> Result<Self> {
        let variables = Variables::find(&[])?;
        let mut api = variables.api(ADMIN_KEY)?;
        // A large policy takes a while to check.
        api.timeout *= 12;
        let fingerprint = hex::encode(Sha256::digest(["note ", variables.get(ADMIN_KEY)?].concat()));
        Ok(Self { api, tenant: variables.get(TENANT)?.to_owned(), fingerprint, is_patient: false })
    }

    pub fn request(&self, method: Method, path: &[&str]) -> Request {
        self.api.request(method, &[&["tenants", &self.tenant], path].concat())
    }

    pub fn get(&self, path: &[&str]) -> Request {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &[&str]) -> Request {
        self.request(Method::POST, path)
    }

    pub async fn delete(&self, path: &[&str]) -> Result<()> {
        Ok(self.request(Method::DELETE, path).send().await.map(drop)?)
    }

    pub async fn persist<T, F: Future<Output = Result<T, Error>>>(&self, read: impl Fn() -> F) -> Result<T> {
        let mut has_warned = false;
        loop {
            match read().await {
                Err(error) if self.is_patient && error.is_transient() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        note!("warning: {error}; trying again");
                    }
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
                answer => return Ok(answer?),
            }
        }
    }
}
