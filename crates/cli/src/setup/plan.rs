//! What is to become of each file, and making it so.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use assent_protocol::quoted;
use serde::Serialize;

use super::clients::ConfigFile;
use super::edits::Edits;
use super::entry::{Entry, Gateway, MANAGED, Step};
use super::{backups, entries};
use crate::files;

#[derive(Serialize)]
pub struct Plan {
    client: &'static str,
    path: PathBuf,
    servers: Vec<Server>,
    pub error: Option<String>,
    /// Its text before and after, if they differ.
    #[serde(skip)]
    pub change: Option<(String, String)>,
}

#[derive(Serialize)]
struct Server {
    name: String,
    /// Its name in the policy, if it is wrapped now under another than its own.
    system: Option<String>,
    step: &'static str,
    why: Option<&'static str>,
}

impl Plan {
    /// With no `gateway`, it is taken out.
    pub fn of(file: &ConfigFile, gateway: Option<&Gateway>) -> Self {
        let plan = Self {
            client: file.client.name(),
            path: file.path.clone(),
            servers: Vec::new(),
            error: None,
            change: None,
        };
        let planned = files::read(&file.path).and_then(|before| {
            let (servers, mut after) = rewrite(file, &before, gateway)?;
            if gateway.is_none() && after != before {
                after = rewrite(file, &backups::original(&file.path, &before)?, None)?.1;
            }
            Ok((servers, (after != before).then_some((before, after))))
        });
        match planned {
            Ok((servers, change)) => Self { servers, change, ..plan },
            Err(error) => Self { error: Some(format!("{error:#}")), ..plan },
        }
    }

    pub fn uses_the_key(&self) -> bool {
        self.servers.iter().any(|server| server.why.is_none())
    }

    pub fn apply(&self, is_wrapping: bool) -> Result<()> {
        let Some((before, after)) = &self.change else { return Ok(()) };
        backups::keep(&self.path, before, after, is_wrapping)?;
        ensure!(
            files::read(&self.path)? == *before,
            "{} has changed meanwhile, and was left: run this again",
            self.path.display()
        );
        files::replace(&self.path, after.as_bytes())
    }
}

fn rewrite(file: &ConfigFile, source: &str, gateway: Option<&Gateway>) -> Result<(Vec<Server>, String)> {
    let (root, mut edits) = (file.syntax.parse(source)?, Edits::new(source, file.syntax));
    let before = entries(file, &root);
    let mut step = |entry: &Entry| {
        let (step, why) = match if let Some(gateway) = gateway {
            entry.wrap(gateway, &mut edits)
        } else {
            entry.unwrap(&mut edits)
        } {
            Step::Changed(step) => (step, None),
            Step::Unchanged => ("keep", None),
            Step::Left(why) => ("leave", Some(why)),
        };
        let system = gateway.filter(|_| step == "wrap").map(|gateway| gateway.systems.of(entry.name));
        Server { name: entry.name.into(), system: system.filter(|system| system != entry.name), step, why }
    };
    let servers = before.iter().map(&mut step).collect();
    let leads_alike = |text: &String| {
        let is_alike =
            |root| entries(file, &root).iter().map(Entry::destination).eq(before.iter().map(Entry::destination));
        file.syntax.parse(text).is_ok_and(is_alike)
    };
    let Some(text) = edits.apply().filter(leads_alike) else {
        bail!("its servers cannot be changed one by one; write out YAML anchors and block scalars (`|`, `>`) in them");
    };
    Ok((servers, text))
}

/// Arguments, variables and URLs may be secret, so none is shown.
pub fn describe(plans: &[Plan], gateway: Option<&Gateway>) -> Vec<String> {
    let mut lines = Vec::new();
    for plan in plans.iter().filter(|plan| !plan.servers.is_empty() || plan.error.is_some()) {
        lines.push(format!("{}: {}", plan.client, plan.path.display()));
        lines.extend(plan.error.iter().map(|error| format!("  error   {error}. The file is left as it is.")));
        for Server { name, system, step, why } in &plan.servers {
            let system = system.as_ref().map(|system| format!(" as {}", quoted(system))).unwrap_or_default();
            let why = why.map(|why| format!(": {why}")).unwrap_or_default();
            lines.push(format!("  {step:7} {}{system}{why}", quoted(name)));
        }
    }
    match gateway {
        _ if lines.is_empty() => lines.push("No MCP client's config with a server in it was found.".into()),
        Some(Gateway { binary, credentials, .. }) => {
            lines.push(format!(
                "A wrapped server is started as: {binary} proxy mcp --name NAME {MANAGED} {} -- COMMAND",
                credentials.join(" ")
            ));
        }
        None => {}
    }
    lines
}
