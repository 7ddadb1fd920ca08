//! `assent proxy`: the gateways, and the flags that name a server.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use assent_client::Url;
use assent_gateway::Gate;
use assent_gateway::config::{self, Config};
use assent_gateway::mcp::{self, Program, Relay, Remote, Target, Tool};
use reqwest::header::{HeaderName, HeaderValue};
use tokio::net::TcpListener;

use crate::remote::{AGENT_KEY, TENANT, URL, Variables};
use crate::serve::until_signalled;
use crate::{Usage, dev, files, output, policy};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Relay an MCP server, and judge every call to it
    Mcp(Box<Args>),
    /// Print the JSON Schema of gateway configs, for editors
    Schema,
}

#[derive(clap::Parser)]
pub struct Args {
    #[command(flatten)]
    pub server: Server,
    #[command(flatten)]
    pub credentials: Credentials,
    /// Serve streamable HTTP at /mcp on this address, in place of stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

#[derive(clap::Args)]
pub struct Server {
    /// The server's name in the policy: its tools' actions are NAME.TOOL
    #[arg(long, value_parser = system)]
    pub name: String,
    /// Mappings, facts, sessions and pins
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A server on streamable HTTP
    #[arg(long, required_unless_present = "command", conflicts_with = "command")]
    url: Option<Url>,
    /// Send it this header, with the value of that variable (by default the one of the same name); may be repeated
    #[arg(long = "header", value_name = "NAME[=VARIABLE]", conflicts_with = "command")]
    headers: Vec<String>,
    /// The command that starts a server on stdio
    #[arg(last = true)]
    command: Vec<OsString>,
}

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

pub async fn run(command: Command) -> Result<()> {
    let Command::Mcp(args) = command else { return output::json(&config::schema()) };
    let Args { server, credentials, listen } = *args;
    let config = server.load_config()?;
    let variables = credentials.read()?.unwrap_or_else(Variables::of_environment);
    if variables.get(AGENT_KEY).is_err() {
        return Err(Usage(format!(
            "the gateway needs an agent's key: set {URL}, {TENANT} and {AGENT_KEY}, or pass --env-file or --dev"
        ))
        .into());
    }
    let gate = Gate::new(variables.api(AGENT_KEY)?, variables.get(TENANT)?, &config)?;
    let (target, stopping, token_env) = (server.target(&config)?, until_signalled()?, config.token_env.clone());
    let relay = Relay::new(server.name, config, gate);
    let Some(address) = listen else { return Ok(mcp::stdio::serve(relay, target, stopping).await?) };

    let token =
        token_env.map(|name| variables.get(&name).map(str::to_owned).or_else(|_| variable(&name))).transpose()?;
    if token.is_none() && !address.ip().is_loopback() {
        return Err(Usage(
            "to listen beyond loopback, name a bearer token's variable under `token_env` in the config".into(),
        )
        .into());
    }
    let listener = TcpListener::bind(address).await.with_context(|| format!("could not listen on {address}"))?;
    eprintln!("The gateway is at http://{}/mcp", listener.local_addr()?);
    mcp::http::serve(relay, target, listener, token, stopping).await;
    Ok(())
}

impl Server {
    pub fn load_config(&self) -> Result<Config> {
        self.config.as_deref().map_or(Ok(Config::default()), |path| parse_config(path, &files::read(path)?))
    }

    pub async fn tools(&self, config: &Config) -> Result<Vec<Tool>> {
        read_tools(&self.target(config)?).await
    }

    fn target(&self, config: &Config) -> Result<Target> {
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

impl Credentials {
    /// `None` if neither flag is given.
    pub fn read(&self) -> Result<Option<Variables>> {
        match &self.env_file {
            Some(path) => Ok(Some(Variables::parse(&files::read(path)?))),
            None if self.dev => dev::variables()?.context("no local instance is ready: start `assent dev`").map(Some),
            None => Ok(None),
        }
    }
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

fn system(name: &str) -> Result<String, &'static str> {
    let fits = (1..=128).contains(&name.len()) && name.chars().all(fits_a_name);
    fits.then(|| name.to_owned()).ok_or("a name has 1 to 128 letters, digits, `-` or `_`")
}

/// Values stay out of arguments, which every user of the machine can list.
fn header(flag: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, source) = flag.split_once('=').unwrap_or((flag, flag));
    let name = name
        .parse()
        .map_err(|_| Usage("--header takes a header's name, or NAME=VARIABLE, and never a value".into()))?;
    let mut value: HeaderValue =
        variable(source)?.parse().map_err(|_| anyhow!("the value for {name} does not fit in a header"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn variable(name: &str) -> Result<String> {
    Variables::of_environment().get(name).map(str::to_owned)
}
