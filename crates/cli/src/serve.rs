use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use assent_protocol::Limits;
use assent_server::{CancellationToken, Config};
use assent_store::{KeyDigest, MasterKey, Options, Store, Vault};
use clap::builder::RangedU64ValueParser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use crate::args::positive_duration;
use crate::{logging, output};

const SHORTEST_KEY: usize = 32;

/// Secrets come from the environment alone: DATABASE_URL, ASSENT_MASTER_KEY, ASSENT_OPERATOR_KEY and ASSENT_METRICS_KEY.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Let webhooks reach loopback, private and link-local addresses
    #[arg(long, env = "ASSENT_ALLOW_PRIVATE_URLS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_private_urls: bool,
    /// error, warn, info or debug. At info, each request has a line
    #[arg(long, env = "ASSENT_LOG", default_value = "info")]
    log: LevelFilter,
}

#[derive(clap::Args)]
pub struct Settings {
    #[arg(long, env = "ASSENT_LISTEN", default_value = "127.0.0.1:8470", value_name = "ADDR")]
    listen: String,
    /// Where clients reach the service; by default, the address that it listens on
    #[arg(long, env = "ASSENT_PUBLIC_URL", value_name = "URL")]
    public_url: Option<reqwest::Url>,
    #[command(flatten, next_help_heading = "Limits")]
    bounds: Bounds,
}

#[derive(clap::Args)]
struct Bounds {
    #[arg(long, env = "ASSENT_MAX_BODY_BYTES", default_value_t = Limits::DEFAULT.body_bytes, value_name = "N")]
    max_body_bytes: usize,
    #[arg(long, env = "ASSENT_MAX_POLICY_BYTES", default_value_t = Limits::DEFAULT.policy_bytes, value_name = "N")]
    max_policy_bytes: usize,
    #[arg(long, env = "ASSENT_MAX_NESTING", default_value_t = Limits::DEFAULT.nesting, value_name = "N",
          value_parser = RangedU64ValueParser::<usize>::new().range(8..=Limits::DEEPEST as u64))]
    max_nesting: usize,
    #[arg(long, env = "ASSENT_MAX_RULES", default_value_t = Limits::DEFAULT.rules, value_name = "N")]
    max_rules: usize,
    #[arg(long, env = "ASSENT_MAX_STEPS", default_value_t = Limits::DEFAULT.steps, value_name = "N")]
    max_steps: u64,
    #[arg(long, env = "ASSENT_MAX_ACTION_BYTES", default_value_t = Limits::DEFAULT.action_bytes, value_name = "N")]
    max_action_bytes: usize,
    #[arg(long, env = "ASSENT_MAX_RESOURCE_BYTES", default_value_t = Limits::DEFAULT.resource_bytes, value_name = "N")]
    max_resource_bytes: usize,
    #[arg(long, env = "ASSENT_MAX_SESSION_BYTES", default_value_t = Limits::DEFAULT.session_bytes, value_name = "N")]
    max_session_bytes: usize,
    #[arg(long, env = "ASSENT_MAX_RECORDED_VALUE_BYTES", default_value_t = Limits::DEFAULT.recorded_value_bytes, value_name = "N")]
    max_recorded_value_bytes: usize,
    #[arg(long, env = "ASSENT_MAX_METER_KEYS", default_value_t = Limits::DEFAULT.meter_keys, value_name = "N")]
    max_meter_keys: u64,
    #[arg(long, env = "ASSENT_MAX_IN_FLIGHT", default_value_t = 4096, value_name = "N")]
    max_in_flight: usize,
    #[arg(long, env = "ASSENT_HEADER_TIMEOUT", default_value = "10s", value_name = "DURATION", value_parser = positive_duration)]
    header_timeout: Duration,
    #[arg(long, env = "ASSENT_BODY_TIMEOUT", default_value = "30s", value_name = "DURATION", value_parser = positive_duration)]
    body_timeout: Duration,
    #[arg(long, env = "ASSENT_DATABASE_TIMEOUT", default_value = "5s", value_name = "DURATION", value_parser = positive_duration)]
    database_timeout: Duration,
    #[arg(long, env = "ASSENT_DATABASE_CONNECTIONS", default_value_t = 16, value_name = "N")]
    database_connections: u32,
}

#[derive(clap::Subcommand)]
pub enum MasterKeyCommand {
    /// Print a new random key
    Generate,
    /// Store everything under ASSENT_MASTER_KEY, reading what is under ASSENT_SPARE_MASTER_KEY
    Rotate,
}

pub async fn run(Args { settings, allow_private_urls, log }: Args) -> Result<()> {
    let (database_url, vault, operator_key) = (database_url()?, vault()?, key("ASSENT_OPERATOR_KEY")?);
    let metrics_key = required("ASSENT_METRICS_KEY").ok().map(|_| key("ASSENT_METRICS_KEY")).transpose()?;
    let _log = logging::start(log, true);
    let store = settings.open_store(database_url, vault).await?;
    let (listener, stopping) = (settings.listen().await?, until_signalled()?);
    let config = settings.config(listener.local_addr()?, &operator_key, allow_private_urls);
    let config = Config { metrics_key: metrics_key.as_deref().map(KeyDigest::of), ..config };
    tracing::info!(address = %listener.local_addr()?, public_url = config.public_url, "listening");
    assent_server::serve(listener, store, config, stopping).await;
    tracing::info!("stopped");
    Ok(())
}

pub async fn master_key(command: MasterKeyCommand) -> Result<()> {
    let line = match command {
        MasterKeyCommand::Generate => MasterKey::generate(),
        MasterKeyCommand::Rotate => {
            let (database_url, timeout) = (database_url()?, Duration::from_secs(30));
            let store = Store::open(Options {
                database_url,
                connections: 3,
                timeout,
                vault: vault()?,
                limits: Limits::DEFAULT,
            })
            .await?;
            format!("{} tenants are under ASSENT_MASTER_KEY. The spare key can go.", store.reseal().await?)
        }
    };
    output::lines([line])
}

impl Settings {
    pub async fn listen(&self) -> Result<TcpListener> {
        // The usual soft limit of 1,024 files is below the decisions that may be in flight.
        getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard.min(1 << 16), hard))
            .ok();
        let listener =
            TcpListener::bind(&self.listen).await.with_context(|| format!("could not listen on {}", self.listen))?;
        nix::sys::socket::listen(&listener, nix::sys::socket::Backlog::MAXALLOWABLE)?;
        Ok(listener)
    }

    pub async fn open_store(&self, database_url: String, vault: Vault) -> Result<Store> {
        let Bounds { database_connections: connections, database_timeout: timeout, .. } = self.bounds;
        Store::open(Options { database_url, connections, timeout, vault, limits: self.limits() })
            .await
            .context("could not open the database")
    }

    pub fn config(&self, address: SocketAddr, operator_key: &str, allow_private_urls: bool) -> Config {
        Config {
            public_url: self
                .public_url
                .as_ref()
                .map_or_else(|| local_url(address), |url| url.as_str().trim_end_matches('/').to_owned()),
            operator_key: KeyDigest::of(operator_key),
            metrics_key: None,
            limits: self.limits(),
            in_flight: self.bounds.max_in_flight,
            header_timeout: self.bounds.header_timeout,
            body_timeout: self.bounds.body_timeout,
            allow_private_urls,
            authorities: crate::authorities::for_the_web(),
        }
    }

    fn limits(&self) -> Limits {
        let bounds = &self.bounds;
        Limits {
            body_bytes: bounds.max_body_bytes,
            policy_bytes: bounds.max_policy_bytes,
            nesting: bounds.max_nesting,
            rules: bounds.max_rules,
            steps: bounds.max_steps,
            action_bytes: bounds.max_action_bytes,
            resource_bytes: bounds.max_resource_bytes,
            session_bytes: bounds.max_session_bytes,
            recorded_value_bytes: bounds.max_recorded_value_bytes,
            meter_keys: bounds.max_meter_keys,
        }
    }
}

/// How this machine reaches a listener.
pub fn local_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}

/// Cancelled by SIGTERM or SIGINT.
pub fn until_signalled() -> Result<CancellationToken> {
    let stopping = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stopping) = (signal(kind)?, stopping.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| stopping.cancel()) });
    }
    Ok(stopping)
}

fn database_url() -> Result<String> {
    let url = required("DATABASE_URL")?;
    crate::authorities::confine(&url).context("could not open the database")?;
    Ok(url)
}

fn vault() -> Result<Vault> {
    let key = |name, text: String| text.parse::<MasterKey>().map_err(|why| anyhow!("{name} {why}"));
    let spare = required("ASSENT_SPARE_MASTER_KEY").ok().map(|text| key("ASSENT_SPARE_MASTER_KEY", text));
    Ok(Vault { current: key("ASSENT_MASTER_KEY", required("ASSENT_MASTER_KEY")?)?, spare: spare.transpose()? })
}

fn key(name: &str) -> Result<String> {
    let key = required(name)?;
    ensure!(key.len() >= SHORTEST_KEY && key.is_ascii(), "{name} must have {SHORTEST_KEY} ASCII characters or more");
    Ok(key)
}

fn required(name: &str) -> Result<String> {
    let value = std::env::var(name).map(|value| value.trim().to_owned());
    value.ok().filter(|value| !value.is_empty()).ok_or_else(|| crate::Usage(format!("{name} is not set")).into())
}
