//! The history of what benchmarks have measured.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kiln_proto::ProjectName;
use kiln_proto::kinds::matrix::Summary;
use kiln_proto::v1::{
    BenchmarkResult, JobResult, ListBenchmarksResponse, Measurement, ReadBenchmarkRequest,
    ReadBenchmarkResponse,
};
use prost::Message;
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use super::Queue;
use crate::Result;
use crate::columns::{Time, column, decode, non_empty, timestamp};
use crate::error::invalid_page_token;

const DEFAULT_LIMIT: u32 = 50;
const PAGE: usize = 1000;

#[derive(sqlx::FromRow)]
struct Row {
    job_id: Uuid,
    measured_at: Time,
    labels: Option<Json<BTreeMap<String, String>>>,
    measurement: Vec<u8>,
}

impl Row {
    fn into_result(self) -> Result<BenchmarkResult> {
        Ok(BenchmarkResult {
            job_id: self.job_id.to_string(),
            time: Some(timestamp(self.measured_at)),
            labels: self.labels.unwrap_or_default().0,
            measurement: Some(decode(&self.measurement)?),
        })
    }
}

pub(crate) async fn store(
    connection: &mut PgConnection,
    job: Uuid,
    all: &[Measurement],
) -> Result<()> {
    if !all.is_empty() {
        sqlx::query(sql!("measurements_add"))
            .bind(column(all, |one| one.benchmark.as_str()))
            .bind(column(all, |one| one.machine_class.as_str()))
            .bind(column(all, |one| one.metric.as_str()))
            .bind(column(all, Message::encode_to_vec))
            .bind(job)
            .execute(connection)
            .await?;
    }
    Ok(())
}

/// For a matrix that has just ended.
pub(crate) async fn note_rows_taken_over(
    connection: &mut PgConnection,
    matrix: Uuid,
    result: &JobResult,
) -> Result<()> {
    if let Ok(Summary::Table(table)) = serde_json::from_str(&result.summary_json) {
        let rows = (table.rows.iter()).filter_map(|row| Uuid::try_parse(&row.job).ok());
        sqlx::query(sql!("measurements_take_over"))
            .bind(matrix)
            .bind(Vec::from_iter(rows))
            .execute(connection)
            .await?;
    }
    Ok(())
}

/// A page's token names the series that it starts with.
fn token_of(first: Measurement) -> String {
    let series = [first.benchmark, first.machine_class, first.metric];
    BASE64_URL_SAFE_NO_PAD.encode(series.join("\0"))
}

fn series_in(token: &str) -> Option<[String; 3]> {
    if token.is_empty() {
        return Some(Default::default());
    }
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let series: Vec<_> = text.split('\0').map(str::to_owned).collect();
    series.try_into().ok()
}

impl Queue {
    pub(crate) async fn latest_results(
        &self,
        project: &ProjectName,
        page_token: &str,
    ) -> Result<ListBenchmarksResponse> {
        let [benchmark, machine_class, metric] =
            series_in(page_token).ok_or_else(invalid_page_token)?;
        let rows = sqlx::query_as(sql!("measurements_latest"))
            .bind(benchmark)
            .bind(machine_class)
            .bind(metric)
            .bind(PAGE as i64 + 1)
            .bind(project.as_str())
            .fetch_all(&self.pool)
            .await?;
        let mut found = rows.into_iter().map(Row::into_result);
        let results = found.by_ref().take(PAGE).collect::<Result<_>>()?;
        let next = found.next().transpose()?.and_then(|next| next.measurement);
        Ok(ListBenchmarksResponse {
            results,
            next_page_token: next.map(token_of).unwrap_or_default(),
        })
    }

    /// Those of every series, newest first.
    pub(super) async fn labelled_results(
        &self,
        project: &ProjectName,
        labels: &BTreeMap<String, String>,
    ) -> Result<Vec<BenchmarkResult>> {
        let rows = sqlx::query_as(sql!("measurements_labelled"))
            .bind(project.as_str())
            .bind(Json(labels))
            .bind(PAGE as i64)
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter().map(Row::into_result).collect()
    }

    pub(super) async fn results_of_jobs(
        &self,
        project: &str,
        jobs: &[Uuid],
    ) -> Result<Vec<BenchmarkResult>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as(sql!("measurements_of_jobs"));
        let rows = query.bind(project).bind(jobs).fetch_all(&self.pool).await?;
        rows.into_iter().map(Row::into_result).collect()
    }

    /// Newest first. A page's token is the time of the result before it, in microseconds.
    pub(crate) async fn results_of(
        &self,
        project: &ProjectName,
        series: &ReadBenchmarkRequest,
    ) -> Result<ReadBenchmarkResponse> {
        series.validate()?;
        let limit = if series.limit == 0 {
            DEFAULT_LIMIT
        } else {
            series.limit
        };
        let time =
            |token: &str| Time::from_timestamp_micros(token.parse::<u64>().ok()?.try_into().ok()?);
        let before =
            non_empty(&series.page_token).map(|token| time(token).ok_or_else(invalid_page_token));
        let mut rows: Vec<Row> = sqlx::query_as(sql!("measurements_read"))
            .bind(&series.benchmark)
            .bind(&series.machine_class)
            .bind(&series.metric)
            .bind(i64::from(limit) + 1)
            .bind((!series.labels.is_empty()).then_some(Json(&series.labels)))
            .bind(project.as_str())
            .bind(before.transpose()?)
            .fetch_all(&self.pool)
            .await?;
        let has_more = rows.len() > limit as usize;
        rows.truncate(limit as usize);
        let next = (rows.last().filter(|_| has_more)).map(|row| row.measured_at.timestamp_micros());
        Ok(ReadBenchmarkResponse {
            results: rows
                .into_iter()
                .map(Row::into_result)
                .collect::<Result<_>>()?,
            next_page_token: next.map(|time| time.to_string()).unwrap_or_default(),
        })
    }

    pub(crate) async fn count_results(
        &self,
        project: &ProjectName,
        series: &ReadBenchmarkRequest,
    ) -> Result<u64> {
        let query = sqlx::query_scalar::<_, i64>(sql!("measurements_count"))
            .bind(&series.benchmark)
            .bind(&series.machine_class)
            .bind(&series.metric)
            .bind(project.as_str());
        Ok(query.fetch_one(&self.pool).await?.cast_unsigned())
    }
}
