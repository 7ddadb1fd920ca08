//! Work that Python can block on or await, so that the sync and the async client share every line of it.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use assent_client::Error;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

/// How often a blocked call lets Python handle Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// Its kind and its JSON. The kind is `ok`, or says which exception to raise.
type Answer = (&'static str, String);

#[pyclass(frozen)]
pub struct Task {
    work: Mutex<Option<Pin<Box<dyn Future<Output = Answer> + Send>>>>,
    answer: Arc<OnceLock<Answer>>,
    running: OnceLock<(UnixStream, tokio::task::AbortHandle)>,
}

impl Task {
    pub fn new(work: impl Future<Output = Result<String, Error>> + Send + 'static) -> Self {
        let work = Box::pin(async { work.await.map_or_else(describe, |json| ("ok", json)) });
        Self { work: Mutex::new(Some(work)), answer: Arc::default(), running: OnceLock::new() }
    }

    fn take(&self) -> PyResult<Pin<Box<dyn Future<Output = Answer> + Send>>> {
        self.work
            .lock()
            .ok()
            .and_then(|mut work| work.take())
            .ok_or_else(|| PyRuntimeError::new_err("a task runs once"))
    }
}

#[pymethods]
impl Task {
    /// Runs it on this thread.
    fn wait(&self, py: Python) -> PyResult<Answer> {
        let (mut work, runtime) = (self.take()?, runtime()?);
        loop {
            match py.detach(|| runtime.block_on(async { tokio::time::timeout(SIGNAL_CHECK, &mut work).await })) {
                Ok(answer) => return Ok(answer),
                Err(_) => py.check_signals()?,
            }
        }
    }

    /// Runs it in the background. Returns a file descriptor that becomes readable when [`Self::answer`] is there: no
    /// thread of ours ever enters the interpreter, which may be shutting down.
    fn start(&self) -> PyResult<i32> {
        let (work, answer, (done, mut signal)) = (self.take()?, self.answer.clone(), UnixStream::pair()?);
        let running = runtime()?.spawn(async move {
            answer.set(work.await).ok();
            signal.write_all(b".").ok();
        });
        Ok(std::os::fd::AsRawFd::as_raw_fd(&self.running.get_or_init(|| (done, running.abort_handle())).0))
    }

    fn answer(&self) -> PyResult<Answer> {
        self.answer.get().cloned().ok_or_else(|| PyRuntimeError::new_err("the task ended without an answer"))
    }

    fn cancel(&self) {
        self.running.get().into_iter().for_each(|(_, running)| running.abort());
    }
}

pub fn json(value: &impl serde::Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|error| Error::Setup(error.to_string()))
}

fn describe(error: Error) -> Answer {
    let (kind, status) = match &error {
        Error::Refused(decision) => return ("refused", json(decision).unwrap_or_default()),
        Error::Unverified(_) => ("unverified", None),
        Error::Problem(problem) => ("failed", Some(problem.status)),
        Error::Setup(_) | Error::Unreachable(_) => ("failed", None),
    };
    (kind, serde_json::json!({"code": error.code(), "message": error.to_string(), "status": status}).to_string())
}

/// One for each process: a forked child has none of its parent's threads. It is called with the GIL held, so no fork
/// falls inside the lock.
fn runtime() -> PyResult<&'static Runtime> {
    static CURRENT: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut current = CURRENT.lock().map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    match *current {
        Some((process, runtime)) if process == std::process::id() => Ok(runtime),
        _ => {
            let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("assent").enable_all().build()?;
            Ok(current.insert((std::process::id(), Box::leak(runtime.into()))).1)
        }
    }
}
