//! `assent doctor`: each link from a client to the service, tried the way that the client would.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use assent_client::{Client, Method};
use assent_gateway::config::Config;
use assent_gateway::mcp::{Program, Target};
use assent_protocol::quoted;
use clap::Parser;
use serde::Serialize;

use crate::output::Output;
use crate::remote::{AGENT_KEY, TENANT, URL, Variables};
use crate::setup::clients::{self, ConfigFile, named};
use crate::setup::entries;
use crate::setup::entry::{Entry, Launch};
use crate::{Reported, files, proxy};

#[derive(Serialize)]
struct Check {
    client: &'static str,
    path: PathBuf,
    server: Option<String>,
    ok: bool,
    detail: String,
}

pub async fn run(out: Output) -> Result<()> {
    let mut checks = Vec::new();
    for file in clients::find()? {
        match files::read(&file.path).and_then(|source| file.syntax.parse(&source)) {
            Err(error) => checks.push(Check::of(&file, None, Err(error))),
            Ok(root) => {
                for entry in entries(&file, &root) {
                    checks.push(Check::of(&file, Some(entry.name), check(&entry).await));
                }
            }
        }
    }
    if checks.is_empty() {
        bail!("no MCP client's config with a server in it was found");
    }
    out.show(&checks, |checks| describe(checks))?;
    if checks.iter().all(|check| check.ok) { Ok(()) } else { Err(Reported.into()) }
}

async fn check(entry: &Entry<'_>) -> Result<String> {
    let launch = match entry.launch() {
        Some(launch) if launch.is_gateway() => launch,
        Some(launch) if launch.is_advisor() => return Ok("it is Assent's own advisor".into()),
        _ => bail!("its calls are not judged. `assent setup` wraps it, or says why it cannot"),
    };
    if launch.command.contains('/') && !Path::new(launch.command).is_file() {
        bail!("{} is gone. `assent setup` points the entries that it wrote at this binary", launch.command);
    }
    let args = proxy::Args::try_parse_from(launch.args.iter().skip(1));
    let args = args.map_err(|error| anyhow!("the gateway's arguments are wrong: {}", error.kind()))?;
    let set = launch.holder.get("env").into_iter().flat_map(named);
    let variables: Vec<_> =
        set.filter_map(|(name, value)| Some((name.to_owned(), value.scalar()?.to_owned()))).collect();
    let credentials = args.credentials.read()?.unwrap_or_else(|| Variables(variables.iter().cloned().collect()));
    check_service(&credentials).await?;

    let service = format!("{} accepts its key", credentials.get(URL)?);
    let folder = entry.node.get("cwd").and_then(|folder| folder.scalar());
    let mut texts = launch.args.iter().copied().chain(folder).chain(variables.iter().map(|(_, value)| value.as_str()));
    let is_off = |key, off| entry.node.get(key).is_some_and(|flag| flag.scalar() == Some(off));
    if is_off("disabled", "true") || is_off("enabled", "false") {
        return Ok(format!("{service}. It is turned off, so it was not started"));
    }
    if texts.any(|text| text.contains("${")) || entry.node.get("envFile").is_some() {
        return Ok(format!("{service}. It was not started, as only the client can fill in its settings"));
    }
    let tools = proxy::read_tools(&Target::Program(program(&launch, variables, folder))).await;
    Ok(format!("{service}. Tools offered: {}", tools.context("through the gateway")?.len()))
}

async fn check_service(credentials: &Variables) -> Result<()> {
    let (api, tenant) = (credentials.api(AGENT_KEY)?, credentials.get(TENANT)?);
    Client::new(api.clone(), tenant)?.prospects(Vec::new()).await.context("asking the service with the agent's key")?;
    let keys = api.request(Method::GET, &["tenants", tenant, "jwks"]).send().await;
    keys.map(drop).with_context(|| format!("fetching the keys of the tenant {}", quoted(tenant)))
}

fn program(launch: &Launch, variables: Vec<(String, String)>, folder: Option<&str>) -> Program {
    let command = [launch.command].iter().chain(&launch.args).map(Into::into).collect();
    Program {
        command,
        withheld: Vec::new(),
        variables,
        folder: folder.map(Into::into),
        message_bytes: Config::default().message_bytes,
    }
}

impl Check {
    fn of(file: &ConfigFile, server: Option<&str>, result: Result<String>) -> Self {
        let (ok, detail) = result.map_or_else(|error| (false, format!("{error:#}")), |detail| (true, detail));
        Self { client: file.client.name(), path: file.path.clone(), server: server.map(str::to_owned), ok, detail }
    }
}

fn describe(checks: &[Check]) -> Vec<String> {
    let mut lines = Vec::new();
    for of_file in checks.chunk_by(|a, b| a.path == b.path) {
        lines.extend(of_file.first().map(|check| format!("{}: {}", check.client, check.path.display())));
        for Check { server, ok, detail, .. } in of_file {
            let server = server.as_deref().map(|name| quoted(name) + ": ").unwrap_or_default();
            lines.push(format!("  {:6} {server}{detail}", if *ok { "ok" } else { "fault" }));
        }
    }
    lines
}
