//! `assent proxy`: starting the gateways.

mod credentials;
mod server;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use assent_client::Url;
use assent_gateway::config::{self, Config};
use assent_gateway::http::{Dialect, Proxy, Upstream};
use assent_gateway::mcp::{self, Relay};
use assent_gateway::{Access, SignIn};
use reqwest::header::HeaderMap;
use tokio::net::TcpListener;

use crate::remote::Variables;
use crate::serve::until_signalled;
use crate::{Usage, output};
pub use credentials::Credentials;
pub use server::{Server, fits_a_name, parse_config, read_tools};
use server::{header, load_config, load_document, system, variable};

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
    /// Marks an entry in a client's config that `assent setup` wrote, and may update or undo
    #[arg(long)]
    managed: bool,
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

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Mcp(args) => relay(*args).await,
        Command::Http(args) => proxy(*args).await,
        Command::Schema => output::json(&config::schema()),
    }
}

async fn relay(Args { server, credentials, listen, .. }: Args) -> Result<()> {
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
    let (listener, access) = bind(address, "/mcp", &server.name, &config, &variables).await?;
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
    let (listener, access) = bind(args.listen, "/", &args.name, &config, &variables).await?;
    Proxy::new(args.name, config, gate, upstream, dialect, access).serve(listener, stopping).await;
    Ok(())
}

async fn bind(
    address: SocketAddr,
    path: &str,
    name: &str,
    config: &Config,
    variables: &Variables,
) -> Result<(TcpListener, Access)> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("could not listen on {address}"))?;
    let address = listener.local_addr()?;
    let access = match (&config.auth, &config.token_env) {
        (Some(issuer), _) => {
            let origin = format!("http://{address}");
            let own_names = vec![name.to_owned(), format!("{origin}{path}"), origin];
            Access::Issuer(SignIn { issuer: issuer.clone(), audience: config.audience.clone(), own_names })
        }
        (_, Some(name)) => Access::Token(variables.get(name).map(str::to_owned).or_else(|_| variable(name))?),
        _ if address.ip().is_loopback() => Access::Loopback,
        _ => {
            let why = "to listen beyond loopback, name a bearer token's variable under `token_env` in the config, or an \
                       issuer under `auth`";
            return Err(Usage(why.into()).into());
        }
    };
    note!("The gateway is at http://{address}{path}");
    Ok((listener, access))
}
