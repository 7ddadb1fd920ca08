//! Connections. `axum::serve` sets no time limit on headers, so hyper is driven directly.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::task::TaskTracker;

use crate::{App, exchange, routes};

const LONGEST_HEAD: usize = 64 * 1024;
const LINGER: Duration = Duration::from_secs(2);
const GRACE: Duration = Duration::from_secs(20);

pub async fn accept(listener: TcpListener, app: Arc<App>) {
    let (router, connections) = (routes::router(app.clone()), TaskTracker::new());
    while let Some(accepted) = app.stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(connections.spawn(converse(stream, router.clone(), app.clone()))),
            Err(error) => {
                // Most likely no file descriptor is left, and one will be soon.
                tracing::warn!(%error, "could not accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    if timeout(GRACE, connections.wait()).await.is_err() {
        tracing::warn!(connections = connections.len(), "stopping with connections still open");
    }
}

async fn converse(mut stream: TcpStream, router: Router, app: Arc<App>) {
    stream.set_nodelay(true).ok();
    // A token of its own, so that connections do not contend for one.
    let stopping = app.stopping.child_token();
    {
        let service =
            service_fn(|request| async { Ok::<_, Infallible>(exchange::answer(&app, router.clone(), request).await) });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(app.config.header_timeout).max_header_size(LONGEST_HEAD);
        // An answer that is never read would hold its memory for ever.
        let mut writing = TimeoutWriter::new(&mut stream);
        writing.set_timeout(Some(app.config.body_timeout));
        let writing = pin!(writing);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(writing), service));
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
            return;
        }
    }
    // Closing with a refused body unread would reset the connection, and the client would never see why.
    timeout(LINGER, drain(&stream, &app)).await.ok();
}

async fn drain(stream: &TcpStream, app: &App) -> io::Result<()> {
    loop {
        stream.readable().await?;
        match app.refusing.take(|| stream.try_read(&mut [0; 64 << 10])).await {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
    }
}
