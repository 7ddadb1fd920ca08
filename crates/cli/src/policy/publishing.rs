//! Pushing and pulling. Which version this user saw last is noted, so that a push overwrites no unseen change.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use assent_client::{Error, Method, Request};
use assent_protocol::Page;
use assent_protocol::admin::{Key, Paging, PolicyVersion, Published};
use sha2::{Digest, Sha256};

use super::report;
use crate::admin::PagingArgs;
use crate::files;
use crate::output::{self, Output};
use crate::remote::Remote;

pub async fn push(path: &Path, force: bool, out: Output) -> Result<()> {
    let (source, remote) = (files::read(path)?, Remote::admin()?);
    let newest = remote.get(&["policy", "versions"]).query(&Paging { limit: Some(1), cursor: None });
    let live = newest.read::<Page<PolicyVersion>>().await?.items.pop();
    if let Some(live) = live.as_ref().filter(|_| !force)
        && !has_seen(&remote, live, &source).await?
    {
        bail!(
            "the live policy is version {} ({}, {}), which was not pulled here. Look at it with `assent policy pull`, or overwrite it with --force",
            live.version,
            live.change,
            output::time(live.created_at)
        );
    }
    let expected = if force { "*".into() } else { format!("\"{}\"", live.map_or(0, |live| live.version)) };
    let put = remote.request(Method::PUT, &["policy"]).with(|put| put.header("if-match", expected));
    let published = upload(put, path, &source, out).await?;
    note_seen(&remote, &source);
    out.say(&published, format!("Version {} is live.", published.version))
}

pub async fn push_shadow(path: &Path, out: Output) -> Result<()> {
    let published =
        upload(Remote::admin()?.request(Method::PUT, &["policy", "shadow"]), path, &files::read(path)?, out).await?;
    out.say(
        &published,
        format!("Shadow {} is running. See where it differs with `assent policy shadow report`.", published.version),
    )
}

async fn upload(put: Request, path: &Path, source: &str, out: Output) -> Result<Published> {
    match put
        .with(|put| put.header("content-type", "application/yaml").body(source.to_owned()))
        .read::<Published>()
        .await
    {
        Err(Error::Problem(problem)) if !problem.errors.is_empty() => {
            out.say(&problem, "The policy was refused, and the running one stays.")?;
            Err(report(&problem.errors, path, source))
        }
        answer => Ok(answer.inspect(|published| drop(report(&published.warnings, path, source)))?),
    }
}

/// Notes a version that this user has just made from their own file.
pub async fn note_version(remote: &Remote, version: i32) -> Result<()> {
    note_seen(remote, &remote.get(&["policy", "versions", &version.to_string()]).send().await?.text().await?);
    Ok(())
}

pub async fn pull(path: Option<&Path>, version: Option<u32>, out: Output) -> Result<()> {
    let (remote, number) = (Remote::admin()?, version.map(|version| version.to_string()));
    let response = number
        .as_ref()
        .map_or_else(|| remote.get(&["policy"]), |number| remote.get(&["policy", "versions", number]))
        .send()
        .await?;
    let pulled = response
        .headers()
        .get("etag")
        .and_then(|tag| tag.to_str().ok()?.trim_start_matches("W/").trim_matches('"').parse::<u32>().ok());
    let source = response.text().await?;
    match path {
        None if out.json => output::json(&serde_json::json!({"version": pulled, "policy": source}))?,
        None => output::raw(source.as_bytes())?,
        Some(path) => {
            keep_local_changes(&remote, path, &source)?;
            std::fs::write(path, &source).with_context(|| format!("could not write {}", path.display()))?;
            out.say(
                &serde_json::json!({"version": pulled}),
                format!("Wrote version {} to {}.", output::or_dash(pulled), path.display()),
            )?;
        }
    }
    if version.is_none() {
        note_seen(&remote, &source);
    }
    Ok(())
}

pub async fn versions(paging: PagingArgs, out: Output) -> Result<()> {
    let page = Remote::admin()?.get(&["policy", "versions"]).query(&Paging::from(paging)).read().await?;
    out.page(&page, ["VERSION", "CREATED", "KEY", "CHANGE"], |one: &PolicyVersion| {
        [one.version.to_string(), output::time(one.created_at), one.by.clone(), one.change.clone()]
    })
}

pub async fn restore(version: u32, out: Output) -> Result<()> {
    let published: Published =
        Remote::admin()?.post(&["policy", "versions", &version.to_string(), "restore"]).read().await?;
    out.say(&published, format!("Version {} is live, with the text of version {version}.", published.version))
}

/// On a machine that has never pulled or pushed, such as a CI runner, a key has seen the files that it uploaded itself.
async fn has_seen(remote: &Remote, live: &PolicyVersion, pushed: &str) -> Result<bool> {
    Ok(match seen(remote) {
        _ if live.sha256 == digest(pushed) => true,
        Some(seen) => seen == live.sha256,
        None => {
            live.change == "upload" && live.by == remote.get(&["keys", "current"]).read::<Key>().await?.id.to_string()
        }
    })
}

/// A file that is neither what was seen last nor what is being pulled has edits that exist nowhere else.
fn keep_local_changes(remote: &Remote, path: &Path, pulled: &str) -> Result<()> {
    let Ok(local) = std::fs::read(path) else { return Ok(()) };
    if local.is_empty() || local == pulled.as_bytes() || seen(remote) == Some(digest(&local)) {
        return Ok(());
    }
    let free = (1..).map(|number| path.with_added_extension(format!("{number}.bak"))).find(|backup| !backup.exists());
    let backup = free.context("no name is free for a backup")?;
    std::fs::copy(path, &backup).with_context(|| format!("could not write {}", backup.display()))?;
    note!("{} had changes of its own, which are now in {}.", path.display(), backup.display());
    Ok(())
}

fn seen(remote: &Remote) -> Option<String> {
    std::fs::read_to_string(note(remote).ok()?).ok()
}

fn note_seen(remote: &Remote, source: &str) {
    if let Err(error) = note(remote).and_then(|note| files::write_private(&note, digest(source).as_bytes())) {
        note!("warning: {error:#}");
    }
}

fn note(remote: &Remote) -> Result<PathBuf> {
    Ok(files::data_home()?.join("seen").join(&remote.fingerprint))
}

fn digest(text: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(text))
}
