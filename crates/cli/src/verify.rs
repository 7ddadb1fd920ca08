use anyhow::{Result, bail};
use assent_client::{Bindings, Clock, Verifier};
use assent_protocol::Object;

use crate::output::{self, Output};
use crate::remote::{ADMIN_KEY, AGENT_KEY, TENANT, Variables};
use crate::{args, files};

/// Each run is a new process, so the verdict is redeemed at the service, with ASSENT_AGENT_KEY or ASSENT_ADMIN_KEY.
#[derive(clap::Args)]
pub struct Args {
    /// The `signed_verdict`, or - to read it from standard input
    token: String,
    #[arg(long)]
    action: String,
    #[arg(long)]
    resource: Option<String>,
    /// All of the arguments, as a JSON object or @FILE
    #[arg(long, visible_alias = "params", alias = "parameters", value_name = "JSON", value_parser = args::object)]
    payload: Option<Object>,
    /// Facts that the verdict has to be bound to
    #[arg(long, value_name = "JSON", value_parser = args::object)]
    facts: Option<Object>,
    /// The agent that the verdict has to be for
    #[arg(long)]
    actor: Option<String>,
    /// The subject of the user that the verdict has to be for
    #[arg(long, value_name = "SUB")]
    on_behalf_of: Option<String>,
    /// By default, that of ASSENT_TENANT at ASSENT_URL
    #[arg(long, value_name = "URL")]
    jwks_url: Option<String>,
}

pub async fn run(
    Args { token, action, resource, payload, facts, actor, on_behalf_of, jwks_url }: Args,
    out: Output,
) -> Result<()> {
    let variables = Variables::find(&[])?;
    let api = variables.api(if variables.get(AGENT_KEY).is_err() && variables.get(ADMIN_KEY).is_ok() {
        ADMIN_KEY
    } else {
        AGENT_KEY
    })?;
    let jwks_url =
        jwks_url.map_or_else(|| anyhow::Ok(api.url(&["tenants", variables.get(TENANT)?, "jwks"])?.into()), Ok)?;
    let token = if token == "-" { files::read("-".as_ref())? } else { token };
    let bindings = Bindings {
        action,
        resource,
        parameters: payload.unwrap_or_default(),
        facts: facts.unwrap_or_default(),
        actor,
        on_behalf_of,
    };

    match Verifier::new(&jwks_url)?.verify_with(token.trim(), &bindings, Clock::DEFAULT_LEEWAY, Some(&api)).await {
        Ok(verdict) => out.say(
            verdict.claims(),
            format!("verified: decision {} for the agent {}", verdict.claims().jti, verdict.claims().sub),
        ),
        Err(error) => {
            if out.json {
                output::json(&serde_json::json!({"code": error.failure.code(), "detail": error.message}))?;
            }
            bail!("{}: {error}", error.failure.code())
        }
    }
}
