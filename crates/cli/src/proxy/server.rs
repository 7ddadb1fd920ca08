//! The flags that name a server, and the files that they point at.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use assent_client::Url;
use assent_gateway::config::Config;
use assent_gateway::http::openapi::Document;
use assent_gateway::mcp::{self, Program, Remote, Target, Tool};
use reqwest::header::{HeaderName, HeaderValue};

use crate::remote::Variables;
use crate::serve::until_signalled;
use crate::{Usage, files, policy};

#[derive(clap::Args)]
pub struct Server {
    /// The server's name in the policy: its tools' actions are NAME.TOOL
    #[arg(long, value_parser = system)]
    pub name: String,
    /// Mappings, facts, sessions and pins
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A server on streamable HTTP
    #[arg(long, required_unless_present_any = ["command", "openapi"], conflicts_with = "command")]
    url: Option<Url>,
    /// For `policy init` and `tools audit`: an OpenAPI document, whose operations are the tools
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "url", "headers"])]
    pub(super) openapi: Option<PathBuf>,
    /// Send it this header, with the value of that variable (by default the one of the same name); may be repeated
    #[arg(long = "header", value_name = "NAME[=VARIABLE]", conflicts_with = "command")]
    headers: Vec<String>,
    /// The command that starts a server on stdio
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Server {
    pub fn load_config(&self) -> Result<Config> {
        load_config(self.config.as_deref())
    }

    pub async fn tools(&self, config: &Config) -> Result<Vec<Tool>> {
        match &self.openapi {
            Some(path) => load_document(path)?.tools().map_err(anyhow::Error::msg),
            None => read_tools(&self.target(config)?).await,
        }
    }

    pub(super) fn target(&self, config: &Config) -> Result<Target> {
        let message_bytes = config.message_bytes;
        let Some(url) = self.url.clone() else {
            let (command, withheld) = (self.command.clone(), config.token_env.iter().cloned().collect());
            return Ok(Target::Program(Program {
                command,
                withheld,
                variables: Vec::new(),
                folder: None,
                message_bytes,
            }));
        };
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Usage("--url has to start with http:// or https://".into()).into());
        }
        let headers = self.headers.iter().map(|flag| header(flag)).collect::<Result<_>>()?;
        Ok(Target::Remote(Remote::new(url, headers, message_bytes)?))
    }
}

pub(super) fn load_config(path: Option<&Path>) -> Result<Config> {
    path.map_or(Ok(Config::default()), |path| parse_config(path, &files::read(path)?))
}

pub(super) fn load_document(path: &Path) -> Result<Document> {
    let source = files::read(path)?;
    Document::load(&source).map_err(|errors| policy::report(&errors, path, &source))
}

/// A server has a process group of its own, which Ctrl-C does not reach unless it is passed on.
pub async fn read_tools(target: &Target) -> Result<Vec<Tool>> {
    Ok(until_signalled()?.run_until_cancelled(mcp::read_tools(target)).await.context("interrupted")??)
}

pub fn parse_config(path: &Path, source: &str) -> Result<Config> {
    Config::load(source).map_err(|errors| policy::report(&errors, path, source))
}

/// A dot would end the system's name early, and a star would be a glob.
pub fn fits_a_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_')
}

pub(super) fn system(name: &str) -> Result<String, &'static str> {
    let fits = (1..=128).contains(&name.len()) && name.chars().all(fits_a_name);
    fits.then(|| name.to_owned()).ok_or("a name has 1 to 128 letters, digits, `-` or `_`")
}

/// Values stay out of arguments, which every user of the machine can list.
pub(super) fn header(flag: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, source) = flag.split_once('=').unwrap_or((flag, flag));
    let name = name
        .parse()
        .map_err(|_| Usage("--header takes a header's name, or NAME=VARIABLE, and never a value".into()))?;
    let mut value: HeaderValue =
        variable(source)?.parse().map_err(|_| anyhow!("the value for {name} does not fit in a header"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

pub(super) fn variable(name: &str) -> Result<String> {
    Variables::of_environment().get(name).map(str::to_owned)
}
