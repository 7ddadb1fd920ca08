use std::time::Duration;

use anyhow::Result;
use assent_client::Method;
use assent_protocol::admin::{AdminKey, List, NewTenant, Tenant, TenantChange};

use super::show_key;
use crate::args::positive_duration;
use crate::output::{Output, facts};
use crate::remote::{OPERATOR_KEY, Remote, Variables};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a tenant and print its admin key. Needs ASSENT_OPERATOR_KEY
    Create { slug: String },
    /// List the tenants. Needs ASSENT_OPERATOR_KEY
    List,
    /// Replace a tenant's lost admin key. Needs ASSENT_OPERATOR_KEY
    ReplaceAdminKey { slug: String },
    /// Change your own tenant
    Update {
        /// How long a verdict lives, from 1s to 1h
        #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
        verdict_ttl: Duration,
    },
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let operator = || Variables::find(&[OPERATOR_KEY])?.api(OPERATOR_KEY);
    let issued: AdminKey = match command {
        Command::Create { slug } => {
            operator()?.request(Method::POST, &["tenants"]).json(&NewTenant { slug }).read().await?
        }
        Command::ReplaceAdminKey { slug } => {
            operator()?.request(Method::POST, &["tenants", &slug, "admin-key"]).read().await?
        }
        Command::List => {
            let row = |one: &Tenant| {
                [one.slug.clone(), one.mode.to_string(), one.paused.to_string(), one.policy_version.to_string()]
            };
            let all: List<Tenant> = operator()?.request(Method::GET, &["tenants"]).read().await?;
            return out.list(&all, ["SLUG", "MODE", "PAUSED", "POLICY"], row);
        }
        Command::Update { verdict_ttl } => {
            let verdict_ttl = Some(verdict_ttl.as_secs().try_into().unwrap_or(i32::MAX));
            return change(TenantChange { verdict_ttl, ..Default::default() }, out).await;
        }
    };
    show_key(out, &issued, &format!("the admin of {}", issued.slug), &issued.admin_key)
}

pub async fn status(out: Output) -> Result<()> {
    out.show(&Remote::admin()?.get(&[]).read().await?, describe)
}

pub async fn change(change: TenantChange, out: Output) -> Result<()> {
    out.show(&Remote::admin()?.request(Method::PATCH, &[]).json(&change).read().await?, describe)
}

fn describe(Tenant { slug, mode, paused, verdict_ttl, policy_version, shadow_version }: &Tenant) -> Vec<String> {
    facts([
        ("tenant", Some(slug.clone())),
        ("mode", Some(mode.to_string())),
        ("paused", Some(if *paused { "yes: every call is denied" } else { "no" }.into())),
        ("policy", Some(format!("version {policy_version}"))),
        ("shadow", shadow_version.map(|version| format!("version {version}"))),
        ("verdicts", Some(format!("live {verdict_ttl} s"))),
    ])
}
