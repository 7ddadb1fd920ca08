use anyhow::Result;
use assent_protocol::admin::{Meter, Paging, Reset, Total};

use super::PagingArgs;
use crate::output::{Output, or_dash};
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
        Command::List => {
            out.list(&remote.get(&["meters"]).read().await?, ["ID", "PER", "WINDOW", "MAX"], |meter: &Meter| {
                [meter.id.clone(), meter.per.join(", "), or_dash(meter.window.map(window)), or_dash(meter.max.as_ref())]
            })
        }
        Command::Show { id, paging } => {
            let page = remote.get(&["meters", &id]).query(&Paging::from(paging)).read().await?;
            out.page(&page, ["PER", "TOTAL", "KEY"], |one: &Total| {
                [one.per.join(", "), one.total.to_string(), one.key.clone()]
            })
        }
        Command::Reset { id, key } => {
            remote.post(&["meters", &id, "reset"]).json(&Reset { key }).send().await?;
            out.done("The meter is reset.")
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
