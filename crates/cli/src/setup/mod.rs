//! `assent setup`: putting the gateway into MCP clients' configs, and taking it out.

mod backups;
pub mod clients;
mod edits;
pub mod entry;
mod plan;
mod syntax;
mod systems;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use assent_document::Node;
use assent_protocol::printable;

use crate::output::Output;
use crate::proxy::Credentials;
use crate::remote::{AGENT_KEY, TENANT, URL, Variables};
use crate::{Reported, Usage, dev, files};
use clients::ConfigFile;
use entry::{Entry, Gateway};
use plan::{Plan, describe};
use systems::Systems;

#[derive(clap::Args)]
pub struct Args {
    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Take the gateway out again
    #[arg(long, conflicts_with_all = ["env_file", "dev", "any_url"])]
    undo: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Also wrap remote servers that have no headers. Those that need a sign-in will stop working
    #[arg(long)]
    any_url: bool,
    #[command(flatten)]
    credentials: Credentials,
}

pub fn run(args: Args, out: Output) -> Result<()> {
    let found = clients::find()?;
    let (gateway, key_file) =
        if args.undo { (None, None) } else { gateway(&args, &found).map(|(gateway, text)| (Some(gateway), text))? };
    let plans: Vec<_> = found.iter().map(|file| Plan::of(file, gateway.as_ref())).collect();
    out.show(&plans, |plans| describe(plans, gateway.as_ref()))?;
    let key_path = key_path()?;
    let old_key_file = std::fs::read_to_string(&key_path).ok();
    let key_file = key_file.filter(|text| old_key_file.as_ref() != Some(text));
    let key_file = key_file.filter(|_| plans.iter().any(Plan::uses_the_key));
    if let Some(text) = &key_file {
        note!("The agent's key goes to {}, which only you can read, with:", key_path.display());
        text.lines().filter(|line| !line.starts_with(AGENT_KEY)).for_each(|line| note!("  {}", printable(line)));
    }

    let mut has_failed = plans.iter().any(|plan| plan.error.is_some());
    if key_file.is_none() && plans.iter().all(|plan| plan.change.is_none()) {
        note!("Nothing to change.");
    } else if args.dry_run || !(args.yes || confirm()?) {
        note!("Nothing was changed.");
    } else {
        if let Some(text) = &key_file {
            old_key_file.iter().try_for_each(|old| backups::keep(&key_path, old, text, false))?;
            files::write_private(&key_path, text.as_bytes())?;
        }
        for error in plans.iter().filter_map(|plan| plan.apply(!args.undo).err()) {
            note!("error: {}", printable(&format!("{error:#}")));
            has_failed = true;
        }
        note!("Backups are in {}. Restart your clients.", backups::folder()?.display());
        if !args.undo {
            note!("`assent doctor` checks each link. Tools that the policy cannot allow are hidden from now on:");
            note!("`assent policy init` drafts rules for them, and `assent mode observe` lets them run meanwhile.");
        }
    }
    if has_failed { Err(Reported.into()) } else { Ok(()) }
}

pub fn entries<'a>(file: &ConfigFile, root: &'a Node) -> Vec<Entry<'a>> {
    file.client.servers(root).into_iter().map(|(name, node)| Entry { client: file.client, name, node }).collect()
}

/// With the text of the key file, if one has to be written. Clients pass few variables on, so flags say everything.
fn gateway(args: &Args, found: &[ConfigFile]) -> Result<(Gateway, Option<String>)> {
    let text =
        |path: &Path| path.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8", path.display()));
    let (own_file, local) = (vec!["--env-file".into(), text(&key_path()?)?], vec!["--dev".to_owned()]);
    let of_environment = Some(Variables::of_environment())
        .filter(|all| [URL, TENANT, AGENT_KEY].iter().any(|name| all.get(name).is_ok()));
    let is_local = args.credentials.dev || args.credentials.env_file.is_none() && of_environment.is_none();
    let missing = || {
        format!(
            "no service to point the gateway at: start `assent dev`, set {URL}, {TENANT} and {AGENT_KEY}, or pass --env-file"
        )
    };
    let binary = text(&std::env::current_exe()?)?;
    let with = |credentials| Gateway {
        binary,
        credentials,
        replaces: vec![own_file.clone(), local.clone()],
        systems: Systems::among(found),
        takes_any_url: args.any_url,
    };
    // A shell without the variables must not move servers from their tenant to the local instance.
    if is_local && !args.credentials.dev && key_path()?.exists() {
        return Ok((with(own_file.clone()), None));
    }
    let variables = match args.credentials.read()?.or(of_environment) {
        Some(variables) => variables,
        None => dev::variables()?.with_context(missing)?,
    };
    let lines = [URL, TENANT, AGENT_KEY]
        .iter()
        .map(|name| Ok(format!("{name}={}\n", variables.get(name)?)))
        .collect::<Result<String>>()?;
    let (credentials, key_file) = match &args.credentials.env_file {
        Some(path) => (vec!["--env-file".into(), text(&std::path::absolute(path)?)?], None),
        // Without this variable, a client's gateway would look for the local instance elsewhere.
        None if is_local && std::env::var_os("XDG_DATA_HOME").is_none() => (local.clone(), None),
        None => (own_file.clone(), Some(lines)),
    };
    Ok((with(credentials), key_file))
}

fn key_path() -> Result<PathBuf> {
    Ok(files::data_home()?.join("gateway.env"))
}

fn confirm() -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Err(Usage("nothing was changed, as there is no terminal to ask on: pass --yes".into()).into());
    }
    crate::output::to_stderr("Make these changes? [y/N] ");
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
