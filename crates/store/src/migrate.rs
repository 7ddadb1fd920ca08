use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqlSafeStr, query, query_scalar};

use crate::database::Session;
use crate::vault::Vault;
use crate::{Error, Result};

const MIGRATIONS: &[(&str, &str)] = &[
    ("initial", include_str!("../migrations/0001_initial.sql")),
    ("console", include_str!("../migrations/0002_console.sql")),
    ("closed approvals", include_str!("../migrations/0003_closed_approvals.sql")),
];

/// "assent" in ASCII.
const LOCK: i64 = 0x6173_7365_6e74;

/// Brings the schema up to date and checks the master key. Replicas that start together take turns, under a lock of
/// the transaction, which holds behind a pooler too.
pub async fn run(session: &mut Session, vault: &Vault) -> Result<()> {
    check_settings(session).await?;
    let migration = |(version, (name, sql)): (i64, &(&'static str, &'static str))| {
        Migration::new(version, (*name).into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    let mut migrator = Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect());
    migrator.set_locking(false);

    let begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0";
    let mut transaction = session.connection()?.begin_with(begin).await?;
    query("SELECT pg_advisory_xact_lock($1)").bind(LOCK).execute(&mut *transaction).await?;
    let migrated = migrator.run_direct(None, &mut *transaction, false).await;
    migrated.map_err(|error| match error {
        MigrateError::VersionMissing(_) => Error::Unavailable("a newer release of Assent has migrated it".into()),
        error => Error::Unavailable(format!("could not migrate the database: {error}").into()),
    })?;
    revoke_default_grants(&mut transaction).await?;
    let seal = query("INSERT INTO master_key_check (sealed) VALUES ($1) ON CONFLICT DO NOTHING");
    seal.bind(vault.seal(Vault::NO_TENANT, b"")?).execute(&mut *transaction).await?;
    transaction.commit().await?;

    let found = session.first(query("SELECT sealed FROM master_key_check")).await?;
    let (sealed,): (Vec<u8>,) = found.ok_or_else(|| Error::corrupt("the master key's check"))?;
    let wrong_key =
        |_| Error::Corrupt("ASSENT_MASTER_KEY is not the master key that this database was set up with".into());
    vault.open(Vault::NO_TENANT, &sealed).map(drop).map_err(wrong_key)
}

/// Some hosts, such as Supabase, grant every new table to the roles that their public API acts as. A restore makes the
/// tables anew, so this runs at each start. A role that is only given the right to read, as for backups, keeps it.
async fn revoke_default_grants(connection: &mut PgConnection) -> Result<()> {
    let statements = query_scalar::<_, String>(
"SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', c.oid::regclass,
                                CASE granted.grantee WHEN 0 THEN 'PUBLIC' ELSE granted.grantee::regrole::text END)
         FROM unnest($1::text[]) name JOIN pg_class c ON c.oid = to_regclass(name), aclexplode(c.relacl) granted
         WHERE pg_has_role(c.relowner, 'USAGE') AND granted.grantee NOT IN (c.relowner, to_regrole(quote_ident(current_user)))
           AND (granted.grantee IN (0, to_regrole('anon'), to_regrole('authenticated')) OR granted.grantee IN (
               SELECT given.grantee FROM pg_default_acl d, aclexplode(d.defaclacl) given
               WHERE d.defaclrole = c.relowner AND d.defaclobjtype = 'r' AND given.privilege_type <> 'SELECT'))",
);
    let lines = MIGRATIONS.iter().flat_map(|(_, sql)| sql.lines());
    let tables = lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next());
    let ours: Vec<_> = tables.chain(["_sqlx_migrations", "tenants_id_seq"]).collect();
    for statement in statements.bind(ours).persistent(false).fetch_all(&mut *connection).await? {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *connection).await?;
    }
    Ok(())
}

async fn check_settings(session: &mut Session) -> Result<()> {
    let settings = query("SELECT current_setting('server_encoding'), current_setting('fsync')::boolean");
    let (encoding, fsync): (String, bool) = session.first(settings).await?.unwrap_or_default();
    if !fsync {
        tracing::warn!("Postgres runs with fsync off: a power cut can lose decisions whose verdicts were issued");
    }
    match &*encoding {
        "UTF8" | "SQL_ASCII" => Ok(()),
        _ => Err(Error::Unavailable(format!("its encoding is {encoding}, and names need UTF8").into())),
    }
}
