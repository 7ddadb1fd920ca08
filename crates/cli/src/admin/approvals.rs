use anyhow::Result;
use assent_protocol::{Approval, ApprovalFilter, ApprovalNote, ApprovalStatus, Json};

use super::PagingArgs;
use crate::args::word;
use crate::output::{Output, facts, or_dash, time};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the pending approvals, newest first
    List {
        #[arg(long, default_value = "pending", value_parser = word::<ApprovalStatus>())]
        status: ApprovalStatus,
        /// Of any status
        #[arg(long, conflicts_with = "status")]
        all: bool,
        #[command(flatten)]
        paging: PagingArgs,
    },
    /// Show the whole call
    Show { id: String },
    /// Let the call through, once
    Approve(Answer),
    /// Refuse the call. This also withdraws an approval that is not used yet
    Reject(Answer),
}

#[derive(clap::Args)]
pub struct Answer {
    id: String,
    #[arg(long)]
    note: Option<String>,
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    let answer = |Answer { id, note }, verb| remote.post(&["approvals", &id, verb]).json(&ApprovalNote { note });
    let request = match command {
        Command::Show { id } => remote.get(&["approvals", &id]),
        Command::Approve(given) => answer(given, "approve"),
        Command::Reject(given) => answer(given, "reject"),
        Command::List { status, all, paging } => {
            let filter =
                ApprovalFilter { status: (!all).then_some(status), limit: Some(paging.limit), cursor: paging.cursor };
            let page = remote.get(&["approvals"]).query(&filter).read().await?;
            return out.page(&page, ["ID", "STATUS", "AGENT", "ACTION", "RESOURCE", "REASON"], |one: &Approval| {
                [
                    one.id.to_string(),
                    one.status.to_string(),
                    one.agent.clone(),
                    one.action.clone(),
                    or_dash(one.resource.as_ref()),
                    one.reason.clone(),
                ]
            });
        }
    };
    out.show(&request.read().await?, describe)
}

fn describe(approval: &Approval) -> Vec<String> {
    let asked_by: Vec<_> = approval.asked_by.iter().map(|ask| format!("{} {}", ask.kind, ask.id)).collect();
    let meters: Vec<_> = approval.meters.iter().map(|(meter, total)| format!("{meter} at {total}")).collect();
    facts([
        ("approval", Some(approval.id.to_string())),
        ("status", Some(approval.status.to_string())),
        ("agent", Some(approval.agent.clone())),
        ("for", approval.on_behalf_of.clone()),
        ("action", Some(approval.action.clone())),
        ("resource", approval.resource.clone()),
        ("arguments", Some(Json::Object(approval.parameters.clone()).to_string())),
        ("facts", (!approval.facts.is_empty()).then(|| Json::Object(approval.facts.clone()).to_string())),
        ("reason", Some(approval.reason.clone())),
        ("asked by", Some(asked_by.join(", "))),
        ("impact", Some(approval.impact.to_string())),
        ("meters", (!meters.is_empty()).then(|| meters.join(", "))),
        ("expires", Some(time(approval.expires_at))),
        ("settled by", approval.settled.as_ref().map(|settled| settled.by.clone())),
        ("note", approval.settled.as_ref().and_then(|settled| settled.note.clone())),
    ])
}
