use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use assent_policy::{Policy, Replay};
use assent_protocol::admin::{Published, Tenant};
use assent_protocol::{Backtest, Change, Example, Limits, Record, ShadowReport, Unjudged};
use jiff::Timestamp;

use super::load;
use crate::Reported;
use crate::log::{Pages, state};
use crate::output::Output;
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum ShadowCommand {
    /// Show where the shadow's verdicts have differed
    Report,
    /// Make the shadow the live policy
    Promote {
        /// Even if the live policy has changed since the shadow was pushed
        #[arg(long)]
        force: bool,
    },
    /// Stop the shadow
    Remove,
}

/// The replay runs here, so the service only has to hand out its records.
pub async fn backtest(path: &Path, since: Option<Timestamp>, strict: bool, out: Output) -> Result<()> {
    let candidate = load(path)?;
    let remote = Remote::admin()?;
    let tenant: Tenant = remote.get(&[]).read().await?;
    let log = state(&remote, since).await?;
    let live = stored(&remote, tenant.policy_version).await?;
    let mut replay = Replay::new(candidate, live, log.step_limit.unwrap_or(Limits::DEFAULT.steps));
    let mut pages = Pages::new(&remote, log.seq.unwrap_or(log.first)..log.size);
    while let Some(page) = pages.next().await? {
        for line in page.lines() {
            let record = Record::parse(line)?;
            if let Some(version) = replay.needs_version(&record) {
                replay.provide(stored(&remote, version).await?);
            }
            replay.feed(&record);
        }
    }
    drop(pages);

    let result = replay.finish();
    let is_cut_short = log.first > 0 && log.seq.is_none_or(|from| from <= log.first);
    out.show(&result, |Backtest { replayed, changed, unknown, unjudged, changes, .. }| {
        let mut summary = format!("{changed} of {replayed} verdicts would change.");
        if *unknown > 0 {
            summary +=
                &format!(" {unknown} cannot be judged, and may change too: their records lack a value that it needs.");
        }
        if is_cut_short {
            summary += " Older records have been pruned, and were not replayed.";
        }
        [describe(changes), describe_unjudged(unjudged), vec![summary]].concat()
    })?;
    if result.changed > 0 || result.unknown > 0 || strict && is_cut_short { Err(Reported.into()) } else { Ok(()) }
}

async fn stored(remote: &Remote, version: i32) -> Result<Arc<Policy>> {
    let source = remote.get(&["policy", "versions", &version.to_string()]).send().await?.text().await?;
    let mut policy =
        Policy::load_stored(&source).map_err(|_| anyhow!("version {version} of the policy needs a newer `assent`"))?;
    policy.version = version;
    Ok(policy.into())
}

pub async fn shadow(command: ShadowCommand, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    match command {
        ShadowCommand::Report => out.show(
            &remote.get(&["policy", "shadow", "report"]).read().await?,
            |ShadowReport { version, changed, changes, truncated }| {
                [
                    describe(changes),
                    vec![format!(
                        "Shadow {version} has differed on {}{changed} calls.",
                        if *truncated { "more than " } else { "" }
                    )],
                ]
                .concat()
            },
        ),
        ShadowCommand::Promote { force } => {
            let published: Published =
                remote.post(&["policy", "shadow", "promote"]).json(&serde_json::json!({"force": force})).read().await?;
            super::publishing::note_version(&remote, published.version).await?;
            out.say(&published, format!("Version {} is live.", published.version))
        }
        ShadowCommand::Remove => {
            remote.delete(&["policy", "shadow"]).await?;
            out.done("The shadow is removed.")
        }
    }
}

fn describe(changes: &[Change]) -> Vec<String> {
    let mut lines = Vec::new();
    for Change { action, from, to, count, examples } in changes {
        lines.push(format!(
            "{count} × {action}: {from} → {} ({})",
            to.verdict,
            to.rule.clone().unwrap_or_else(|| to.code.to_string())
        ));
        lines.extend(examples.iter().map(describe_example));
    }
    lines
}

fn describe_unjudged(groups: &[Unjudged]) -> Vec<String> {
    let mut lines = Vec::new();
    for Unjudged { action, lacking, count, examples } in groups {
        lines.push(format!("{count} × {action}: cannot be judged without {}", lacking.join(", ")));
        lines.extend(examples.iter().map(describe_example));
    }
    lines
}

fn describe_example(Example { decision_id, agent, resource, parameters }: &Example) -> String {
    format!("    {decision_id}  {agent}  {}  {parameters}", resource.as_deref().unwrap_or("-"))
}
