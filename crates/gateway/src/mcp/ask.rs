//! The gateway's own requests to the upstream, made on the client's connection.

use std::sync::Arc;

use assent_protocol::{Json, Object};
use futures_util::StreamExt;
use hyper::HeaderMap;

use super::catalogue::Tool;
use super::message::Message;
use super::mirror;
use super::reply::Reply;
use super::request::{CAPABILITIES, Request, VERSION};
use super::upstream::{Failure, Upstream};
use crate::PATIENCE;
use crate::guard::User;

/// Starts the ids of the gateway's own requests.
pub const OWN_ID: &str = "assent-own-";

/// One client's way to the upstream.
#[derive(Clone)]
pub struct Link {
    pub upstream: Upstream,
    /// Those of the client's request, if it came over HTTP.
    pub headers: Option<HeaderMap>,
    /// The MCP session, or the process. Sessionless HTTP has neither.
    pub session: Option<String>,
    pub user: Option<Arc<User>>,
}

impl Link {
    /// Equal for two links only if neither's requests need to be kept from the other.
    pub fn party(&self) -> String {
        format!("{:?}", (&self.session, self.user.as_deref().map(User::sub)))
    }

    pub async fn send(&self, request: Request, tool: Option<&Tool>) -> Result<Reply, Failure> {
        let mut headers = self.headers.clone().unwrap_or_default();
        mirror::write(&mut headers, &request, tool);
        self.upstream.send(request, headers).await
    }

    /// The response, be it a result or an error. `version` is the client's, if it is stateless.
    pub async fn ask(
        &self,
        method: &str,
        mut params: Object,
        version: Option<&str>,
        tool: Option<&Tool>,
    ) -> Result<Message, Failure> {
        let id = Json::String(format!("{OWN_ID}{}", crate::random_name()));
        let meta = version.map(|version| Json::object([(VERSION, version.into()), (CAPABILITIES, Json::object([]))]));
        params.extend(meta.map(|meta| ("_meta".into(), meta)));
        let request = Request { message: Message::new(Some(id), method, Json::Object(params.clone())), params };
        let answer = async {
            let mut events = self.upstream.converse(request, self.headers.as_ref(), tool).await?;
            while let Some(event) = events.next().await {
                if let Some(response) = event.message.filter(|message| message.method.is_none()) {
                    return if response.is_ours { Err(Failure::Ended) } else { Ok(response) };
                }
            }
            Err(Failure::Ended)
        };
        tokio::time::timeout(PATIENCE, answer).await.unwrap_or(Err(Failure::Silent))
    }
}
