//! A portable Postgres, for machines that have none.

use std::env::consts::{ARCH, OS};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::files;

pub const MAJOR: u32 = 17;
const VERSION: &str = "17.12.0";
const RELEASES: &str = "https://github.com/theseus-rs/postgresql-binaries/releases/download";

/// The folder of its programs. It is downloaded once.
pub async fn fetch() -> Result<PathBuf> {
    let system = match OS {
        "linux" if cfg!(target_env = "musl") => "unknown-linux-musl",
        "linux" => "unknown-linux-gnu",
        "macos" => "apple-darwin",
        other => bail!("there is none for {other}"),
    };
    let (name, cache) = (format!("postgresql-{VERSION}-{ARCH}-{system}"), cache()?);
    let dir = cache.join(&name);
    if dir.exists() {
        return Ok(dir.join("bin"));
    }

    let url = format!(
        "{}/{VERSION}/{name}.tar.gz",
        std::env::var("ASSENT_POSTGRES_MIRROR").as_deref().unwrap_or(RELEASES).trim_end_matches('/')
    );
    note!("No Postgres is installed. Downloading {url}");
    let http = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(30))
        .build()?;
    let get = async |url: String| http.get(url).send().await?.error_for_status()?.bytes().await;
    let (checksum, archive) = (get(format!("{url}.sha256")).await?, get(url).await?);
    let digest = hex::encode(Sha256::digest(&archive));
    ensure!(String::from_utf8_lossy(&checksum).contains(&digest), "the archive does not match its published checksum");

    std::fs::create_dir_all(&cache).with_context(|| format!("could not create {}", cache.display()))?;
    let unpacked = tempfile::tempdir_in(&cache)?;
    tar::Archive::new(flate2::read::GzDecoder::new(&*archive))
        .unpack(&unpacked)
        .context("could not unpack the archive")?;
    std::fs::set_permissions(&cache, std::fs::Permissions::from_mode(0o755))?;
    // Another `assent dev` may have been faster.
    std::fs::rename(unpacked.path().join(&name), &dir)
        .or_else(|error| if dir.exists() { Ok(()) } else { Err(error) })?;
    Ok(dir.join("bin"))
}

fn cache() -> Result<PathBuf> {
    match std::env::var_os("XDG_CACHE_HOME") {
        Some(cache) => Ok(PathBuf::from(cache).join("assent")),
        // The user that root runs Postgres as cannot read root's home.
        None if nix::unistd::Uid::effective().is_root() => Ok("/var/cache/assent".into()),
        None => Ok(files::data_home()?.join("postgres")),
    }
}
