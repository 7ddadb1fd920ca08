//! A Postgres that listens on a private socket, and stops when we do, however we do.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use tempfile::TempDir;
use tokio::process::Child;

use super::binaries::Binaries;
use crate::files;

pub const DATA: &str = "postgres";

const TICK: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(60);

/// Reads from us until we close the pipe or die, then asks Postgres for a fast shutdown.
const WATCHDOG: &str = r#"read -r _; kill -INT "$1""#;

pub struct Postgres {
    cluster: Cluster,
    server: Child,
    watchdog: Child,
}

struct Cluster {
    binaries: Binaries,
    data: PathBuf,
    log: PathBuf,
    /// Not under `data`, as a socket's path has to be short.
    sockets: TempDir,
}

impl Postgres {
    pub async fn start(dir: &Path) -> Result<Self> {
        let data = dir.join(DATA);
        let major = fs::read_to_string(data.join("PG_VERSION")).ok().and_then(|version| version.trim().parse().ok());
        let sockets = tempfile::Builder::new()
            .prefix("assent-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        let cluster = Cluster { binaries: Binaries::find(major).await?, data, log: dir.join("postgres.log"), sockets };
        cluster.hand_over(cluster.sockets.path())?;
        if major.is_none() {
            cluster.create().await?;
        }
        let (server, watchdog) = cluster.launch().await?;
        Ok(Self { cluster, server, watchdog })
    }

    /// It overrides the search path of a shell's `PGOPTIONS`, which is meant for another server.
    pub fn url(&self) -> String {
        format!(
            "postgres://assent@localhost:5432/postgres?sslmode=disable&options=--search_path%3Dpublic&host={}",
            self.cluster.sockets.path().display()
        )
    }

    /// Starts it again whenever it dies. Returns only if that fails.
    pub async fn keep_running(&mut self) -> Error {
        loop {
            self.server.wait().await.ok();
            // The process id that it holds is free for others now.
            self.watchdog.kill().await.ok();
            tracing::warn!("Postgres stopped, and is being started again");
            match self.cluster.launch().await {
                Ok(children) => (self.server, self.watchdog) = children,
                Err(error) => return error,
            }
        }
    }

    pub async fn stop(mut self) {
        // Waiting closes the watchdog's pipe.
        self.watchdog.wait().await.ok();
        tokio::time::timeout(PATIENCE, self.server.wait()).await.ok();
    }
}

impl Cluster {
    /// In a folder of another name first, so that an interrupted start leaves no half-made database.
    async fn create(&self) -> Result<()> {
        let draft = self.data.with_extension("new");
        fs::remove_dir_all(&draft).ok();
        files::create_private_dir(&draft)?;
        self.hand_over(&draft)?;
        let (_handle, path) = self.share(&draft)?;
        let mut initdb = self.binaries.command("initdb");
        initdb.args(["--username=assent", "--auth=trust", "--encoding=UTF8", "--locale=C", "-D"]).arg(path);
        let output = initdb.kill_on_drop(true).output().await.context("could not run initdb")?;
        ensure!(output.status.success(), "initdb failed:\n{}", String::from_utf8_lossy(&output.stderr).trim_end());
        Ok(fs::rename(draft, &self.data)?)
    }

    async fn launch(&self) -> Result<(Child, Child)> {
        // Every process of a server inherits this lock. Once we have it, none of an earlier one is left, so that one's
        // pid file is stale even if another process has its number by now.
        let ((handle, path), pid_file) = (self.share(&self.data)?, self.data.join("postmaster.pid"));
        wait_for("an earlier Postgres to stop", || Ok(handle.try_lock().is_ok())).await?;
        for stale in [&pid_file, &self.sockets.path().join(".s.PGSQL.5432.lock")] {
            fs::remove_file(stale).ok();
        }

        let (log, mut postgres) = (File::create(&self.log)?, self.binaries.command("postgres"));
        postgres.arg("-D").arg(path).arg("-k").arg(self.sockets.path()).args([
            "-c",
            "listen_addresses=",
            "-c",
            "fsync=on",
        ]);
        let mut server = postgres
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .context("could not run postgres")?;
        drop(handle);
        let mut watchdog = self.binaries.as_user("/bin/sh".as_ref());
        watchdog
            .args(["-c", WATCHDOG, "assent-watchdog"])
            .arg(server.id().context("Postgres stopped at once")?.to_string());
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        let is_ready = || match server.try_wait()? {
            Some(_) => bail!("Postgres did not start:\n{}", fs::read_to_string(&self.log)?.trim_end()),
            None => Ok(fs::read_to_string(&pid_file)
                .is_ok_and(|status| status.lines().nth(7).is_some_and(|line| line.trim() == "ready"))),
        };
        wait_for("Postgres to start", is_ready).await?;
        Ok((server, watchdog))
    }

    /// A handle on `dir` that children inherit, and the path by which they reach it. Going through the handle works
    /// even where the user that root runs Postgres as may not enter the folders above.
    fn share(&self, dir: &Path) -> Result<(File, PathBuf)> {
        let handle = File::open(dir)?;
        fcntl(&handle, FcntlArg::F_SETFD(FdFlag::empty()))?;
        let by_handle = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
        let path = if self.binaries.user.is_some() && by_handle.exists() { by_handle } else { dir.to_owned() };
        Ok((handle, path))
    }

    fn hand_over(&self, path: &Path) -> Result<()> {
        let Some(user) = &self.binaries.user else { return Ok(()) };
        Ok(chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?)
    }
}

async fn wait_for(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        if started.elapsed() > PATIENCE {
            return Err(anyhow!("gave up waiting for {what}"));
        }
        tokio::time::sleep(TICK).await;
    }
    Ok(())
}
