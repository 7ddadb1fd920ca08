//! `assent proxy`: the gateways, and the flags that name a server.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use assent_client::Url;
use assent_gateway::config::{self, Config};
use assent_gateway::http::{Dialect, Proxy, Upstream, openapi::Document};
use assent_gateway::mcp::{self, Program, Relay, Remote, Target, Tool};
use assent_gateway::{Access, Gate};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::net::TcpListener;

use crate::remote::{AGENT_KEY, TENANT, URL, Variables};
use crate::serve::until_signalled;
use crate::{Usage, dev, files, output, policy};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Relay an MCP server, and judge every call to it
    Mcp(Box<Args>),
    /// Stand in front of a REST or FHIR API, and judge every request to it
    Http(Box<HttpArgs>),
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
pub struct HttpArgs {
    /// The API's name in the policy, which starts its actions
    #[arg(long, value_parser = system)]
    name: String,
    /// Sign-in, sessions, mappings and facts
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to serve on
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// The API's base URL, with the path that its operations' paths follow
    #[arg(long, value_name = "URL")]
    upstream: Url,
    /// Send it this header, with the value of that variable (by default the one of the same name); may be repeated
    #[arg(long = "header", value_name = "NAME[=VARIABLE]")]
    headers: Vec<String>,
    /// Its OpenAPI 3.0 or 3.1 document
    #[arg(long, value_name = "FILE", required_unless_present = "fhir", conflicts_with = "fhir")]
    openapi: Option<PathBuf>,
    /// It is a FHIR R4 server
    #[arg(long)]
    fhir: bool,
    #[command(flatten)]
    credentials: Credentials,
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
    #[arg(long, required_unless_present_any = ["command", "openapi"], conflicts_with = "command")]
    url: Option<Url>,
    /// For `policy init` and `tools audit`: an OpenAPI document, whose operations are the tools
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "url", "headers"])]
    openapi: Option<PathBuf>,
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
    match command {
        Command::Mcp(args) => relay(*args).await,
        Command::Http(args) => proxy(*args).await,
        Command::Schema => output::json(&config::schema()),
    }
}

async fn relay(Args { server, credentials, listen }: Args) -> Result<()> {
    if server.openapi.is_some() {
        return Err(Usage("for an OpenAPI document, use `assent proxy http`".into()).into());
    }
    let config = server.load_config()?;
    let (gate, variables) = credentials.gate(&config)?;
    let (target, stopping) = (server.target(&config)?, until_signalled()?);
    let Some(address) = listen else {
        if config.auth.is_some() {
            return Err(Usage("`auth` needs --listen, as stdio carries no token".into()).into());
        }
        return Ok(mcp::stdio::serve(Relay::new(server.name, config, gate), target, stopping).await?);
    };
    let (listener, access) = bind(address, "/mcp", &config, &variables).await?;
    mcp::http::serve(Relay::new(server.name, config, gate), target, listener, access, stopping).await;
    Ok(())
}

async fn proxy(args: HttpArgs) -> Result<()> {
    let (config, url) = (load_config(args.config.as_deref())?, args.upstream);
    if !matches!(url.scheme(), "http" | "https") || url.query().or(url.fragment()).is_some() {
        return Err(Usage("--upstream has to start with http:// or https://, and have no query".into()).into());
    }
    let headers: HeaderMap = args.headers.iter().map(|flag| header(flag)).collect::<Result<_>>()?;
    let dialect = match &args.openapi {
        Some(path) => {
            let document = load_document(path)?;
            let tools =
                if config.pins.is_empty() { Vec::new() } else { document.tools().map_err(anyhow::Error::msg)? };
            if let Some(tool) =
                tools.iter().find(|tool| config.pins.get(&tool.name).is_some_and(|pin| *pin != tool.digest))
            {
                return Err(anyhow!("`{}` is not the operation that was pinned: run `assent tools audit`", tool.name));
            }
            Dialect::OpenApi(document.without_headers(&headers))
        }
        None if config.patterns().next().is_some() => {
            return Err(Usage("`tools` in the config does not apply to --fhir".into()).into());
        }
        None => Dialect::Fhir,
    };
    let (gate, variables) = args.credentials.gate(&config)?;
    let (upstream, stopping) = (Upstream::new(url, headers)?, until_signalled()?);
    let (listener, access) = bind(args.listen, "/", &config, &variables).await?;
    Proxy::new(args.name, config, gate, upstream, dialect, access).serve(listener, stopping).await;
    Ok(())
}

async fn bind(
    address: SocketAddr,
    path: &str,
    config: &Config,
    variables: &Variables,
) -> Result<(TcpListener, Access)> {
    let access = match (&config.auth, &config.token_env) {
        (Some(issuer), _) => Access::Issuer(issuer.clone()),
        (_, Some(name)) => Access::Token(variables.get(name).map(str::to_owned).or_else(|_| variable(name))?),
        _ if address.ip().is_loopback() => Access::Loopback,
        _ => {
            let why = "to listen beyond loopback, name a bearer token's variable under `token_env` in the config, or an \
                       issuer under `auth`";
            return Err(Usage(why.into()).into());
        }
    };
    let listener = TcpListener::bind(address).await.with_context(|| format!("could not listen on {address}"))?;
    eprintln!("The gateway is at http://{}{path}", listener.local_addr()?);
    Ok((listener, access))
}

fn load_config(path: Option<&Path>) -> Result<Config> {
    path.map_or(Ok(Config::default()), |path| parse_config(path, &files::read(path)?))
}

fn load_document(path: &Path) -> Result<Document> {
    let source = files::read(path)?;
    Document::load(&source).map_err(|errors| policy::report(&errors, path, &source))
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
    fn gate(&self, config: &Config) -> Result<(Gate, Variables)> {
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
