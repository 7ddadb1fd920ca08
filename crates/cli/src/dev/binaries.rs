//! Finding a Postgres to run: an installed one, else a download.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{Uid, User};
use tokio::process::Command;

use super::download;

const OLDEST: u32 = 14;

/// Folders that hold one folder for each installed version, with a `bin` in it.
const PACKAGED: &[&str] = &[
    "/usr/lib/postgresql",
    "/usr",
    "/opt/homebrew/opt",
    "/usr/local/opt",
    "/Applications/Postgres.app/Contents/Versions",
];

pub struct Binaries {
    dir: PathBuf,
    /// Postgres refuses to run as root, so root runs it as this user.
    pub user: Option<User>,
}

impl Binaries {
    /// `major` is the version of the data that exists, which no other version can open.
    pub async fn find(major: Option<u32>) -> Result<Self> {
        let user = match Uid::effective().is_root() {
            true => Some(
                ["postgres", "nobody"]
                    .iter()
                    .find_map(|name| User::from_name(name).ok()?)
                    .context("there is no user `nobody` to run Postgres as")?,
            ),
            false => None,
        };
        let chosen = std::env::var_os("ASSENT_POSTGRES").map(PathBuf::from);
        let candidates = match &chosen {
            None => installed(),
            Some(word) if word == "download" => Vec::new(),
            Some(dir) => vec![std::path::absolute(dir)?],
        };
        for dir in candidates {
            let binaries = Self { dir, user: user.clone() };
            if binaries.fit(major).await {
                return Ok(binaries);
            }
        }
        let wanted = major.map_or(format!("Postgres {OLDEST} or later"), |major| {
            format!("Postgres {major}, which this folder's data needs,")
        });
        let why = match chosen.filter(|dir| dir != "download") {
            Some(dir) => bail!("ASSENT_POSTGRES names {}, and no {wanted} runs from there", dir.display()),
            None if major.is_some_and(|major| major != download::MAJOR) => {
                "is not the version that can be downloaded".into()
            }
            None => match download::fetch().await.map(|dir| Self { dir, user }) {
                Ok(binaries) if binaries.fit(major).await => return Ok(binaries),
                Ok(_) => "the downloaded one does not run here".into(),
                Err(error) => format!("the download failed ({error:#})"),
            },
        };
        bail!(
            "{wanted} is not installed, and {why}. Install it with one of these, and start again:\n  \
             sudo apt-get install postgresql\n  sudo dnf install postgresql-server\n  brew install postgresql@{}",
            major.unwrap_or(download::MAJOR)
        )
    }

    pub fn command(&self, program: &str) -> Command {
        self.as_user(&self.dir.join(program))
    }

    /// In a process group of its own, so that Ctrl-C reaches the service first, and with none of our environment.
    pub fn as_user(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(["PATH", "LD_LIBRARY_PATH"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("LC_ALL", "C").current_dir("/").process_group(0);
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    async fn fit(&self, major: Option<u32>) -> bool {
        let output =
            self.command("postgres").arg("--version").output().await.map(|output| output.stdout).unwrap_or_default();
        let found = String::from_utf8_lossy(&output)
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse::<u32>().ok());
        self.dir.join("initdb").exists()
            && found.is_some_and(|found| major.map_or(found >= OLDEST, |major| found == major))
    }
}

fn installed() -> Vec<PathBuf> {
    let packaged = PACKAGED.iter().filter_map(|parent| std::fs::read_dir(parent).ok()).flatten().flatten();
    let mut packaged: Vec<_> = packaged.map(|entry| entry.path().join("bin")).collect();
    packaged.sort_by(|a, b| b.cmp(a));
    let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let real_dir = |dir: PathBuf| Some(dir.join("postgres").canonicalize().ok()?.parent()?.to_owned());
    on_path.into_iter().chain(packaged).filter_map(real_dir).collect()
}
