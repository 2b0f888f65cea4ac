//! The schema's migrations, and whether it suits this build.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use sqlx::AssertSqlSafe;
use sqlx::migrate::{Migrate, MigrateError, Migration, Migrator};

use super::{Pool, Purpose};
use crate::{Error, Result, explain};

static MIGRATOR: Migrator = sqlx::migrate!("../migrations");

const TABLE: &str = "_sqlx_migrations";
const UNDEFINED_TABLE: &str = "42P01";
const LOCK_NOT_AVAILABLE: &str = "55P03";
const DEADLOCK: &str = "40P01";
/// How long a migration keeps trying for its locks, and how long the farm runs freely between tries.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);
const LOCK_PAUSE: Duration = Duration::from_secs(5);

fn has_code(error: &sqlx::Error, wanted: &str) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| code == wanted)
}

/// Returns how many migrations were missing.
pub(super) async fn migrate(pool: &Pool) -> Result<usize> {
    let applied = applied(pool).await?;
    let pending = pending(&applied)?;
    if applied
        .keys()
        .any(|&version| !MIGRATOR.version_exists(version))
    {
        let problem = "cannot be migrated by this version of Kiln, since a later one has done so";
        return Err(Error::Schema(problem.into()));
    }
    for migration in &pending {
        let since = Instant::now();
        while let Err(error) = apply(migration, pool).await {
            let cause = match &error {
                MigrateError::Execute(cause) | MigrateError::ExecuteMigration(cause, _) => cause,
                _ => return Err(Error::Schema(format!("cannot be migrated: {error}"))),
            };
            if !has_code(cause, LOCK_NOT_AVAILABLE) && !has_code(cause, DEADLOCK) {
                return Err(Error::Schema(format!(
                    "cannot be migrated: {}",
                    explain(cause)
                )));
            }
            if since.elapsed() > LOCK_PATIENCE {
                let problem = "cannot be migrated while another transaction, such as a dump, holds its tables; try again once that has ended";
                return Err(Error::Schema(problem.into()));
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
    }
    Ok(pending.len())
}

/// The lock is a transaction's, since that of sqlx's migrator belongs to a session, and a pooler may
/// have none to give. A migration that starts with `-- no-transaction` runs beside that transaction,
/// one statement at a time, and must be safe to repeat.
async fn apply(migration: &Migration, pool: &Pool) -> Result<(), MigrateError> {
    let mut transaction = pool.begin(Purpose::Plain).await?;
    let prepare = sqlx::raw_sql(sql!("migration_begin"));
    prepare.execute(&mut *transaction).await?;
    transaction.ensure_migrations_table(TABLE).await?;
    let applied = transaction.list_applied_migrations(TABLE).await?;
    match applied.iter().any(|it| it.version == migration.version) {
        true => {}
        false if migration.no_tx => {
            for statement in migration.sql.as_str().split_terminator(";\n") {
                let statement = sqlx::raw_sql(AssertSqlSafe(statement));
                statement.execute(&pool.connections).await?;
            }
            transaction.skip(TABLE, migration).await?;
        }
        false => drop(transaction.apply(TABLE, migration).await?),
    }
    Ok(transaction.commit().await?)
}

/// Migrations of a later build are accepted, unless one says that it breaks earlier builds.
pub(super) async fn check(pool: &Pool) -> Result<()> {
    if !pending(&applied(pool).await?)?.is_empty() {
        return Err(Error::Schema(
            "is missing or out of date; run `kiln migrate`".into(),
        ));
    }
    let query = sqlx::query_scalar(sql!("farm_needs_migration"));
    if !MIGRATOR.version_exists(query.fetch_one(pool).await?) {
        return Err(Error::Schema(
            "is too new for this version of Kiln; upgrade the coordinator".into(),
        ));
    }
    Ok(())
}

/// The checksum of each.
async fn applied(pool: &Pool) -> Result<HashMap<i64, Vec<u8>>> {
    match sqlx::query_as(sql!("migrations_applied"))
        .fetch_all(pool)
        .await
    {
        Err(error) if has_code(&error, UNDEFINED_TABLE) => Ok(HashMap::new()),
        other => Ok(other?.into_iter().collect()),
    }
}

fn pending(applied: &HashMap<i64, Vec<u8>>) -> Result<Vec<&'static Migration>> {
    let mut pending = Vec::new();
    for migration in MIGRATOR.iter() {
        match applied.get(&migration.version) {
            None => pending.push(migration),
            Some(checksum) if *checksum == *migration.checksum => {}
            Some(_) => {
                return Err(Error::Schema(format!(
                    "was made by a build of Kiln with another migration {}; use that build, or a new database",
                    migration.version
                )));
            }
        }
    }
    Ok(pending)
}

/// Adds to a failure the statements that give the user what it lacks. A user who may not use the
/// schema is only told by Postgres that there are no tables.
pub(super) async fn with_advice<T>(outcome: Result<T>, migrating: bool, pool: &Pool) -> Result<T> {
    let error = match outcome {
        Err(error @ Error::Schema(_)) => error,
        Err(Error::Database(cause)) if cause.as_database_error().is_some() => cause.into(),
        other => return other,
    };
    let query = sqlx::query_scalar(sql!("missing_grants")).bind(migrating);
    let grants: Vec<String> = query.fetch_all(pool).await.unwrap_or_default();
    Err(match grants.is_empty() {
        true => error,
        false => Error::Schema(format!(
            "is closed to this user; have an administrator run this in that database: {}",
            grants.join(" ")
        )),
    })
}
