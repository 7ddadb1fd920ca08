//! Connections. Every wait is bounded, and a connection is used again only after its work ended as planned.

use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, FromRow, PgConnection, PgPool, Postgres};

use crate::address::Address;
use crate::{Error, Result};

pub type Query<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

pub struct Database {
    pool: PgPool,
    pub timeout: Duration,
    is_pooled: bool,
}

/// One connection, at work. If it is dropped before [`Self::finish`], the connection is closed, which ends any
/// transaction. So a request that is cancelled halfway leaves nothing open for the next one.
pub struct Session {
    link: Option<Link>,
    timeout: Duration,
    is_pooled: bool,
    in_transaction: bool,
}

enum Link {
    Lent(PoolConnection<Postgres>),
    Own(Box<PgConnection>),
}

impl Database {
    pub async fn open(url: &str, size: u32, timeout: Duration) -> Result<Self> {
        // PgBouncer refuses start-up parameters that it does not know.
        let plain = Address::parse(url)?
            .options()?
            .application_name("assent")
            .extra_float_digits(None)
            .disable_statement_logging();
        // Behind a pooler, a transaction around each statement stands in for these.
        let direct = plain.clone().options([
            ("assent.direct", "on"),
            // A backend that waits for a lock does not see its connection close, and would outlast it.
            ("statement_timeout", &timeout.as_millis().to_string()),
            ("default_transaction_isolation", "read committed"),
            ("idle_session_timeout", "0"),
        ]);
        let is_pooled = within(timeout, is_pooled(&direct, &plain)).await?;
        // Under a statement's name, a shared backend may hold another client's statement.
        let options = if is_pooled { plain.statement_cache_capacity(0) } else { direct };
        Ok(Self { pool: pool(size, timeout).connect_lazy_with(options), timeout, is_pooled })
    }

    /// The same database, through connections of its own.
    pub fn apart(&self, size: u32) -> Self {
        let options = PgConnectOptions::clone(&self.pool.connect_options());
        Self { pool: pool(size, self.timeout).connect_lazy_with(options), ..*self }
    }

    pub async fn session(&self) -> Result<Session> {
        Ok(self.over(Link::Lent(self.pool.acquire().await?)))
    }

    /// A connection outside the pool, which saves the two round trips with which the pool tests its own.
    pub async fn connect(&self) -> Result<Session> {
        Ok(self.over(Link::Own(within(self.timeout, self.pool.connect_options().connect()).await?.into())))
    }

    pub async fn begin(&self) -> Result<Session> {
        let mut session = self.session().await?;
        session.begin().await.map(|()| session)
    }

    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query<'_>) -> Result<Vec<T>> {
        let mut session = self.session().await?;
        let rows = session.rows(query).await?;
        session.finish().await?;
        decode(&rows)
    }

    pub async fn first<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query<'_>) -> Result<Option<T>> {
        Ok(self.all(query).await?.into_iter().next())
    }

    /// Returns how many rows it changed.
    pub async fn run(&self, query: Query<'_>) -> Result<u64> {
        let mut session = self.session().await?;
        let changed = session.run(query).await?;
        session.finish().await?;
        Ok(changed)
    }

    fn over(&self, link: Link) -> Session {
        Session { link: Some(link), timeout: self.timeout, is_pooled: self.is_pooled, in_transaction: false }
    }
}

impl Session {
    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(&mut self, query: Query<'_>) -> Result<Vec<T>> {
        decode(&self.rows(query).await?)
    }

    pub async fn first<T: for<'r> FromRow<'r, PgRow>>(&mut self, query: Query<'_>) -> Result<Option<T>> {
        Ok(self.all(query).await?.into_iter().next())
    }

    /// Returns how many rows it changed.
    pub async fn run(&mut self, query: Query<'_>) -> Result<u64> {
        let is_wrapped = self.hold_backend().await?;
        let changed = within(self.timeout, query.execute(self.connection()?)).await?.rows_affected();
        self.commit_if(is_wrapped).await.map(|()| changed)
    }

    /// Commits the transaction, if there is one, and gives the connection back.
    pub async fn finish(mut self) -> Result<()> {
        self.commit_if(self.in_transaction).await?;
        self.link = None;
        Ok(())
    }

    pub fn connection(&mut self) -> Result<&mut PgConnection> {
        match &mut self.link {
            Some(Link::Lent(connection)) => Ok(connection),
            Some(Link::Own(connection)) => Ok(connection),
            None => Err(sqlx::Error::PoolClosed.into()),
        }
    }

    async fn rows(&mut self, query: Query<'_>) -> Result<Vec<PgRow>> {
        let is_wrapped = self.hold_backend().await?;
        let rows = within(self.timeout, query.fetch_all(self.connection()?)).await?;
        self.commit_if(is_wrapped).await.map(|()| rows)
    }

    /// A statement is prepared and run in two round trips, between which a pooler could change the backend.
    async fn hold_backend(&mut self) -> Result<bool> {
        if self.is_pooled && !self.in_transaction { self.begin().await.map(|()| true) } else { Ok(false) }
    }

    /// The server ends the transaction by itself if this replica stalls, so that it cannot hold a head for long.
    async fn begin(&mut self) -> Result<()> {
        let limit = self.timeout.as_millis();
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {limit}; \
             SET LOCAL idle_in_transaction_session_timeout = {limit}"
        );
        within(self.timeout, sqlx::raw_sql(AssertSqlSafe(begin)).execute(self.connection()?)).await?;
        self.in_transaction = true;
        Ok(())
    }

    async fn commit_if(&mut self, is_due: bool) -> Result<()> {
        if is_due {
            within(self.timeout, sqlx::raw_sql("COMMIT").execute(self.connection()?)).await?;
            self.in_transaction = false;
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(Link::Lent(connection)) = &mut self.link {
            connection.close_on_drop();
        }
    }
}

fn pool(size: u32, timeout: Duration) -> PgPoolOptions {
    PgPoolOptions::new().max_connections(size.max(1)).acquire_timeout(timeout).acquire_slow_threshold(timeout)
}

/// Whether a pooler is in between. Postgres takes any setting at the start of a connection. A pooler, whose backends
/// have started already, refuses one that it does not know, or drops it.
async fn is_pooled(direct: &PgConnectOptions, plain: &PgConnectOptions) -> sqlx::Result<bool> {
    let mut connection = match direct.connect().await {
        Ok(connection) => connection,
        // If a plain connection fails too, that says why.
        Err(_) => return plain.connect().await?.close().await.map(|()| true),
    };
    let arrived = sqlx::raw_sql("SELECT WHERE current_setting('assent.direct', true) = 'on'");
    let is_direct = arrived.fetch_optional(&mut connection).await?.is_some();
    connection.close().await.map(|()| !is_direct)
}

fn decode<T: for<'r> FromRow<'r, PgRow>>(rows: &[PgRow]) -> Result<Vec<T>> {
    Ok(rows.iter().map(T::from_row).collect::<Result<_, _>>()?)
}

async fn within<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(limit, work).await.map_err(|_| Error::timed_out())??)
}
