//! What the upstream says of its tools.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use assent_protocol::{Annotations, Json, Object};
use hyper::header::HeaderName;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::ask::Link;
use super::message::Message;
use super::request::Request;
use super::upstream::{Failure, Target};
use super::{mirror, raw};
use crate::config::Config;

const MOST_PAGES: usize = 1000;
const NEWEST_HANDSHAKE: &str = "2025-11-25";
const NEWEST_STATELESS: &str = "2026-07-28";

pub struct Tool {
    pub name: String,
    /// Null if it is not JSON that every reader takes alike.
    pub definition: Json,
    pub annotations: Annotations,
    pub digest: String,
    pub(crate) mirrored: Vec<(HeaderName, Vec<String>)>,
}

#[derive(Default)]
pub struct Catalogue {
    tools: Mutex<HashMap<String, Arc<Tool>>>,
    /// Pinned tools that were seen with another definition. A model may have read it, so changing back is no cure.
    changed: Mutex<HashSet<String>>,
    is_whole: AtomicBool,
    reading: tokio::sync::Mutex<()>,
}

impl Tool {
    pub(crate) fn read(text: &str) -> Option<Self> {
        let name = raw::value(text, &["name"])?.as_str()?.to_owned();
        let hint = |name| serde_json::from_str(raw::get(text, &["annotations", name])?).ok();
        let definition = raw::value(text, &[]).unwrap_or_default();
        let canonical = if definition == Json::Null { text.into() } else { definition.canonical() };
        Some(Self {
            name,
            annotations: Annotations {
                read_only: hint("readOnlyHint"),
                destructive: hint("destructiveHint"),
                open_world: hint("openWorldHint"),
            },
            digest: format!("sha256:{}", hex::encode(Sha256::digest(canonical))),
            mirrored: raw::value(text, &["inputSchema"]).as_ref().map(mirror::marked).unwrap_or_default(),
            definition,
        })
    }
}

impl Catalogue {
    /// A verdict must not depend on whether the client listed the tools first, so they are read if need be.
    pub async fn find(
        &self,
        name: &str,
        link: &Link,
        version: Option<&str>,
        config: &Config,
    ) -> Result<Option<Arc<Tool>>, Failure> {
        let known = || self.tools.lock().get(name).cloned();
        if let Some(tool) = known() {
            return Ok(Some(tool));
        }
        let _reading = self.reading.lock().await;
        if !self.is_whole.load(Ordering::Relaxed) {
            match list(link, version).await {
                Ok(tools) => tools.into_iter().for_each(|tool| drop(self.learn(tool, config))),
                // A server that will not list its tools says nothing of them, and may tell the next client.
                Err(Failure::Declined(_)) => return Ok(None),
                Err(failure) => return Err(failure),
            }
            self.is_whole.store(true, Ordering::Relaxed);
        }
        Ok(known())
    }

    pub fn learn(&self, tool: Tool, config: &Config) -> Arc<Tool> {
        if config.pins.get(&tool.name).is_some_and(|pin| *pin != tool.digest)
            && self.changed.lock().insert(tool.name.clone())
        {
            crate::note(format_args!("`{}` is refused, as its definition is not the one that was pinned", tool.name));
        }
        let tool = Arc::new(tool);
        self.tools.lock().insert(tool.name.clone(), tool.clone());
        tool
    }

    pub fn has_changed(&self, name: &str) -> bool {
        self.changed.lock().contains(name)
    }

    pub fn forget(&self) {
        self.tools.lock().clear();
        self.is_whole.store(false, Ordering::Relaxed);
    }
}

/// Connects to a server as a client of its own, and calls none of its tools.
pub async fn read_tools(target: &Target) -> Result<Vec<Tool>, Failure> {
    let (upstream, _) = target.connect()?;
    let link = Link { upstream, headers: None, session: None, user: None };
    let client = Json::object([("name", "assent".into()), ("version", env!("CARGO_PKG_VERSION").into())]);
    let params =
        [("protocolVersion", NEWEST_HANDSHAKE.into()), ("capabilities", Json::object([])), ("clientInfo", client)];
    let read = async {
        let greeting =
            link.ask("initialize", params.map(|(key, value)| (key.to_owned(), value)).into(), None, None).await?;
        if raw::get(&greeting.text, &["result"]).is_none() {
            return list(&link, Some(NEWEST_STATELESS)).await;
        }
        let message = Message::new(None, "notifications/initialized", Json::object([]));
        link.send(Request { message, params: Object::new() }, None).await?;
        match raw::get(&greeting.text, &["result", "capabilities", "tools"]) {
            Some(_) => list(&link, None).await,
            None => Ok(Vec::new()),
        }
    };
    let tools = read.await;
    link.upstream.close().await;
    tools
}

async fn list(link: &Link, version: Option<&str>) -> Result<Vec<Tool>, Failure> {
    let (mut tools, mut params) = (Vec::new(), Object::new());
    for _ in 0..MOST_PAGES {
        let page = link.ask("tools/list", params, version, None).await?;
        let declined = || Failure::Declined(page.get(&["error", "message"]).unwrap_or_default().to_string());
        let listed = raw::get(&page.text, &["result", "tools"]).and_then(raw::items).ok_or_else(declined)?;
        tools.extend(listed.into_iter().filter_map(Tool::read));
        match page.get(&["result", "nextCursor"]) {
            Some(cursor @ Json::String(_)) => params = Object::from([("cursor".into(), cursor)]),
            _ => return Ok(tools),
        }
    }
    Err(Failure::Broken(format!("its list of tools has more than {MOST_PAGES} pages")))
}
