//! The server that a gateway stands in front of.

mod bridge;
mod child;
mod process;
mod remote;

use std::sync::Arc;

use assent_client::ToolError;
use assent_protocol::{Json, Outcome};
use futures_util::stream::BoxStream;
use hyper::{HeaderMap, StatusCode};
use tokio::sync::mpsc;

use super::catalogue::Tool;
use super::message::{INTERNAL_ERROR, Message};
use super::mirror;
use super::reply::{Body, Event, Reply};
use super::request::Request;
use bridge::Bridge;
pub use child::Child;
pub use process::Program;
pub use remote::Remote;

/// How many messages may wait for a reader before their writer has to.
pub const BACKLOG: usize = 64;

pub enum Target {
    Program(Program),
    Remote(Arc<Remote>),
}

#[derive(Clone)]
pub enum Upstream {
    Child(Arc<Child>),
    /// For a client that speaks HTTP, and so keeps its own session.
    Remote(Arc<Remote>),
    /// For a client that does not.
    Bridge(Arc<Bridge>),
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the server could not be reached: {0}")]
    Unreachable(String),
    #[error("the exchange with the server failed: {0}")]
    Broken(String),
    #[error("the server answered with HTTP status {0}")]
    Status(StatusCode),
    #[error("the server answered with the error {0}")]
    Declined(String),
    #[error("the server stopped before it answered")]
    Ended,
    #[error("the server did not answer in time")]
    Silent,
    #[error("the server sent a message of more than {} MiB, which is the gateway's `message_mib`", .0 >> 20)]
    TooLarge(usize),
}

impl Target {
    /// For one client, with what the server will send outside its requests.
    pub(super) fn connect(&self) -> Result<(Upstream, mpsc::Receiver<Event>), Failure> {
        let (sender, unprompted) = mpsc::channel(BACKLOG);
        let upstream = match self {
            Self::Program(program) => {
                let child = Child::start(program, false)?;
                child.listen(sender);
                Upstream::Child(child)
            }
            Self::Remote(remote) => Upstream::Bridge(Bridge::new(remote.clone(), sender)),
        };
        Ok((upstream, unprompted))
    }
}

impl Upstream {
    pub async fn send(&self, request: Request, headers: HeaderMap) -> Result<Reply, Failure> {
        match self {
            Self::Child(child) => child.send(request).await,
            Self::Remote(remote) => remote.post(request.message.text.into(), &headers).await,
            Self::Bridge(bridge) => bridge.send(request, headers).await,
        }
    }

    /// Sends a request of the gateway's own, in the session that a client's `headers` name.
    pub async fn converse(
        &self,
        request: Request,
        headers: Option<&HeaderMap>,
        tool: Option<&Tool>,
    ) -> Result<BoxStream<'static, Event>, Failure> {
        let of_session = [mirror::SESSION_ID, mirror::PROTOCOL_VERSION].into_iter();
        let mut headers: HeaderMap =
            of_session.filter_map(|name| Some((name.clone(), headers?.get(name)?.clone()))).collect();
        mirror::write(&mut headers, &request, tool);
        let (id, is_stateless) =
            (request.message.id.clone().unwrap_or_default(), request.stateless_version().is_some());
        match (self, self.send(request, headers.clone()).await?) {
            (_, Reply { status: StatusCode::NOT_FOUND, .. }) if !is_stateless => {
                Err(Failure::Status(StatusCode::NOT_FOUND))
            }
            (Self::Remote(remote), Reply { body: Body::Events(events), .. }) => {
                Ok(remote.clone().resuming(events, id, headers))
            }
            (_, reply) => Ok(reply.body.into_events()),
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Child(child) => child.stop().await,
            Self::Remote(_) => {}
            Self::Bridge(bridge) => bridge.close().await,
        }
    }

    /// Waits until nothing more can be sent.
    pub async fn ended(&self) {
        match self {
            Self::Child(child) => child.ended.cancelled().await,
            _ => std::future::pending().await,
        }
    }
}

impl Failure {
    /// What became of the call that was being sent.
    pub(super) fn outcome(&self) -> Outcome {
        match self {
            Self::Unreachable(_) => Outcome::NOT_RUN,
            // A server may redirect after it has acted.
            Self::Status(status) if !status.is_redirection() => ToolError::of_status(status.as_u16()).outcome(),
            _ => Outcome::MAY_HAVE_RUN,
        }
    }

    pub(super) fn error(&self, id: Option<&Json>) -> Message {
        Message::error(id, INTERNAL_ERROR, &format!("The gateway got no answer: {self}."))
    }

    pub(super) fn reply(&self, id: Option<&Json>) -> Reply {
        crate::note(self);
        let status = match self {
            // To a client, 401 and 403 would be about its own sign-in.
            Self::Status(status) if status.is_client_error() && !matches!(status.as_u16(), 401 | 403) => *status,
            _ => StatusCode::BAD_GATEWAY,
        };
        Reply::one(status, self.error(id))
    }
}
