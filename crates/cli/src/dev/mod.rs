//! `assent dev`: the real service on a private Postgres, with a tenant that is ready to use.

mod binaries;
mod demo;
mod download;
mod postgres;
mod watch;

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use assent_store::Vault;
use tracing::level_filters::LevelFilter;

use crate::remote::{ADMIN_KEY, AGENT_KEY, OPERATOR_KEY, TENANT, URL, Variables};
use crate::serve::{Settings, local_url, until_signalled};
use crate::{files, logging, output};
use demo::Secrets;
use postgres::Postgres;

/// Holds the folder of the instance that was started last.
const POINTER: &str = "last-dev";

#[derive(clap::Args)]
pub struct Args {
    /// Where the data is kept; ~/.local/share/assent/dev by default
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Use this policy, and reload it whenever it is saved
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(Args { dir, policy, settings }: Args) -> Result<()> {
    let dir = std::path::absolute(dir.map_or_else(|| files::data_home().map(|home| home.join("dev")), Ok)?)?;
    files::create_private_dir(&dir)?;
    let lock = File::create(dir.join("lock")).with_context(|| format!("could not write in {}", dir.display()))?;
    lock.try_lock().map_err(|_| anyhow!("another `assent dev` is using {}", dir.display()))?;
    // It is written again once the service is ready, which is what scripts wait for.
    std::fs::remove_file(dir.join("env")).ok();

    let (listener, stopping) = (settings.listen().await?, until_signalled()?);
    let (_log, address, mut secrets) =
        (logging::start(LevelFilter::WARN, false), listener.local_addr()?, Secrets::open(&dir)?);
    let Some(postgres) = stopping.run_until_cancelled(Postgres::start(&dir)).await else { return Ok(()) };
    let mut postgres = postgres?;
    let database_url = postgres.url();
    let serving = async {
        let vault = Vault {
            current: secrets.master_key.parse().map_err(|why| anyhow!("the stored master key {why}"))?,
            spare: None,
        };
        let store = settings.open_store(database_url, vault).await?;
        let admin = secrets.set_up(&store, &dir, policy.is_none()).await?;
        let config = settings.config(address, &secrets.operator_key, true);
        let console = assent_server::link_url(&config.public_url, &store.sign_in_link(&admin).await?);
        if let Some(path) = policy {
            tokio::spawn(watch::Watch::start(store.clone(), admin, path).await?.follow());
        }
        announce(&dir, &local_url(address), &console, &secrets)?;
        assent_server::serve(listener, store, config, stopping).await;
        Ok(())
    };
    let result = tokio::select! {
        result = serving => result,
        error = postgres.keep_running() => Err(error),
    };
    postgres.stop().await;
    result
}

/// Those of the local instance, if one has been started.
pub fn variables() -> Result<Option<Variables>> {
    let home = files::data_home()?;
    let dir = std::fs::read(home.join(POINTER))
        .map_or_else(|_| home.join("dev"), |path| std::ffi::OsStr::from_bytes(&path).into());
    let Ok(text) = std::fs::read_to_string(dir.join("env")) else { return Ok(None) };
    let mut variables = Variables::parse(&text);
    variables.0.insert(OPERATOR_KEY.into(), Secrets::open(&dir)?.operator_key);
    Ok(Some(variables))
}

fn announce(dir: &Path, url: &str, console: &str, Secrets { admin_key, agent_key, .. }: &Secrets) -> Result<()> {
    // Without a home folder, commands can still be given the variables.
    files::data_home().and_then(|home| files::write_private(&home.join(POINTER), dir.as_os_str().as_bytes())).ok();
    let (tenant, env) = (demo::TENANT, dir.join("env"));
    files::write_private(
        &env,
        format!("{URL}={url}\n{TENANT}={tenant}\n{ADMIN_KEY}={admin_key}\n{AGENT_KEY}={agent_key}\n").as_bytes(),
    )?;
    let env = env.display().to_string().replace('\'', r"'\''");
    let body =
        r#"{"action_type": "refund.execute", "context": {"scope": {"tx": "TX-456"}, "metrics": {"amount": 40}}}"#;
    let text = format!(
        "Assent is running at {url}, with the tenant `{tenant}`. Ask it for a verdict:\n\n\
         curl -s {url}/resolve -H 'X-API-Key: {agent_key}' -H 'Content-Type: application/json' -d '{body}'\n\n\
         See it in the console. This link signs in once, and `assent console` makes another:\n\n\
         {console}\n\n\
         To use it from your own code, load its address and keys:\n\n\
         set -a; . '{env}'; set +a\n\n\
         Stop it with Ctrl-C. Your data stays.\n"
    );
    output::raw(text.as_bytes())
}
