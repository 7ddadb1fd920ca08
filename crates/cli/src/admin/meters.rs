use anyhow::Result;
use assent_protocol::admin::{List, Meter, Paging, Reset, Total};

use super::{PagingArgs, done};
use crate::output::{Output, or_dash, table};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the live policy's meters
    List,
    /// List a meter's totals
    Show {
        id: String,
        #[command(flatten)]
        paging: PagingArgs,
    },
    /// Set a meter's totals to zero
    Reset {
        id: String,
        /// Only the total with this key
        #[arg(long)]
        key: Option<String>,
    },
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    match command {
        Command::List => out.show(&remote.get(&["meters"]).read().await?, |all: &List<Meter>| {
            let row = |meter: &Meter| {
                [meter.id.clone(), meter.per.join(", "), or_dash(meter.window.map(window)), or_dash(meter.max.as_ref())]
            };
            table(["ID", "PER", "WINDOW", "MAX"], all.items.iter().map(row))
        }),
        Command::Show { id, paging } => {
            let page = remote.get(&["meters", &id]).query(&Paging::from(paging)).read().await?;
            out.page(&page, ["PER", "TOTAL", "KEY"], |one: &Total| {
                [one.per.join(", "), one.total.to_string(), one.key.clone()]
            })
        }
        Command::Reset { id, key } => {
            remote.post(&["meters", &id, "reset"]).json(&Reset { key }).send().await?;
            done(out, "The meter is reset.")
        }
    }
}

fn window(seconds: u64) -> String {
    let (unit, size) = [("d", 86_400), ("h", 3600), ("m", 60)]
        .into_iter()
        .find(|(_, size)| seconds.is_multiple_of(*size))
        .unwrap_or(("s", 1));
    format!("{}{unit}", seconds / size)
}
