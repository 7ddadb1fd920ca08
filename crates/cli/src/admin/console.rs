use anyhow::{Context, Result};
use assent_protocol::admin::ConsoleLink;

use crate::output::Output;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Args {
    /// Print the link, and open no browser
    #[arg(long)]
    print: bool,
}

pub async fn run(Args { print }: Args, out: Output) -> Result<()> {
    let link: ConsoleLink = Remote::admin()?.post(&["console-links"]).read().await?;
    out.say(&link, &link.url)?;
    if print || out.json {
        return Ok(());
    }
    open::that_detached(&link.url).context("could not start a browser; open the link above yourself")
}
