mod init;
mod offline;
mod publishing;
mod trials;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use assent_document::render;
use assent_policy::Policy;
use assent_protocol::{Call, Diagnostic, Limits, Object, User};

use crate::admin::PagingArgs;
use crate::args::{self, CallArgs};
use crate::output::{self, Output};
use crate::{Reported, files};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Draft a policy from an MCP server's tools, or an OpenAPI document
    Init(Box<crate::proxy::Server>),
    /// Report every error and warning in a policy
    Validate {
        file: PathBuf,
        /// Take warnings for errors
        #[arg(long)]
        strict: bool,
    },
    /// Show how a policy judges one call, with every meter at zero
    Explain {
        file: PathBuf,
        #[command(flatten)]
        call: Box<CallArgs>,
        /// A role of the agent's; may be repeated
        #[arg(long = "role", value_name = "ROLE")]
        roles: Vec<String>,
        /// The agent's attributes
        #[arg(long, value_name = "JSON", value_parser = args::object)]
        attributes: Option<Object>,
        /// The agent's id
        #[arg(long, default_value = "agent")]
        agent: String,
        /// The claims of the user's token, such as {"sub": "u1", "groups": ["finance"]}
        #[arg(long, value_name = "JSON", value_parser = args::user)]
        user: Option<User>,
    },
    /// Run test files. For a policy NAME.yaml, that is NAME.test.yaml
    Test {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// Fail if there is a rule that no test matches
        #[arg(long)]
        strict: bool,
    },
    /// Print the JSON Schema of policies, for editors
    Schema,
    /// Print a built-in policy
    Show { name: BuiltIn },
    /// Make a file the live policy
    Push {
        file: PathBuf,
        /// Even over a version that was never pulled here
        #[arg(long)]
        force: bool,
        /// Only run it beside the live policy, and record where it differs
        #[arg(long, conflicts_with = "force")]
        shadow: bool,
    },
    /// List the recorded verdicts that a policy would change. Exits with 1 if there are any, or if some cannot be judged
    Backtest {
        file: PathBuf,
        /// A duration such as 7d, or a time. By default, the whole log
        #[arg(long, value_name = "WHEN", value_parser = args::past)]
        since: Option<jiff::Timestamp>,
        /// Also exit with 1 if older records have been pruned, and so were not replayed
        #[arg(long)]
        strict: bool,
    },
    /// See, promote or remove the policy that was pushed with --shadow
    #[command(subcommand)]
    Shadow(trials::ShadowCommand),
    /// Print the live policy, or write it to a file
    Pull {
        file: Option<PathBuf>,
        /// An earlier version
        #[arg(long)]
        version: Option<u32>,
    },
    /// List the policy's versions
    Versions(PagingArgs),
    /// Make an earlier version live again
    Restore { version: u32 },
}

#[derive(Clone, clap::ValueEnum)]
pub enum BuiltIn {
    /// What `fallback: risk` judges by
    Risk,
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Init(server) => init::run(&server).await,
        Command::Validate { file, strict } => offline::validate(&file, strict, out),
        Command::Explain { file, call, roles, attributes, agent, user } => {
            let policy = load_for(&file, &roles)?;
            let agent = assent_protocol::admin::Agent {
                id: agent,
                roles,
                attributes: attributes.unwrap_or_default(),
                ..Default::default()
            };
            let call = Call { user: user.map(Into::into), ..call.call()? };
            out.show(&policy.explain(call, agent, jiff::Timestamp::now()), output::explanation)
        }
        Command::Test { files, strict } => offline::test(&files, strict, out),
        Command::Schema => output::json(&assent_policy::schema()),
        Command::Show { name: BuiltIn::Risk } => output::raw(assent_policy::RISK_PACK.as_bytes()),
        Command::Push { file, force, shadow: false } => publishing::push(&file, force, out).await,
        Command::Push { file, shadow: true, .. } => publishing::push_shadow(&file, out).await,
        Command::Backtest { file, since, strict } => trials::backtest(&file, since, strict, out).await,
        Command::Shadow(command) => trials::shadow(command, out).await,
        Command::Pull { file, version } => publishing::pull(file.as_deref(), version, out).await,
        Command::Versions(paging) => publishing::versions(paging, out).await,
        Command::Restore { version } => publishing::restore(version, out).await,
    }
}

pub fn load(path: &Path) -> Result<Arc<Policy>> {
    let source = files::read(path)?;
    Policy::load(&source, &Limits::DEFAULT)
        .map(|(policy, _)| policy.into())
        .map_err(|errors| report(&errors, path, &source))
}

/// For trying calls of an agent with these roles.
pub fn load_for(path: &Path, roles: &[String]) -> Result<Arc<Policy>> {
    let policy = load(path)?;
    policy.unknown_roles(roles).iter().for_each(|hint| note!("warning: {hint}"));
    Ok(policy)
}

pub fn report(errors: &[Diagnostic], path: &Path, source: &str) -> anyhow::Error {
    crate::output::to_stderr(&render(errors, &path.display().to_string(), source));
    Reported.into()
}
