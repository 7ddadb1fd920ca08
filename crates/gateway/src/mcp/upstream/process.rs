//! Starting a server, and stopping it with all that it started.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::Failure;

/// For each step of stopping. A client gives the gateway itself 2 s.
const GRACE: Duration = Duration::from_millis(300);

pub struct Program {
    pub command: Vec<OsString>,
    /// Variables that it must not see, beside every `ASSENT_*`.
    pub withheld: Vec<String>,
    /// Those that it is given on top.
    pub variables: Vec<(String, String)>,
    pub folder: Option<PathBuf>,
    pub message_bytes: usize,
}

/// The leader of a process group, all of which is killed when this is dropped.
pub struct Process {
    leader: tokio::process::Child,
    group: Pid,
}

impl Program {
    /// Its standard error is the gateway's own.
    pub(super) fn start(&self) -> Result<(Process, ChildStdin, ChildStdout), Failure> {
        let (name, args) = self.command.split_first().ok_or(Failure::Ended)?;
        let mut command = Command::new(name);
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
        let ours =
            std::env::vars_os().map(|(name, _)| name).filter(|name| name.as_encoded_bytes().starts_with(b"ASSENT_"));
        for name in ours.chain(self.withheld.iter().map(OsString::from)) {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let failed = |error| Failure::Unreachable(format!("could not start {}: {error}", name.display()));
        let mut leader = command.spawn().map_err(failed)?;
        match (leader.id(), leader.stdin.take(), leader.stdout.take()) {
            (Some(id), Some(stdin), Some(stdout)) => {
                Ok((Process { leader, group: Pid::from_raw(id as i32) }, stdin, stdout))
            }
            _ => Err(Failure::Ended),
        }
    }
}

impl Process {
    /// Ends a little after the leader does, so that its last words can be read.
    pub async fn exited(&mut self) {
        self.leader.wait().await.ok();
        tokio::time::sleep(GRACE).await;
    }

    /// Its input has to be closed first.
    pub async fn stop(mut self) {
        timeout(GRACE, self.leader.wait()).await.ok();
        killpg(self.group, Signal::SIGTERM).ok();
        let emptied = async {
            self.leader.wait().await.ok();
            while killpg(self.group, None).is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(GRACE, emptied).await.ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        killpg(self.group, Signal::SIGKILL).ok();
    }
}
