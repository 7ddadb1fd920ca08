use std::num::NonZeroU32;

use anyhow::Result;
use assent_client::Method;
use assent_protocol::admin::{Agent, AgentChange, IssuedKey};
use assent_protocol::{Json, Object, Verb};

use super::show_key;
use crate::args::{object, word};
use crate::output::{Output, facts};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register an agent and print its key
    Create {
        id: String,
        #[command(flatten)]
        profile: Profile,
    },
    List,
    Show {
        id: String,
    },
    /// Change an agent. What is given replaces what it had
    Update {
        id: String,
        #[command(flatten)]
        profile: Profile,
        /// Take something away altogether
        #[arg(long, value_delimiter = ',')]
        clear: Vec<Part>,
    },
    /// Deny every call of an agent, until `resume`
    Pause {
        id: String,
    },
    Resume {
        id: String,
    },
    /// Print a new key. The old one stops working
    RotateKey {
        id: String,
    },
    Delete {
        id: String,
    },
}

#[derive(clap::Args)]
pub struct Profile {
    /// May be repeated
    #[arg(long = "role", alias = "roles", value_name = "ROLE", value_delimiter = ',')]
    roles: Option<Vec<String>>,
    /// A glob of the only actions that it may call; may be repeated
    #[arg(long = "scope", value_name = "GLOB", value_delimiter = ',')]
    scopes: Option<Vec<String>>,
    /// The only verbs that its calls may have; may be repeated
    #[arg(long = "verb", value_name = "VERB", value_delimiter = ',', value_parser = word::<Verb>())]
    verbs: Option<Vec<Verb>>,
    #[arg(long, value_name = "JSON", value_parser = object)]
    attributes: Option<Object>,
    #[arg(long)]
    goal: Option<String>,
    /// Calls a second, on each replica
    #[arg(long, value_name = "N")]
    rate_limit: Option<NonZeroU32>,
    /// An issuer in the policy, whose token for --subject then stands for the agent's key
    #[arg(long, value_name = "NAME", requires = "subject")]
    issuer: Option<String>,
    #[arg(long, value_name = "SUB", requires = "issuer")]
    subject: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Part {
    Roles,
    Scopes,
    Verbs,
    Attributes,
    Goal,
    RateLimit,
    Issuer,
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    let change = async |id: &str, change: AgentChange| {
        out.show(&remote.request(Method::PATCH, &["agents", id]).json(&change).read().await?, describe)
    };
    let issue = |issued: IssuedKey| show_key(out, &issued, &format!("the agent {}", issued.id), &issued.api_key);
    match command {
        Command::Create { id, profile } => issue(
            remote.post(&["agents"]).json(&profile.change(&[]).apply(Agent { id, ..Agent::default() })).read().await?,
        ),
        Command::List => {
            let row = |agent: &Agent| [agent.id.clone(), agent.roles.join(", "), agent.paused.to_string()];
            out.list(&remote.get(&["agents"]).read().await?, ["ID", "ROLES", "PAUSED"], row)
        }
        Command::Show { id } => out.show(&remote.get(&["agents", &id]).read().await?, describe),
        Command::Update { id, profile, clear } => change(&id, profile.change(&clear)).await,
        Command::Pause { id } => change(&id, AgentChange { paused: Some(true), ..Default::default() }).await,
        Command::Resume { id } => change(&id, AgentChange { paused: Some(false), ..Default::default() }).await,
        Command::RotateKey { id } => issue(remote.post(&["agents", &id, "rotate-key"]).read().await?),
        Command::Delete { id } => {
            remote.delete(&["agents", &id]).await.and_then(|()| out.done("The agent is deleted."))
        }
    }
}

impl Profile {
    fn change(self, clear: &[Part]) -> AgentChange {
        fn or_empty<T: Default>(given: Option<T>, is_cleared: bool) -> Option<T> {
            given.or_else(|| is_cleared.then(T::default))
        }
        AgentChange {
            roles: or_empty(self.roles, clear.contains(&Part::Roles)),
            scopes: or_empty(self.scopes.map(Some), clear.contains(&Part::Scopes)),
            verbs: or_empty(self.verbs.map(Some), clear.contains(&Part::Verbs)),
            attributes: or_empty(self.attributes, clear.contains(&Part::Attributes)),
            goal: or_empty(self.goal.map(Some), clear.contains(&Part::Goal)),
            rate_limit: or_empty(self.rate_limit.map(Some), clear.contains(&Part::RateLimit)),
            issuer: or_empty(self.issuer.map(Some), clear.contains(&Part::Issuer)),
            subject: or_empty(self.subject.map(Some), clear.contains(&Part::Issuer)),
            paused: None,
        }
    }
}

fn describe(agent: &Agent) -> Vec<String> {
    facts([
        ("agent", Some(agent.id.clone())),
        ("roles", Some(agent.roles.join(", "))),
        ("scopes", agent.scopes.as_ref().map(|scopes| scopes.join(", "))),
        ("verbs", agent.verbs.as_ref().map(|verbs| verbs.iter().map(Verb::to_string).collect::<Vec<_>>().join(", "))),
        ("attributes", (!agent.attributes.is_empty()).then(|| Json::Object(agent.attributes.clone()).to_string())),
        ("goal", agent.goal.clone()),
        ("rate limit", agent.rate_limit.map(|limit| format!("{limit} a second"))),
        ("issuer", agent.issuer.clone()),
        ("subject", agent.subject.clone()),
        ("paused", Some(if agent.paused { "yes" } else { "no" }.into())),
    ])
}
