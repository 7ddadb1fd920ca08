//! The clearance of one guarded call.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use assent_client::{Report, ToolError};
use assent_protocol::Outcome;
use pyo3::prelude::*;

use crate::task::{Task, json};
use crate::{Client, call, invalid, seconds};

type Slot = Mutex<Option<assent_client::Clearance>>;

/// Empty until the call is cleared, and again once it has ended.
#[pyclass(frozen)]
#[derive(Default)]
pub struct Clearance(Arc<Slot>);

#[pymethods]
impl Clearance {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Its answer is the decision.
    fn obtain(&self, client: &Client, body: &str, wait: f64) -> PyResult<Task> {
        let (client, call, wait) = (client.0.clone(), call(body)?, seconds(wait)?);
        let slot = self.0.clone();
        Ok(Task::new(async move {
            let clearance = client.clear(assent_protocol::Call { local: true, ..call }, wait).await?;
            json(lock(&slot).insert(clearance).decision())
        }))
    }

    fn start(&self) {
        if let Some(clearance) = lock(&self.0).as_mut() {
            clearance.start();
        }
    }

    /// `error` describes the tool's exception, if it raised one. The outcome is sent whether or not the task is run.
    fn end(&self, error: Option<&str>, result_bytes: usize) -> PyResult<Task> {
        let error: Option<ToolError> = error.map(serde_json::from_str).transpose().map_err(invalid)?;
        let outcome = error.map_or(Outcome::OK, |error| error.outcome());
        Ok(recorded(lock(&self.0).take().map(|clearance| clearance.end(outcome, result_bytes))))
    }

    fn release(&self) -> Task {
        recorded(lock(&self.0).take().map(assent_client::Clearance::release))
    }
}

fn lock(slot: &Slot) -> MutexGuard<'_, Option<assent_client::Clearance>> {
    slot.lock().unwrap_or_else(PoisonError::into_inner)
}

fn recorded(report: Option<Report>) -> Task {
    Task::new(async move {
        if let Some(report) = report {
            report.recorded().await?;
        }
        json(&())
    })
}
