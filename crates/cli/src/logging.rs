//! The service's log, on standard error. Lines are gathered and written by a thread of their own, so that a request
//! pays for no system call, and a reader that stalls holds up none.

use std::io::Write;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const EVERY: Duration = Duration::from_millis(50);
const MOST_WAITING: usize = 8 << 20;

/// The bytes that wait, and how many lines found no room.
static WAITING: Mutex<(Vec<u8>, usize)> = Mutex::new((Vec::new(), 0));

/// Writes what is left when it is dropped.
pub struct Log;

struct Sink;

pub fn start(level: LevelFilter, as_json: bool) -> Log {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Sink).with_target(false);
    let lines = if as_json {
        lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
    } else {
        lines.boxed()
    };
    let ours = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("assent", level);
    // It quotes the parts of a URL or a password file that it does not understand.
    let ours = ours.with_target("sqlx_postgres::options", LevelFilter::OFF);
    tracing_subscriber::registry().with(lines).with(ours).init();
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(EVERY);
            flush();
        }
    });
    Log
}

fn flush() {
    let mut stderr = std::io::stderr().lock();
    let (bytes, dropped) = std::mem::take(&mut *WAITING.lock());
    stderr.write_all(&bytes).ok();
    if dropped > 0 {
        tracing::warn!(dropped, "log lines were dropped, as nothing reads them fast enough");
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let (done, wait) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            flush();
            done.send(())
        });
        wait.recv_timeout(Duration::from_secs(1)).ok();
    }
}

impl Write for Sink {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        match &mut *WAITING.lock() {
            (bytes, _) if bytes.len() < MOST_WAITING => bytes.extend_from_slice(line),
            (_, dropped) => *dropped += 1,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
