//! Connections. Every wait is bounded, and a connection is used again only after its work ended as planned.

use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, FromRow, PgConnection, PgPool, Postgres};

use crate::{Error, Result};

pub type Query<'q> = sqlx::query::Query<'q, Postgres, PgArguments>;

pub struct Database {
    pool: PgPool,
    pub timeout: Duration,
}

/// One connection, at work. If it is dropped before [`Self::finish`], the connection is closed, which ends any
/// transaction. So a request that is cancelled halfway leaves nothing open for the next one.
pub struct Session {
    link: Option<Link>,
    timeout: Duration,
    in_transaction: bool,
}

enum Link {
    Pooled(PoolConnection<Postgres>),
    Own(Box<PgConnection>),
}

impl Database {
    pub fn new(url: &str, size: u32, timeout: Duration) -> Result<Self> {
        let options: PgConnectOptions =
            url.parse().map_err(|error| Error::Unavailable(format!("bad database URL: {error}").into()))?;
        // PgBouncer refuses start-up parameters that it does not know.
        let options = options.application_name("assent").extra_float_digits(None).disable_statement_logging();
        let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(timeout).acquire_slow_threshold(timeout);
        Ok(Self { pool: pool.connect_lazy_with(options), timeout })
    }

    pub async fn session(&self) -> Result<Session> {
        Ok(Session {
            link: Some(Link::Pooled(self.pool.acquire().await?)),
            timeout: self.timeout,
            in_transaction: false,
        })
    }

    /// A connection outside the pool, which saves the two round trips with which the pool tests its own.
    pub async fn connect(&self) -> Result<Session> {
        let connection = within(self.timeout, self.pool.connect_options().connect()).await?;
        Ok(Session { link: Some(Link::Own(connection.into())), timeout: self.timeout, in_transaction: false })
    }

    /// A transaction that the server ends by itself if this replica stalls, so that it cannot hold a head for long.
    pub async fn begin(&self) -> Result<Session> {
        let (mut session, limit) = (self.session().await?, self.timeout.as_millis());
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {limit}; \
             SET LOCAL idle_in_transaction_session_timeout = {limit}"
        );
        within(self.timeout, sqlx::raw_sql(AssertSqlSafe(begin)).execute(session.connection()?)).await?;
        session.in_transaction = true;
        Ok(session)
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
        Ok(within(self.timeout, query.execute(self.connection()?)).await?.rows_affected())
    }

    /// Commits the transaction, if there is one, and gives the connection back.
    pub async fn finish(mut self) -> Result<()> {
        if self.in_transaction {
            within(self.timeout, sqlx::raw_sql("COMMIT").execute(self.connection()?)).await?;
        }
        self.link = None;
        Ok(())
    }

    pub fn connection(&mut self) -> Result<&mut PgConnection> {
        match &mut self.link {
            Some(Link::Pooled(connection)) => Ok(connection),
            Some(Link::Own(connection)) => Ok(connection),
            None => Err(sqlx::Error::PoolClosed.into()),
        }
    }

    async fn rows(&mut self, query: Query<'_>) -> Result<Vec<PgRow>> {
        within(self.timeout, query.fetch_all(self.connection()?)).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(Link::Pooled(connection)) = &mut self.link {
            connection.close_on_drop();
        }
    }
}

fn decode<T: for<'r> FromRow<'r, PgRow>>(rows: &[PgRow]) -> Result<Vec<T>> {
    Ok(rows.iter().map(T::from_row).collect::<Result<_, _>>()?)
}

async fn within<T>(limit: Duration, work: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(limit, work).await.map_err(|_| Error::timed_out())??)
}
