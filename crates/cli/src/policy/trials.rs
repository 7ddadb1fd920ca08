use std::path::Path;

use anyhow::{Result, anyhow};
use assent_policy::{Policy, Replay};
use assent_protocol::admin::Published;
use assent_protocol::{Backtest, Change, Limits, Record, ShadowReport};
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
    let (candidate, remote) = (load(path)?, Remote::admin()?);
    let live = remote.get(&["policy"]).send().await?.text().await?;
    let (live, _) =
        Policy::load(&live, &Limits::STORED).map_err(|_| anyhow!("the live policy needs a newer `assent`"))?;
    let (log, mut replay) = (state(&remote, since).await?, Replay::new(candidate, live.into()));
    let mut pages = Pages::new(&remote, log.seq.unwrap_or(log.first)..log.size);
    while let Some(page) = pages.next().await? {
        page.lines().try_for_each(|line| Record::parse(line).map(|record| replay.feed(&record)))?;
    }
    drop(pages);

    let result = replay.finish();
    out.show(&result, |Backtest { replayed, changed, unknown, changes, .. }| {
        let unknown = if *unknown > 0 {
            format!(" {unknown} cannot be judged: their records lack a value that it needs.")
        } else {
            String::new()
        };
        let is_cut_short = log.first > 0 && log.seq.is_none_or(|from| from <= log.first);
        let pruned = if is_cut_short { " Older records have been pruned, and were not replayed." } else { "" };
        [describe(changes), vec![format!("{changed} of {replayed} verdicts would change.{unknown}{pruned}")]].concat()
    })?;
    if result.changed > 0 || strict && result.unknown > 0 { Err(Reported.into()) } else { Ok(()) }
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
        lines.extend(examples.iter().map(|one| {
            format!(
                "    {}  {}  {}  {}",
                one.decision_id,
                one.agent,
                one.resource.as_deref().unwrap_or("-"),
                one.parameters
            )
        }));
    }
    lines
}
