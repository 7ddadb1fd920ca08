use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use assent_protocol::Record;
use assent_verdict::Line;
use jiff::Timestamp;

use super::csv;
use super::pages::{self, Pages, state};
use crate::args::past;
use crate::files;
use crate::remote::Remote;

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

pub async fn run(Args { format, from, since, resume, follow }: Args) -> Result<()> {
    let (remote, mut stdout) = (Remote::admin()?, std::io::stdout().lock());
    let log = state(&remote, since).await?;
    let noted = resume.as_ref().filter(|path| path.exists()).map(|path| {
        files::read(path)?.trim().parse().with_context(|| format!("{} holds no record's number", path.display()))
    });
    let mut range = noted.transpose()?.or(from).or(log.seq).unwrap_or(log.first)..log.size;
    ensure!(range.start <= range.end, "the log has only {} records. Was the database restored?", range.end);

    stdout.write_all(&if format == Format::Csv {
        csv::heading()
    } else {
        pages::opening(&remote, range.start).await?
    })?;
    let note =
        |next: u64| resume.as_ref().map_or(Ok(()), |path| files::write_private(path, format!("{next}\n").as_bytes()));
    loop {
        match format {
            Format::Jsonl => write_lines(&remote, range.clone(), &mut stdout, note).await?,
            Format::Csv => write_csv(&remote, range.clone(), &mut stdout, note).await?,
        }
        if !follow {
            return Ok(());
        }
        range = range.end..wait_for_more(&remote, range.end).await?;
    }
}

/// The records, and the checkpoint that covers them. `note` is told how far what has been written goes.
pub async fn write_lines(
    remote: &Remote,
    range: Range<u64>,
    to: &mut impl Write,
    note: impl Fn(u64) -> Result<()>,
) -> Result<()> {
    let (checkpoint, mut pages) = (pages::checkpoint(remote, Some(range.end)).await?, Pages::new(remote, range));
    while let Some(page) = pages.next().await? {
        to.write_all(page.bytes()).and_then(|()| to.flush())?;
        note(pages.left.start)?;
    }
    Ok(to.write_all(&pages::line(&Line::Checkpoint { note: checkpoint })?).and_then(|()| to.flush())?)
}

async fn write_csv(
    remote: &Remote,
    range: Range<u64>,
    to: &mut impl Write,
    note: impl Fn(u64) -> Result<()>,
) -> Result<()> {
    let mut pages = Pages::new(remote, range);
    while let Some(page) = pages.next().await? {
        let rows = page.lines().map(|line| Record::parse(line).map(csv::row)).collect::<Result<String, _>>()?;
        to.write_all(rows.as_bytes()).and_then(|()| to.flush())?;
        note(pages.left.start)?;
    }
    Ok(())
}

/// The log's size, once it is no longer `size`. A service that is away for a while is waited for.
pub async fn wait_for_more(remote: &Remote, size: u64) -> Result<u64> {
    let mut was_away = false;
    loop {
        tokio::time::sleep(Duration::from_millis(if was_away { 2000 } else { 300 })).await;
        match state(remote, None).await {
            Ok(log) if log.size > size => return Ok(log.size),
            Ok(log) => {
                ensure!(log.size == size, "the log has become shorter. Was the database restored?");
                was_away = false;
            }
            Err(error) if error.downcast_ref().is_some_and(assent_client::Error::is_transient) => {
                if !std::mem::replace(&mut was_away, true) {
                    eprintln!("warning: {error}; trying again");
                }
            }
            Err(error) => return Err(error),
        }
    }
}
