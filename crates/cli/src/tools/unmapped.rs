use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use assent_document::flow;
use assent_protocol::{DecisionFilter, DecisionRecord, Glob, ImpactSource, Page, Verdict, quoted};
use jiff::Timestamp;
use serde::Serialize;

use crate::args::past;
use crate::output::Output;
use crate::remote::Remote;

const MOST_ARGUMENTS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// A duration such as 24h, or a time
    #[arg(long, value_name = "WHEN", value_parser = past, default_value = "7d")]
    since: Timestamp,
    #[arg(long)]
    agent: Option<String>,
}

#[derive(Default, Serialize)]
struct Unmapped {
    calls: u64,
    /// Those that were denied, or would have been but for observe mode.
    denied: u64,
    arguments: BTreeSet<String>,
}

pub async fn run(Args { since, agent }: Args, out: Output) -> Result<()> {
    let (remote, mut tools) = (Remote::admin()?, BTreeMap::<String, Unmapped>::new());
    let mut filter = DecisionFilter {
        source: Some(ImpactSource::Floor),
        since: Some(since),
        agent,
        limit: Some(1000),
        ..Default::default()
    };
    loop {
        let page: Page<DecisionRecord> = remote.get(&["decisions"]).query(&filter).read().await?;
        for record in page.items {
            let tool = tools.entry(record.action).or_default();
            tool.calls += 1;
            tool.denied += u64::from(record.observed.map_or(record.verdict, |real| real.verdict) == Verdict::Deny);
            let room = MOST_ARGUMENTS.saturating_sub(tool.arguments.len());
            tool.arguments.extend(record.parameters.keys().take(room).cloned());
        }
        filter.cursor = page.next;
        if filter.cursor.is_none() {
            return out.show(&tools, describe);
        }
    }
}

/// Pasted as it is, it changes no verdict: `execute` is the floor's own verb.
fn describe(tools: &BTreeMap<String, Unmapped>) -> Vec<String> {
    if tools.is_empty() {
        return vec!["# No call was judged at the floor.".into()];
    }
    let mut lines = vec![
        "# Nothing says what these tools do, so each was taken for one that could do anything.".into(),
        "# Paste this into the policy, and set each verb: read, create, update, delete, send or execute.".into(),
        "actions:".to_owned(),
    ];
    for (action, Unmapped { calls, denied, arguments }) in tools {
        let arguments: Vec<_> = arguments.iter().map(|name| quoted(name)).collect();
        let arguments = if arguments.is_empty() { "none".into() } else { arguments.join(", ") };
        // A caller chooses the name, and a star in it would map other tools too.
        let disabled = if Glob(action).is_plain() { "" } else { "# " };
        lines.push(format!("  # Calls: {calls}. Denied: {denied}. Arguments: {arguments}."));
        lines.push(format!("  {disabled}{}: {{risk: {{verb: execute}}}}", flow(&action.as_str().into())));
    }
    lines
}
