mod audit;
mod unmapped;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use assent_policy::{Policy, Setting};
use assent_protocol::admin::Agent;
use assent_protocol::{Limits, Offer, Prospect};
use jiff::Timestamp;

use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each tool of an MCP server or an OpenAPI document with its impact and verdict, and what is suspect about it
    Audit(Box<audit::Args>),
    /// List the tools that were called and judged at the floor, each with a mapping to paste
    Unmapped(unmapped::Args),
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Audit(args) => audit::run(*args, out).await,
        Command::Unmapped(args) => unmapped::run(args, out).await,
    }
}

/// A policy that knows nothing of any tool.
pub fn risk_pack() -> Result<Arc<Policy>> {
    Ok(Policy::load("fallback: risk", &Limits::DEFAULT).map_err(|_| anyhow!("the risk pack does not load"))?.0.into())
}

pub fn prospect(policy: &Arc<Policy>, offer: Offer, roles: &[String]) -> Prospect {
    let agent = Agent { id: "agent".into(), roles: roles.to_vec(), ..Agent::default() };
    policy.prospect(offer, &Setting::enforcing(agent.into()), Timestamp::now())
}
