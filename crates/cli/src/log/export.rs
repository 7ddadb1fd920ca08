use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use assent_protocol::Record;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::csv;
use super::pages::{self, Pages, checkpoint, state};
use crate::args::past;
use crate::remote::Remote;
use crate::{files, output};

#[derive(clap::Args)]
pub struct Args {
    /// Only `jsonl` can be verified
    #[arg(long, default_value = "jsonl")]
    format: Format,
    /// Start at this record
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,
    /// Start at this time, or so long ago
    #[arg(long, value_name = "WHEN", value_parser = past, conflicts_with = "from")]
    since: Option<Timestamp>,
    /// Go on from where the last export with this file stopped, and note there how far this one gets
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
    /// Keep printing new records
    #[arg(long)]
    follow: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Jsonl,
    Csv,
}

/// How far an export has come, and in which log.
#[derive(Serialize, Deserialize)]
struct Position {
    next: u64,
    size: u64,
    checkpoint: String,
}

pub async fn run(Args { format, from, since, resume, follow }: Args) -> Result<()> {
    let mut remote = Remote::admin()?;
    remote.is_patient = follow;
    let log = state(&remote, since).await?;
    let mut last = resume.as_deref().filter(|path| path.exists()).map(Position::read).transpose()?;
    let mut range = last.as_ref().map(|last| last.next).or(from).or(log.seq).unwrap_or(log.first)..log.size;
    ensure!(range.start <= range.end, "the log has only {} records. Was the database restored?", range.end);

    let mut opening = match format {
        Format::Jsonl => pages::opening(&remote, range.start).await?,
        Format::Csv => csv::heading(),
    };
    loop {
        let now =
            Position { next: range.start, size: range.end, checkpoint: checkpoint(&remote, Some(range.end)).await? };
        if let Some(last) = &last {
            let is_extended = last.size <= now.size && last.checkpoint == checkpoint(&remote, Some(last.size)).await?;
            ensure!(is_extended, "the log does not extend the one that was exported. Was the database restored?");
        }
        output::stream(&std::mem::take(&mut opening))?;
        let now = last.insert(now);
        let mut pages = Pages::new(&remote, range.clone());
        while let Some(page) = pages.next().await? {
            match format {
                Format::Jsonl => output::stream(page.bytes())?,
                Format::Csv => {
                    let rows = page.lines().map(|line| Record::parse(line).map(csv::row));
                    output::stream(rows.collect::<Result<String, _>>()?.as_bytes())?;
                }
            }
            now.next = pages.left.start;
            resume.iter().try_for_each(|path| files::write_private(path, &serde_json::to_vec(now)?))?;
        }
        if format == Format::Jsonl {
            output::stream(&pages::closing(&now.checkpoint)?)?;
        }
        if !follow {
            return Ok(());
        }
        range = range.end..pages::wait_for_more(&remote, range.end).await?;
    }
}

impl Position {
    fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(&files::read(path)?)
            .with_context(|| format!("{} was not written by an export", path.display()))
    }
}
