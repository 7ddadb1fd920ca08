//! The commands that manage a running service. Each is one of its REST routes.

mod agents;
mod approvals;
mod console;
mod decisions;
mod keys;
mod meters;
mod rules;
mod tenants;
mod webhooks;

use anyhow::Result;
use assent_protocol::admin::{Mode, Paging, TenantChange};

pub use decisions::{FilterArgs, verdict};

use crate::args::word;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the tenant's mode, pause and policy version
    Status,
    /// Open the web console, through a link that signs in once
    Console(console::Args),
    /// Deny every call of every agent, until `resume`
    Pause,
    /// End a pause
    Resume,
    /// Enforce the policy, or only observe what it would do
    Mode {
        #[arg(value_parser = word::<Mode>())]
        mode: Mode,
    },
    /// Create and change tenants
    #[command(subcommand)]
    Tenants(tenants::Command),
    /// Register and change agents
    #[command(subcommand)]
    Agents(agents::Command),
    /// Issue and revoke the keys of admins, approvers, auditors and enforcers
    #[command(subcommand)]
    Keys(keys::Command),
    /// Rotate and revoke the keys that verdicts are signed with
    #[command(subcommand)]
    SigningKeys(keys::SigningCommand),
    /// Change single rules of the live policy
    #[command(subcommand)]
    Rules(rules::Command),
    /// Read the decisions on record
    #[command(subcommand)]
    Decisions(decisions::Command),
    /// Show why a decision was made, or how an agent's call would be judged now, rule by rule
    Explain(Box<decisions::ExplainArgs>),
    /// Approve and reject the calls that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// Read and reset meters
    #[command(subcommand)]
    Meters(meters::Command),
    /// Be notified of approvals and refusals
    #[command(subcommand)]
    Webhooks(webhooks::Command),
}

#[derive(clap::Args)]
pub struct PagingArgs {
    /// From 1 to 1,000
    #[arg(long, default_value_t = 50)]
    pub limit: u32,
    /// Go on from the page before
    #[arg(long)]
    pub cursor: Option<String>,
}

impl From<PagingArgs> for Paging {
    fn from(PagingArgs { limit, cursor }: PagingArgs) -> Self {
        Self { limit: Some(limit), cursor }
    }
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Status => tenants::status(out).await,
        Command::Console(args) => console::run(args, out).await,
        Command::Pause => tenants::change(TenantChange { paused: Some(true), ..Default::default() }, out).await,
        Command::Resume => tenants::change(TenantChange { paused: Some(false), ..Default::default() }, out).await,
        Command::Mode { mode } => tenants::change(TenantChange { mode: Some(mode), ..Default::default() }, out).await,
        Command::Tenants(command) => tenants::run(command, out).await,
        Command::Agents(command) => agents::run(command, out).await,
        Command::Keys(command) => keys::run(command, out).await,
        Command::SigningKeys(command) => keys::run_signing(command, out).await,
        Command::Rules(command) => rules::run(command, out).await,
        Command::Decisions(command) => decisions::run(command, out).await,
        Command::Explain(args) => decisions::explain(*args, out).await,
        Command::Approvals(command) => approvals::run(command, out).await,
        Command::Meters(command) => meters::run(command, out).await,
        Command::Webhooks(command) => webhooks::run(command, out).await,
    }
}

/// The key alone goes to standard output, so that a script can take it.
fn show_key(out: Output, answer: &impl serde::Serialize, whose: &str, key: &str) -> Result<()> {
    if !out.json {
        note!("The key of {}, shown only this once:", assent_protocol::printable(whose));
    }
    out.say(answer, key)
}
