mod archive;
mod csv;
mod export;
mod pages;
mod tail;
mod verify;

use anyhow::Result;
use assent_verdict::Line;

pub use pages::{Pages, state};

use crate::admin::FilterArgs;
use crate::output::{self, Output};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Follow decisions as they are made
    Tail {
        #[command(flatten)]
        filter: Box<FilterArgs>,
        /// How many earlier ones to start with
        #[arg(short = 'n', long, default_value_t = 10)]
        lines: u32,
    },
    /// Print the public key that checkpoints verify against
    Key,
    /// Print a signed checkpoint, to keep outside the database
    Checkpoint,
    /// Print the records, and a signed checkpoint
    Export(export::Args),
    /// Verify the live log, an export or a receipt
    Verify(verify::Args),
    /// Print a receipt that proves one decision and shows no other
    Prove { decision_id: String },
    /// Write old records to a file, verify it, and prune them from the database
    Archive(archive::Args),
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    match command {
        Command::Tail { filter, lines } => tail::run((*filter).into(), lines, out).await,
        Command::Key => {
            let key = state(&Remote::admin()?, None).await?.key;
            out.say(&serde_json::json!({"key": key}), &key)
        }
        Command::Checkpoint => {
            let note = pages::checkpoint(&Remote::admin()?, None).await?;
            out.show(&Line::Checkpoint { note: note.clone() }, |_| note.lines().map(str::to_owned).collect())
        }
        Command::Export(args) => export::run(args).await,
        Command::Verify(args) => verify::run(args, out).await,
        Command::Prove { decision_id } => {
            let receipt: Line = Remote::admin()?.get(&["decisions", &decision_id, "receipt"]).read().await?;
            output::lines([serde_json::to_string(&receipt)?])
        }
        Command::Archive(args) => archive::run(args, out).await,
    }
}
