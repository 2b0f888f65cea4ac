//! What the database says happened. All of the chaos test's SQL is here.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use sqlx::{FromRow, PgPool};

/// Times are microseconds on the database's clock.
#[derive(Clone, Debug, FromRow)]
pub(crate) struct JobRow {
    pub id: String,
    pub parent: Option<String>,
    pub final_state: Option<String>,
    pub ended_at: Option<i64>,
    pub result: Option<Vec<u8>>,
    pub cached: bool,
    /// How many times an end was written, as [`record_ends`] saw it.
    pub ends: i64,
    #[sqlx(skip)]
    pub attempts: Vec<AttemptRow>,
    #[sqlx(skip)]
    pub log: Vec<(i32, i32, String)>,
}

#[derive(Clone, Debug, FromRow)]
pub(crate) struct AttemptRow {
    job: String,
    pub number: i32,
    pub worker_name: String,
    pub started_at: i64,
    pub ended_at: Option<i64>,
    pub outcome: String,
    pub failure: Option<Vec<u8>>,
}

const JOBS: &str = "
    SELECT id::text, parent_id::text AS parent, result, cached,
        CASE WHEN ended THEN state END AS final_state,
        (extract(epoch FROM ended_at) * 1e6)::bigint AS ended_at, coalesce(ends, 0) AS ends
    FROM jobs LEFT JOIN (SELECT job, count(*) AS ends FROM witnessed_ends GROUP BY job) AS seen
        ON job = id
    ORDER BY jobs.id";
const ATTEMPTS: &str = "
    SELECT job_id::text AS job, number, worker_name, outcome, failure,
        (extract(epoch FROM started_at) * 1e6)::bigint AS started_at,
        (extract(epoch FROM ended_at) * 1e6)::bigint AS ended_at
    FROM attempts ORDER BY number, attempts.started_at";
const LOGS: &str = "SELECT job_id::text, attempt, line, text FROM log_lines ORDER BY attempt, line";

/// Every job, by ascending id.
pub(crate) async fn read(sql: &PgPool) -> Vec<JobRow> {
    let mut jobs: Vec<JobRow> = sqlx::query_as(JOBS).fetch_all(sql).await.unwrap();
    let attempts: Vec<AttemptRow> = sqlx::query_as(ATTEMPTS).fetch_all(sql).await.unwrap();
    let lines: Vec<(String, _, _, _)> = sqlx::query_as(LOGS).fetch_all(sql).await.unwrap();
    let mut by_id: HashMap<_, _> = jobs.iter_mut().map(|job| (job.id.clone(), job)).collect();
    for attempt in attempts {
        let job = by_id.get_mut(&attempt.job).expect("an attempt has no job");
        job.attempts.push(attempt);
    }
    for (job, attempt, line, text) in lines {
        let job = by_id.get_mut(&job).expect("a log line has no job");
        job.log.push((attempt, line, text));
    }
    jobs
}

/// The file in the store's `folder` that holds each blob, by its digest in hexadecimal.
pub(crate) async fn blob_files(sql: &PgPool, folder: &Path) -> HashMap<String, PathBuf> {
    let query = sqlx::query_as("SELECT encode(digest, 'hex'), object FROM blobs");
    let rows: Vec<(String, String)> = query.fetch_all(sql).await.unwrap();
    rows.into_iter()
        .map(|(digest, object)| (digest, folder.join(object)))
        .collect()
}

/// Has Postgres note every write of a job's end. The history alone could not show one that was
/// later overwritten.
pub(crate) async fn record_ends(sql: &PgPool) {
    let statements = "
        CREATE TABLE witnessed_ends (job uuid NOT NULL);
        CREATE FUNCTION witness_end() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO witnessed_ends VALUES (NEW.id);
            RETURN NULL;
        END $$;
        CREATE TRIGGER witness AFTER INSERT OR UPDATE ON ended_jobs
        FOR EACH ROW EXECUTE FUNCTION witness_end()";
    sqlx::raw_sql(statements).execute(sql).await.unwrap();
}

/// Keeps the fencing token from advancing, so that an attempt that has lost a job passes for the
/// one that holds it.
pub(crate) async fn break_fence(sql: &PgPool) {
    let statements = "
        CREATE FUNCTION keep_token() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            NEW.attempt := OLD.attempt;
            RETURN NEW;
        END $$;
        ALTER TABLE earlier_attempts DROP CONSTRAINT earlier_attempts_pkey;
        CREATE TRIGGER broken_fence BEFORE UPDATE ON live_jobs
        FOR EACH ROW WHEN (OLD.attempt > 0 AND OLD.queue = 'straggler')
        EXECUTE FUNCTION keep_token()";
    sqlx::raw_sql(statements).execute(sql).await.unwrap();
}

pub(crate) async fn unfinished(sql: &PgPool) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar("SELECT count(*) FROM live_jobs");
    query.fetch_one(sql).await
}

pub(crate) async fn running_on(sql: &PgPool, worker: &str) -> sqlx::Result<i64> {
    let text = "SELECT count(*) FROM live_jobs JOIN workers ON workers.id = worker_id
        WHERE state = 'running' AND workers.name = $1";
    sqlx::query_scalar(text).bind(worker).fetch_one(sql).await
}
