//! What the Python package calls. Values cross as JSON text, so Python's integers stay exact.

mod clearance;
mod task;

use std::sync::Arc;
use std::time::Duration;

use assent_client::{Api, Bindings, Error};
use assent_protocol::{Call, Json, Limits, read_strictly};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use clearance::Clearance;
use task::{Task, json};

#[pymodule(name = "_native")]
mod module {
    #[pymodule_export]
    use super::{Clearance, Client, Policy, Task, Verifier};
}

/// A client is no limit to what may be sent: the service has its own, which its operator can raise.
const UNLIMITED: Limits =
    Limits { action_bytes: usize::MAX, resource_bytes: usize::MAX, session_bytes: usize::MAX, ..Limits::STORED };

#[pyclass(frozen)]
struct Client(assent_client::Client);

#[pymethods]
impl Client {
    #[new]
    fn new(url: &str, tenant: &str, api_key: &str, timeout: f64) -> PyResult<Self> {
        let mut api = Api::new(url, api_key).map_err(invalid)?;
        api.timeout = seconds(timeout)?;
        Ok(Self(assent_client::Client::new(api, tenant).map_err(invalid)?))
    }

    fn resolve(&self, body: &str, idempotency_key: Option<String>) -> PyResult<Task> {
        let (client, call) = (self.0.clone(), call(body)?);
        Ok(Task::new(async move { json(&client.resolve(&call, idempotency_key.as_deref()).await?) }))
    }

    fn evaluate(&self, body: &str) -> PyResult<Task> {
        let (client, call) = (self.0.clone(), call(body)?);
        Ok(Task::new(async move { json(&client.evaluate(&call).await?) }))
    }

    fn authorize(&self, body: &str, wait: f64) -> PyResult<Task> {
        let (client, call, wait) = (self.0.clone(), call(body)?, seconds(wait)?);
        Ok(Task::new(async move { json(client.authorize(call, wait).await?.decision()) }))
    }

    fn redeem(&self, token: String) -> Task {
        let client = self.0.clone();
        Task::new(async move { json(&client.api().redeem(&token).await?) })
    }

    fn report(&self, decision_id: &str, outcome: &str) -> PyResult<Task> {
        let (client, id, outcome) =
            (self.0.clone(), decision_id.parse().map_err(invalid)?, serde_json::from_str(outcome).map_err(invalid)?);
        Ok(Task::new(async move { json(&client.report(id, &outcome).await?) }))
    }

    fn flush(&self, limit: f64) -> PyResult<Task> {
        let (client, limit) = (self.0.clone(), seconds(limit)?);
        Ok(Task::new(async move {
            client.flush(limit).await;
            json(&())
        }))
    }

    fn approval(&self, approval_id: &str, wait: f64) -> PyResult<Task> {
        let (client, id, wait) = (self.0.clone(), approval_id.parse().map_err(invalid)?, seconds(wait)?);
        Ok(Task::new(async move { json(&client.approval(id, wait).await?) }))
    }
}

#[pyclass(frozen)]
struct Verifier(Arc<assent_client::Verifier>);

#[pymethods]
impl Verifier {
    #[new]
    fn new(jwks_url: &str) -> PyResult<Self> {
        Ok(Self(assent_client::Verifier::new(jwks_url).map_err(invalid)?.into()))
    }

    fn verify(&self, token: String, bindings: &str, leeway: i64, redeem_with: Option<&Client>) -> PyResult<Task> {
        let bindings = Bindings::from_json(Json::parse(bindings.as_bytes(), Limits::DEEPEST).map_err(invalid)?)
            .map_err(invalid)?;
        let (verifier, api) = (self.0.clone(), redeem_with.map(|client| client.0.api().clone()));
        Ok(Task::new(async move {
            let verdict = verifier.verify_with(&token, &bindings, leeway, api.as_ref()).await.map_err(Error::from)?;
            Ok(String::from_utf8_lossy(verdict.payload()).into_owned())
        }))
    }
}

#[pyclass(frozen)]
struct Policy {
    policy: Arc<assent_policy::Policy>,
    #[pyo3(get)]
    warnings: String,
}

#[pymethods]
impl Policy {
    /// Its `ValueError` has the errors as text, and as JSON.
    #[new]
    fn new(py: Python, source: &str, name: &str) -> PyResult<Self> {
        match py.detach(|| assent_policy::Policy::load(source, &Limits::DEFAULT)) {
            Ok((policy, warnings)) => Ok(Self { policy: policy.into(), warnings: json(&warnings).map_err(invalid)? }),
            Err(errors) => Err(PyValueError::new_err((
                assent_document::render(&errors, name, source),
                json(&errors).map_err(invalid)?,
            ))),
        }
    }

    fn explain(&self, body: &str, agent: &str, user: Option<&str>, now: Option<&str>) -> PyResult<String> {
        let (mut call, agent) = (
            Call::parse(body.as_bytes(), &Limits::DEFAULT).map_err(invalid)?,
            read_strictly(&mut serde_json::Deserializer::from_str(agent)).map_err(invalid)?,
        );
        let claims = user.map(serde_json::from_str).transpose().map_err(invalid)?;
        call.user = claims.map(assent_protocol::User::of).transpose().map_err(invalid)?.map(Into::into);
        let now = now.map_or_else(|| Ok(jiff::Timestamp::now()), str::parse).map_err(invalid)?;
        json(&self.policy.explain(call, agent, now)).map_err(invalid)
    }
}

fn call(body: &str) -> PyResult<Call> {
    Call::parse(body.as_bytes(), &UNLIMITED).map_err(invalid)
}

fn seconds(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds.min(1e9)).map_err(invalid)
}

fn invalid(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}
