//! The HTTP service. A handler's signature says who may call it: see [`auth`].

mod admission;
mod auth;
mod body;
mod console;
mod exchange;
mod identity;
mod listen;
mod metrics;
mod notify;
mod openapi;
mod outbound;
mod problem;
mod routes;
mod sender;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use assent_protocol::Limits;
use assent_store::{KeyDigest, Store, Tenant, Turns};
pub use console::link_url;
use tokio::net::TcpListener;
pub use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub struct Config {
    /// Where clients reach the service, with no slash at the end. It goes into tokens and links.
    pub public_url: String,
    pub operator_key: KeyDigest,
    /// It reads `/metrics`, and nothing else.
    pub metrics_key: Option<KeyDigest>,
    pub limits: Limits,
    /// Requests that one replica works on at once.
    pub in_flight: usize,
    pub header_timeout: Duration,
    pub body_timeout: Duration,
    /// Whether tenants may point the service at loopback, private and link-local addresses.
    pub allow_private_urls: bool,
    /// Those that vouch for webhooks and identity providers, if they are not the ones that the process sees.
    pub authorities: Option<Vec<reqwest::Certificate>>,
}

struct App {
    config: Config,
    store: Store,
    admission: Arc<admission::Admission>,
    identities: identity::Identities,
    metrics: metrics::Metrics,
    outbound: outbound::Outbound,
    /// Turning requests away takes turns like one more tenant, so that a flood gains nothing by being refused.
    refusing: Turns,
    waiting: waiting::Waiting,
    stopping: CancellationToken,
}

/// Serves until `stopping` is cancelled, and then until the requests in flight are answered.
pub async fn serve(listener: TcpListener, store: Store, config: Config, stopping: CancellationToken) {
    let app = Arc::new(App {
        admission: admission::Admission::new(config.in_flight, config.limits.body_bytes).into(),
        identities: identity::Identities::default(),
        metrics: metrics::Metrics::new(),
        outbound: outbound::Outbound::new(config.allow_private_urls, config.authorities.clone()),
        refusing: Turns::default(),
        waiting: waiting::Waiting::default(),
        config,
        store,
        stopping,
    });
    let chores = [
        tokio::spawn(sweep(app.clone())),
        tokio::spawn(notify::deliver(app.clone())),
        tokio::spawn(waiting::watch(app.clone())),
    ];
    listen::accept(listener, app).await;
    chores.iter().for_each(|chore| chore.abort());
}

async fn sweep(app: Arc<App>) {
    loop {
        if let Err(error) = app.store.sweep().await {
            tracing::warn!(%error, "housekeeping failed");
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

impl App {
    fn tenant_url(&self, tenant: &Tenant) -> String {
        [&self.config.public_url, "/tenants/", &tenant.slug].concat()
    }

    fn approval_url(&self, slug: &str, id: Uuid) -> String {
        format!("{}/console/{slug}/approvals/{id}", self.config.public_url)
    }
}
