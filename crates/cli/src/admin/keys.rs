use anyhow::Result;
use assent_protocol::admin::{IssuedKey, Key, NewKey, Role, SigningKey};
use jiff::Timestamp;

use super::show_key;
use crate::args::{future, word};
use crate::output::{Output, or_dash, time};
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
        Command::List => {
            let row = |Key { id, name, role, expires_at, revoked, .. }: &Key| {
                [id.to_string(), name.clone(), role.to_string(), or_dash(expires_at.map(time)), revoked.to_string()]
            };
            out.list(&remote.get(&["keys"]).read().await?, ["ID", "NAME", "ROLE", "EXPIRES", "REVOKED"], row)
        }
        Command::Revoke { id } => remote.delete(&["keys", &id]).await.and_then(|()| out.done("The key is revoked.")),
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
    let row = |key: &SigningKey| [key.kid.clone(), key.state.to_string(), time(key.created_at)];
    out.list(&request.read().await?, ["KID", "STATE", "CREATED"], row)
}
