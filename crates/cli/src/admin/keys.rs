use anyhow::Result;
use assent_protocol::admin::{IssuedKey, Key, List, NewKey, Role, SigningKey};
use jiff::Timestamp;

use super::{done, show_key};
use crate::args::{future, word};
use crate::output::{Output, or_dash, table, time};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Issue a key and print it
    Create {
        /// What a rule's `approvers` calls it
        name: String,
        #[arg(long, value_parser = word::<Role>())]
        role: Role,
        /// The person who holds it
        #[arg(long)]
        subject: Option<String>,
        /// A duration such as 90d, or a time
        #[arg(long, value_name = "WHEN", value_parser = future)]
        expires: Option<Timestamp>,
    },
    List,
    Revoke {
        id: String,
    },
}

#[derive(clap::Subcommand)]
pub enum SigningCommand {
    List,
    /// Start signing with the next key. Verdicts that were issued stay valid
    Rotate,
    /// Take a key out of the JWKS at once
    Revoke {
        #[arg(allow_hyphen_values = true)]
        kid: String,
    },
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    match command {
        Command::Create { name, role, subject, expires } => {
            let new = NewKey { name, role, subject, expires_at: expires };
            let issued: IssuedKey = remote.post(&["keys"]).json(&new).read().await?;
            show_key(out, &issued, &format!("{} ({})", new.name, issued.id), &issued.api_key)
        }
        Command::List => out.show(&remote.get(&["keys"]).read().await?, |all: &List<Key>| {
            let row = |key: &Key| {
                [
                    key.id.to_string(),
                    key.name.clone(),
                    key.role.to_string(),
                    or_dash(key.expires_at.map(time)),
                    key.revoked.to_string(),
                ]
            };
            table(["ID", "NAME", "ROLE", "EXPIRES", "REVOKED"], all.items.iter().map(row))
        }),
        Command::Revoke { id } => remote.delete(&["keys", &id]).await.and_then(|()| done(out, "The key is revoked.")),
    }
}

pub async fn run_signing(command: SigningCommand, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    let request = match command {
        SigningCommand::List => remote.get(&["signing-keys"]),
        SigningCommand::Rotate => remote.post(&["signing-keys", "rotate"]),
        SigningCommand::Revoke { kid } => {
            remote.delete(&["signing-keys", &kid]).await.map(|()| remote.get(&["signing-keys"]))?
        }
    };
    out.show(&request.read().await?, |all: &List<SigningKey>| {
        table(
            ["KID", "STATE", "CREATED"],
            all.items.iter().map(|key| [key.kid.clone(), key.state.to_string(), time(key.created_at)]),
        )
    })
}
