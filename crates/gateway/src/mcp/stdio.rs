//! The front for a client that starts the gateway as it would the server.

use std::io::{BufRead, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ask::Link;
use super::message::{INVALID_REQUEST, Message};
use super::relay::Relay;
use super::reply::Reply;
use super::request::Request;
use super::upstream::{BACKLOG, Failure, Target};

/// How long calls may still finish after the input ends. With the server's own stopping, that is under 2 s.
const LAST_CALLS: Duration = Duration::from_millis(900);
const LAST_LINES: Duration = Duration::from_millis(300);

/// Relays until the input ends or `stopping` is cancelled. It is a failure if the server stops first.
pub async fn serve(relay: Arc<Relay>, target: Target, stopping: CancellationToken) -> Result<(), Failure> {
    let (upstream, mut unprompted) = target.connect()?;
    let link = Link { upstream, headers: None, session: Some(crate::random_name()), user: None };
    let (mut input, (output, written), tasks) = (read(relay.config.message_bytes), write(), TaskTracker::new());
    let unprompted = Reply::events(stream::poll_fn(move |context| unprompted.poll_recv(context)).boxed());
    let listening = tokio::spawn(deliver(relay.unprompted(link.clone(), unprompted).await, output.clone()));

    let relaying = async {
        while let Some(received) = input.recv().await {
            let (relay, link, output) = (relay.clone(), link.clone(), output.clone());
            match received {
                Err(error) => drop(output.send(error.text).await),
                // Over HTTP, what follows the handshake could otherwise overtake it.
                Ok(request) if request.message.is("initialize") || request.message.is("notifications/initialized") => {
                    let is_request = request.message.request_id().is_some();
                    let reply = relay.answer(link, request).await;
                    is_request.then(|| tasks.spawn(deliver(reply, output)));
                }
                Ok(request) => drop(tasks.spawn(async move {
                    let is_request = request.message.request_id().is_some();
                    let reply = relay.answer(link, request).await;
                    if is_request {
                        deliver(reply, output).await;
                    }
                })),
            }
        }
        tasks.close();
        timeout(LAST_CALLS, tasks.wait()).await.ok();
    };
    let result = tokio::select! {
        _ = stopping.run_until_cancelled(relaying) => Ok(()),
        () = link.upstream.ended() => Err(Failure::Ended),
    };
    if result.is_err() {
        tasks.close();
        timeout(LAST_LINES, tasks.wait()).await.ok();
    }
    relay.flights.cancel_session(&link);
    listening.abort();
    drop(output);
    let _ = tokio::join!(link.upstream.close(), timeout(LAST_LINES, written));
    relay.gate.finish().await;
    result
}

async fn deliver(reply: Reply, output: mpsc::Sender<String>) {
    let mut events = reply.body.into_events();
    while let Some(event) = events.next().await {
        if let Some(message) = event.message {
            output.send(message.text).await.ok();
        }
    }
}

/// On a thread of its own, as the standard streams may be files or terminals, which only block.
fn read(limit: usize) -> mpsc::Receiver<Result<Request, Message>> {
    let (sender, received) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let request = match (&mut stdin).take(limit as u64 + 1).read_until(b'\n', &mut line) {
                Ok(0) | Err(_) => return,
                Ok(size) if size > limit && !line.ends_with(b"\n") => {
                    stdin.skip_until(b'\n').ok();
                    Err(Message::error(
                        None,
                        INVALID_REQUEST,
                        &format!("The message has more than {} MiB.", limit >> 20),
                    ))
                }
                Ok(_) if line.trim_ascii().is_empty() => continue,
                Ok(_) => Request::read(line),
            };
            if sender.blocking_send(request).is_err() {
                return;
            }
        }
    });
    received
}

/// The second value ends when every line has been written.
fn write() -> (mpsc::Sender<String>, oneshot::Receiver<()>) {
    let ((sender, mut lines), (done, written)) = (mpsc::channel::<String>(BACKLOG), oneshot::channel());
    std::thread::spawn(move || {
        let (mut stdout, _done) = (std::io::stdout().lock(), done);
        while let Some(line) = lines.blocking_recv()
            && stdout.write_all((line + "\n").as_bytes()).is_ok()
        {}
    });
    (sender, written)
}
