use std::path::PathBuf;

use anyhow::{Context, Result};
use assent_gateway::Gate;
use assent_gateway::config::Config;

use crate::remote::{AGENT_KEY, TENANT, URL, Variables};
use crate::{Usage, dev, files};

/// Where the agent's key comes from, if not from the environment.
#[derive(clap::Args)]
pub struct Credentials {
    /// Read ASSENT_URL, ASSENT_TENANT and ASSENT_AGENT_KEY from this file
    #[arg(long, value_name = "FILE", conflicts_with = "dev")]
    pub env_file: Option<PathBuf>,
    /// Use the local `assent dev`
    #[arg(long)]
    pub dev: bool,
}

impl Credentials {
    pub(super) fn gate(&self, config: &Config) -> Result<(Gate, Variables)> {
        let variables = self.read()?.unwrap_or_else(Variables::of_environment);
        if variables.get(AGENT_KEY).is_err() {
            return Err(Usage(format!(
                "the gateway needs an agent's key: set {URL}, {TENANT} and {AGENT_KEY}, or pass --env-file or --dev"
            ))
            .into());
        }
        Ok((Gate::new(variables.api(AGENT_KEY)?, variables.get(TENANT)?, config)?, variables))
    }

    /// `None` if neither flag is given.
    pub fn read(&self) -> Result<Option<Variables>> {
        match &self.env_file {
            Some(path) => Ok(Some(Variables::parse(&files::read(path)?))),
            None if self.dev => dev::variables()?.context("no local instance is ready: start `assent dev`").map(Some),
            None => Ok(None),
        }
    }
}
