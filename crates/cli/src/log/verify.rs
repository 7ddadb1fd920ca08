use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use assent_protocol::{Proof, Prune, Record};
use assent_verdict::{Checkpoint, ExportVerifier, LogError, LogKey, Verified, decode_hash, merkle};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::pages::{self, Pages, progress, state};
use crate::files;
use crate::output::{self, Output};
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Args {
    /// An export or a receipt, or - for standard input. No service is needed then
    #[arg(long, requires = "key")]
    file: Option<PathBuf>,
    /// What `assent log key` printed, or a file with it. For the live log, by default, the key that was seen last
    #[arg(long, value_parser = key)]
    key: Option<LogKey>,
    /// A checkpoint that was kept elsewhere, which the live log has to extend as well
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    checkpoint: Option<PathBuf>,
    /// After a genuine restore: start again from the log as it is now
    #[arg(long, conflicts_with = "file")]
    accept_restore: bool,
}

/// What this user saw of a log when it last verified.
#[derive(Serialize, Deserialize)]
struct Seen {
    key: String,
    note: String,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let verified = match (&args.file, &args.key) {
        (Some(path), Some(key)) => file(path, key.clone()),
        _ => live(args).await,
    };
    match verified {
        Ok(Verified { first, end, checkpoint }) => {
            let before = if first > 0 && end == checkpoint.size {
                format!(" The {first} before them are not here.")
            } else {
                String::new()
            };
            let records =
                if end - first == 1 { format!("Record {first} is") } else { format!("{} records are", end - first) };
            let line = format!(
                "{records} as signed by {}, whose log then had {}.{before}",
                checkpoint.origin, checkpoint.size
            );
            out.say(&serde_json::json!({"valid": true, "first": first, "end": end, "size": checkpoint.size}), line)
        }
        Err(error) => {
            if out.json {
                let record = wrong_record(&error);
                output::json(&serde_json::json!({"valid": false, "record": record, "detail": format!("{error:#}")}))?;
            }
            Err(error.context("the log does not verify"))
        }
    }
}

pub fn file(path: &Path, key: LogKey) -> Result<Verified> {
    let length = path.metadata().map_or(0, |file| file.len());
    let progress = if length > 50 << 20 {
        progress(length, "{bar:40} {bytes} of {total_bytes}, {eta} left")
    } else {
        indicatif::ProgressBar::hidden()
    };
    let (mut reader, mut verifier, mut line) = (
        BufReader::with_capacity(1 << 20, progress.wrap_read(files::open(path)?)),
        ExportVerifier::new(key),
        Vec::new(),
    );
    while std::io::Read::take(&mut reader, files::LARGEST).read_until(b'\n', &mut line)? > 0 {
        verifier.line(&line)?;
        line.clear();
    }
    Ok(verifier.finish()?)
}

async fn live(args: Args) -> Result<Verified> {
    let remote = Remote::admin()?;
    let memory = files::data_home()?
        .join("checkpoints")
        .join(hex::encode(Sha256::digest(remote.api.url(&[&remote.tenant])?.as_str())));
    let seen = (memory.exists() && !args.accept_restore)
        .then(|| anyhow::Ok(serde_json::from_str::<Seen>(&files::read(&memory)?)?))
        .transpose()?;
    let log = state(&remote, None).await?;
    let key: LogKey = args.key.map_or_else(|| seen.as_ref().map_or(&log.key, |seen| &seen.key).parse(), Ok)?;

    let note = pages::checkpoint(&remote, None).await?;
    let now = key.open(&note).context("if this service was set up anew, pass --accept-restore")?;
    let verified = records(&remote, key.clone(), log.first..now.size, &note).await?;
    let kept = args
        .checkpoint
        .map(|path| files::read(&path).map(|note| note.trim_start_matches('\u{feff}').replace("\r\n", "\n")))
        .transpose()?;
    for earlier in seen.map(|seen| seen.note).into_iter().chain(kept) {
        extends(&remote, &now, &key.open(&earlier)?).await?;
    }
    files::write_private(&memory, &serde_json::to_vec(&Seen { key: key.to_string(), note })?)?;
    Ok(verified)
}

async fn records(remote: &Remote, key: LogKey, range: std::ops::Range<u64>, note: &str) -> Result<Verified> {
    let (mut verifier, mut pages, mut archived) = (ExportVerifier::new(key), Pages::new(remote, range.clone()), 0);
    pages.audit = true;
    verifier.line(&pages::opening(remote, range.start).await?)?;
    while let Some(page) = pages.next().await? {
        for line in page.lines() {
            verifier.line(line)?;
            if line.starts_with(br#"{"kind":"act""#)
                && let Ok(Record::Act(act)) = Record::parse(line)
                && act.act == "log.prune"
            {
                archived = archived.max(serde_json::from_str::<Prune>(&act.detail.to_string())?.end);
            }
        }
    }
    verifier.line(&pages::closing(note)?)?;
    // The newest pruning is always among the records that are left.
    if archived < range.start {
        return Err(LogError::at(archived, "and those after it are gone, and no admin pruned them").into());
    }
    Ok(verifier.finish()?)
}

fn wrong_record(error: &anyhow::Error) -> Option<u64> {
    match error.downcast_ref() {
        Some(assent_client::Error::Problem(problem)) => problem.record,
        _ => error.downcast_ref::<LogError>()?.record,
    }
}

async fn extends(remote: &Remote, now: &Checkpoint, earlier: &Checkpoint) -> Result<()> {
    let proof = match earlier.size <= now.size {
        true => {
            remote
                .get(&["log", "consistency"])
                .query(&[("from", earlier.size), ("to", now.size)])
                .read::<Proof>()
                .await?
                .hashes
        }
        false => Vec::new(),
    };
    let proof: Vec<_> = proof.iter().filter_map(decode_hash).collect();
    anyhow::ensure!(
        merkle::verify_consistency(earlier.size, &earlier.root, now.size, &now.root, &proof),
        "it has {} records, and does not extend a signed checkpoint of {}: it was rolled back or rewritten. \
         If the database was restored on purpose, pass --accept-restore",
        now.size,
        earlier.size
    );
    Ok(())
}

fn key(text: &str) -> Result<LogKey> {
    let text = if Path::new(text).is_file() { files::read(text.as_ref())? } else { text.to_owned() };
    Ok(text.trim_start_matches('\u{feff}').parse()?)
}
