//! The history of what benchmarks have measured.

use std::collections::BTreeMap;

use kiln_proto::v1::{BenchmarkResult, Measurement, ReadBenchmarkRequest};
use prost::Message;
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use super::Queue;
use crate::Result;
use crate::columns::{Time, column, decode, timestamp};

const DEFAULT_LIMIT: u32 = 50;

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

pub async fn store(connection: &mut PgConnection, job: Uuid, all: &[Measurement]) -> Result<()> {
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

impl Queue {
    pub async fn latest_results(&self) -> Result<Vec<BenchmarkResult>> {
        let query = sqlx::query_as(sql!("measurements_latest"));
        let rows = query.fetch_all(&self.pool).await?;
        rows.into_iter().map(Row::into_result).collect()
    }

    /// Newest first.
    pub async fn results_of(&self, series: &ReadBenchmarkRequest) -> Result<Vec<BenchmarkResult>> {
        series.validate()?;
        let limit = Some(series.limit).filter(|limit| *limit > 0);
        let rows = sqlx::query_as(sql!("measurements_read"))
            .bind(&series.benchmark)
            .bind(&series.machine_class)
            .bind(&series.metric)
            .bind(i64::from(limit.unwrap_or(DEFAULT_LIMIT)))
            .fetch_all(&self.pool)
            .await?;
        rows.into_iter().map(Row::into_result).collect()
    }
}
