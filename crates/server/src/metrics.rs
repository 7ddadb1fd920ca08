//! Prometheus metrics. No label takes a value that a caller chooses.

use std::time::Duration;

use assent_protocol::{Decision, Word};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Label<T> = (&'static str, T);

pub struct Metrics {
    registry: Registry,
    responses: Family<[Label<u16>; 1], Counter>,
    decisions: Family<[Label<&'static str>; 2], Counter>,
    deliveries: Family<[Label<&'static str>; 1], Counter>,
    integrity_failures: Counter,
    resolve_seconds: Histogram,
    in_flight: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("assent"),
            responses: Family::default(),
            decisions: Family::default(),
            deliveries: Family::default(),
            integrity_failures: Counter::default(),
            resolve_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            in_flight: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("http_responses", "Responses by status", metrics.responses.clone());
        registry.register("decisions", "Recorded decisions by verdict and code", metrics.decisions.clone());
        registry.register(
            "webhook_attempts",
            "Attempts to deliver, by what became of the delivery",
            metrics.deliveries.clone(),
        );
        registry.register("integrity_failures", "Requests that met altered data", metrics.integrity_failures.clone());
        registry.register("resolve_seconds", "Time to answer /resolve", metrics.resolve_seconds.clone());
        registry.register(
            "decisions_in_flight",
            "The places that calls and large bodies hold",
            metrics.in_flight.clone(),
        );
        metrics
    }

    pub fn answered(&self, status: u16, resolve_took: Option<Duration>) {
        self.responses.get_or_create(&[("status", status)]).inc();
        resolve_took.into_iter().for_each(|took| self.resolve_seconds.observe(took.as_secs_f64()));
    }

    pub fn met_altered_data(&self) {
        self.integrity_failures.inc();
    }

    pub fn decided(&self, decision: &Decision) {
        self.decisions.get_or_create(&[("verdict", decision.verdict.as_str()), ("code", decision.code.as_str())]).inc();
    }

    pub fn attempted(&self, status: impl Word) {
        self.deliveries.get_or_create(&[("status", status.as_str())]).inc();
    }

    pub fn text(&self, in_flight: usize) -> Result<String, std::fmt::Error> {
        self.in_flight.set(in_flight as i64);
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}
