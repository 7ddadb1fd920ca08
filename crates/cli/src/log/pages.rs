//! Reading the log from the service, a page at a time.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use assent_protocol::{EntriesQuery, LogState};
use assent_verdict::Line;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

use crate::remote::Remote;

pub struct Pages<'a> {
    remote: &'a Remote,
    pub left: Range<u64>,
    pub audit: bool,
    progress: ProgressBar,
}

pub struct Page(Vec<u8>);

impl<'a> Pages<'a> {
    pub fn new(remote: &'a Remote, range: Range<u64>) -> Self {
        let length = range.end.saturating_sub(range.start);
        let progress = if length > 10_000 {
            progress(length, "{bar:40} {human_pos} of {human_len} records, {eta} left")
        } else {
            ProgressBar::hidden()
        };
        Self { remote, left: range, audit: false, progress }
    }

    pub async fn next(&mut self) -> Result<Option<Page>> {
        if self.left.is_empty() {
            return Ok(None);
        }
        let asked = EntriesQuery { start: Some(self.left.start), end: Some(self.left.end), audit: self.audit };
        let page = Page(fetch(self.remote, &["log", "entries"], &asked).await?);
        let count = page.lines().count() as u64;
        ensure!(count > 0, "record {} is missing: the log has become shorter", self.left.start);
        self.left.start += count;
        self.progress.inc(count);
        Ok(Some(page))
    }
}

impl Page {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', &self.0)
            .filter_map(move |end| self.0.get(std::mem::replace(&mut start, end + 1)..end))
    }
}

/// On standard error, if that is a terminal.
pub fn progress(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style)
}

pub async fn state(remote: &Remote, at: Option<Timestamp>) -> Result<LogState> {
    remote.persist(|| remote.get(&["log"]).query(&[("at", at)]).read()).await
}

/// The log's size, once it is no longer `size`.
pub async fn wait_for_more(remote: &Remote, size: u64) -> Result<u64> {
    loop {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let now = state(remote, None).await?.size;
        ensure!(now >= size, "the log has become shorter. Was the database restored?");
        if now > size {
            return Ok(now);
        }
    }
}

pub async fn checkpoint(remote: &Remote, size: Option<u64>) -> Result<String> {
    Ok(String::from_utf8(fetch(remote, &["log", "checkpoint"], &[("size", size)]).await?)?)
}

/// What comes before the records of an export from `seq`: nothing, or one line.
pub async fn opening(remote: &Remote, seq: u64) -> Result<Vec<u8>> {
    if seq == 0 {
        return Ok(Vec::new());
    }
    line(&remote.persist(|| remote.get(&["log", "start"]).query(&[("seq", seq)]).read()).await?)
}

/// What comes after them.
pub fn closing(checkpoint: &str) -> Result<Vec<u8>> {
    line(&Line::Checkpoint { note: checkpoint.to_owned() })
}

fn line(line: &Line) -> Result<Vec<u8>> {
    Ok([serde_json::to_vec(line)?, b"\n".into()].concat())
}

async fn fetch(remote: &Remote, path: &[&str], query: &impl Serialize) -> Result<Vec<u8>> {
    remote.persist(|| async { Ok(remote.get(path).query(query).send().await?.bytes().await?.into()) }).await
}
