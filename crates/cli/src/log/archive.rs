use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use assent_protocol::Prune;
use assent_verdict::encode_hash;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::pages::{self, Pages, state};
use super::verify;
use crate::args::past;
use crate::output::Output;
use crate::remote::Remote;

#[derive(clap::Args)]
pub struct Args {
    /// A file that does not exist yet
    file: PathBuf,
    /// Archive what is older than this: a duration such as 90d, or a time
    #[arg(long, value_name = "WHEN", value_parser = past)]
    before: Timestamp,
}

pub async fn run(Args { file: path, before }: Args, out: Output) -> Result<()> {
    ensure!(!path.exists(), "{} exists, and an archive is never overwritten", path.display());
    let (remote, path) = (Remote::admin()?, std::path::absolute(path)?);
    let log = state(&remote, Some(before)).await?;
    let range = log.first..log.seq.unwrap_or(log.first);
    if range.is_empty() {
        return out.say(&serde_json::json!({"first": range.start, "end": range.start}), "No record is that old.");
    }

    let folder = path.parent().unwrap_or(&path);
    let mut file =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("could not write in {}", folder.display()))?;
    file.write_all(&pages::opening(&remote, range.start).await?)?;
    let mut pages = Pages::new(&remote, range.clone());
    while let Some(page) = pages.next().await? {
        file.write_all(page.bytes())?;
    }
    file.write_all(&pages::closing(&pages::checkpoint(&remote, Some(range.end)).await?)?)?;
    file.as_file().sync_all()?;
    // What is verified is what is on the disk.
    let verified =
        verify::file(file.path(), log.key.parse()?).context("the archive does not verify, so nothing was pruned")?;
    file.persist_noclobber(&path)?;
    File::open(folder)?.sync_all()?;

    let archive = Prune {
        first: verified.first,
        end: verified.end,
        root: encode_hash(&verified.checkpoint.root),
        sha256: digest(File::open(&path)?)?,
    };
    remote.post(&["log", "prune"]).json(&archive).send().await?;
    let line = format!(
        "Records {} to {} are in {}, and pruned. It verifies with this key:",
        range.start,
        range.end - 1,
        path.display()
    );
    out.show(&archive, |_| vec![line, log.key])
}

fn digest(file: File) -> Result<String> {
    let (mut reader, mut digest) = (std::io::BufReader::with_capacity(1 << 20, file), Sha256::new());
    while let bytes @ [_, ..] = std::io::BufRead::fill_buf(&mut reader)? {
        let length = bytes.len();
        digest.update(bytes);
        std::io::BufRead::consume(&mut reader, length);
    }
    Ok(hex::encode(digest.finalize()))
}
