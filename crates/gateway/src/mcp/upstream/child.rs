//! A server on standard input and output, whose one stream is sorted into a reply for each request.

use std::collections::HashMap;
use std::sync::Arc;

use assent_protocol::{Json, cut};
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{BACKLOG, Failure, Program};
use crate::mcp::ask::OWN_ID;
use crate::mcp::message::{CANCELLED, Message};
use crate::mcp::reply::{Event, Reply};
use crate::mcp::request::Request;
use crate::mcp::{raw, sse};

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

pub struct Child {
    input: mpsc::Sender<String>,
    routes: Mutex<Routes>,
    /// Whether it serves many clients, whose ids and progress tokens have to be kept apart.
    is_shared: bool,
    stopping: CancellationToken,
    pub ended: CancellationToken,
}

#[derive(Default)]
struct Routes {
    /// By the id that the server knows. A cancelled request stays, so that its late response reaches no other.
    waiting: HashMap<String, Waiting>,
    listener: Option<mpsc::Sender<Event>>,
    count: u64,
    is_closed: bool,
}

struct Waiting {
    order: u64,
    /// The client's.
    id: Json,
    known_as: Json,
    progress_token: Option<Json>,
    /// Whether its reply can carry messages that name no request.
    is_host: bool,
    events: mpsc::Sender<Event>,
}

/// Cancels a shared server's request when its client hangs up.
struct HangUp(Arc<Child>, Json);

impl Child {
    pub fn start(program: &Program, is_shared: bool) -> Result<Arc<Self>, Failure> {
        let ((mut process, stdin, stdout), (input, lines)) = (program.start()?, mpsc::channel(BACKLOG));
        let (routes, stopping, ended) = Default::default();
        let child = Arc::new(Self { input, routes, is_shared, stopping, ended });
        let (running, limit) = (child.clone(), program.message_bytes);
        tokio::spawn(async move {
            let mut reading = std::pin::pin!(running.read(stdout, limit));
            let failure = tokio::select! {
                failure = &mut reading => Some(failure),
                () = running.stopping.run_until_cancelled(write(stdin, lines)).map(drop) => None,
                () = process.exited() => None,
            };
            running.abandon(failure.as_ref().unwrap_or(&Failure::Ended));
            // A server that cannot write its last words does not stop cleanly.
            let draining = async {
                if failure.is_none() {
                    reading.await;
                }
                std::future::pending().await
            };
            tokio::select! { () = process.stop() => {}, () = draining => {} }
            running.ended.cancel();
        });
        Ok(child)
    }

    /// Takes the messages that belong to no request from now on.
    pub fn listen(&self, listener: mpsc::Sender<Event>) {
        self.routes.lock().listener = Some(listener);
    }

    /// Whether no client waits for anything from it.
    pub fn is_idle(&self) -> bool {
        let routes = self.routes.lock();
        routes.waiting.values().map(|waiting| &waiting.events).chain(&routes.listener).all(mpsc::Sender::is_closed)
    }

    pub fn is_closed(&self) -> bool {
        self.routes.lock().is_closed
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.ended.cancelled().await;
    }

    pub async fn send(self: &Arc<Self>, request: Request) -> Result<Reply, Failure> {
        let place = self.input.reserve().await.map_err(|_| Failure::Ended)?;
        let progress_token = request.meta().and_then(|meta| meta.get("progressToken")).cloned();
        let (Request { mut message, params }, mut routes) = (request, self.routes.lock());
        if routes.is_closed {
            return Err(Failure::Ended);
        }
        let Some(id) = message.request_id().cloned() else {
            // It could name another client's request.
            if self.is_shared && message.is(CANCELLED) {
                return Ok(Reply::accepted());
            }
            if let Some(id) = params.get("requestId").filter(|_| message.is(CANCELLED)) {
                let newest =
                    routes.waiting.values().filter(|waiting| waiting.id == *id).max_by_key(|waiting| waiting.order);
                if let Some(waiting) = newest.filter(|waiting| waiting.known_as != *id) {
                    message.set(&["params", "requestId"], &waiting.known_as.to_string());
                }
            }
            place.send(message.text);
            return Ok(Reply::accepted());
        };
        routes.count += 1;
        let is_taken = self.is_shared || routes.waiting.contains_key(&id.canonical());
        let known_as = if is_taken { Json::String(format!("assent-{}", routes.count)) } else { id.clone() };
        message.set_id(&known_as);
        if self.is_shared && progress_token.is_some() {
            message.set(&["params", "_meta", "progressToken"], &known_as.to_string());
        }
        let is_host = !message.is("subscriptions/listen") && !id.as_str().is_some_and(|id| id.starts_with(OWN_ID));
        let (events, mut received) = mpsc::channel(BACKLOG);
        let waiting = Waiting { order: routes.count, id, known_as: known_as.clone(), progress_token, is_host, events };
        routes.waiting.insert(known_as.canonical(), waiting);
        place.send(message.text);
        let hang_up = self.is_shared.then(|| HangUp(self.clone(), known_as));
        let events = stream::poll_fn(move |context| {
            let _held = &hang_up;
            received.poll_recv(context)
        });
        Ok(Reply::events(events.boxed()))
    }

    async fn read(&self, stdout: ChildStdout, limit: usize) -> Failure {
        let mut stdout = BufReader::with_capacity(1 << 16, stdout);
        loop {
            let mut line = Vec::new();
            match (&mut stdout).take(limit as u64 + 1).read_until(b'\n', &mut line).await {
                Ok(0) | Err(_) => return Failure::Ended,
                Ok(size) if size > limit => return Failure::TooLarge(limit),
                Ok(_) => {}
            }
            let messages = match Message::read(sse::text(line)) {
                Ok(message) => vec![message],
                Err(text) => unpack(&text),
            };
            for mut message in messages {
                if let Some(events) = self.route(&mut message) {
                    events.send(message.into()).await.ok();
                }
            }
        }
    }

    /// Finds whose message this is, and puts that client's own names back into it.
    fn route(&self, message: &mut Message) -> Option<mpsc::Sender<Event>> {
        let mut routes = self.routes.lock();
        if message.method.is_none() {
            let waiting = routes.waiting.remove(&message.id.as_ref()?.canonical())?;
            message.set_id(&waiting.id);
            if waiting.id != waiting.known_as && message.get(&["result", "_meta", SUBSCRIPTION]).is_some() {
                message.set(&["result", "_meta", SUBSCRIPTION], &waiting.id.to_string());
            }
            return Some(waiting.events);
        }
        if let Some(waiting) =
            message.get(&["params", "_meta", SUBSCRIPTION]).and_then(|id| routes.waiting.get(&id.canonical()))
        {
            message.set(&["params", "_meta", SUBSCRIPTION], &waiting.id.to_string());
            return Some(waiting.events.clone());
        }
        let open = || routes.waiting.values().filter(|waiting| !waiting.events.is_closed());
        if let Some(token) = message.get(&["params", "progressToken"]).filter(|_| message.is("notifications/progress"))
        {
            if self.is_shared {
                let waiting = routes.waiting.get(&token.canonical())?;
                message.set(&["params", "progressToken"], &waiting.progress_token.as_ref()?.to_string());
                return Some(waiting.events.clone());
            }
            if let Some(waiting) = open().find(|waiting| waiting.progress_token.as_ref() == Some(&token)) {
                return Some(waiting.events.clone());
            }
        }
        let hosts = || open().filter(|waiting| waiting.is_host);
        // Among several clients' requests, there is no telling whose message it is.
        let host = hosts().max_by_key(|waiting| waiting.order).filter(|_| !self.is_shared || hosts().count() == 1);
        routes.listener.iter().find(|listener| !listener.is_closed()).or(host.map(|waiting| &waiting.events)).cloned()
    }

    fn abandon(&self, failure: &Failure) {
        let mut routes = self.routes.lock();
        (routes.is_closed, routes.listener) = (true, None);
        for (_, Waiting { id, events, .. }) in routes.waiting.drain() {
            let error = failure.error(Some(&id));
            tokio::spawn(async move { events.send(error.into()).await.ok() });
        }
    }
}

impl Drop for HangUp {
    fn drop(&mut self) {
        let Self(child, id) = self;
        if child.routes.lock().waiting.remove(&id.canonical()).is_some() {
            child.input.try_send(Message::new(None, CANCELLED, Json::object([("requestId", id.clone())])).text).ok();
        }
    }
}

async fn write(mut stdin: ChildStdin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await
        && stdin.write_all((line + "\n").as_bytes()).await.is_ok()
    {}
}

/// The messages of a batch. Any other line is what a server printed by mistake, and would break a client.
fn unpack(line: &str) -> Vec<Message> {
    let messages: Vec<_> =
        raw::items(line).into_iter().flatten().filter_map(|item| Message::read(item.into()).ok()).collect();
    if messages.is_empty() && !line.trim().is_empty() {
        crate::note(format_args!("the server printed: {}", cut(line.trim_end(), 1000)));
    }
    messages
}
