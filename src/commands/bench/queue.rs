//! `kiln bench queue`: how fast a farm takes in, starts and finishes jobs that do nothing.

use std::time::{Duration, Instant};

use clap::value_parser;
use kiln_cli::terminal::{Output, note};
use kiln_cli::text;
use kiln_client::{Client, Error, Result};
use kiln_proto::v1::{Capabilities, JobRequest, JobState, ListJobsRequest, NoopSpec};
use kiln_statistics::quantiles;
use serde::Serialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::bench_workers::BenchWorkers;
use crate::open_files;

/// Its connection, and the lock on its scratch folder.
const FILES_PER_WORKER: u64 = 2;
const SPARE_FILES: u64 = 200;
/// Of those that are in the queue at the start.
const JOBS_EXAMINED: usize = 1000;
const WARM_UP_SAMPLES: u32 = 20;
/// After this long without a start, the jobs must have gone elsewhere.
const STALLED_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args, Serialize)]
pub(crate) struct Args {
    /// How many jobs to enqueue, and then drain. They stay in the farm's history
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=100_000_000))]
    jobs: u64,
    /// How many to run through first, so that history holds them
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u64).range(..=100_000_000))]
    history: u64,
    /// Jobs in each submit
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = value_parser!(u64).range(1..=100_000))]
    batch: u64,
    /// Workers to run in this process, each with its own connection
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=100_000))]
    workers: u32,
    /// Slots on each of them
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u32).range(1..))]
    slots: u32,
    /// How many jobs to time from submit to start, one by one on an idle queue
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = value_parser!(u32).range(1..=1_000_000))]
    samples: u32,
    /// The queue to use, which no other worker may serve
    #[arg(long, value_name = "NAME", default_value = "kiln-bench")]
    queue: String,
}

#[derive(Serialize)]
struct Figures<'a> {
    #[serde(flatten)]
    settings: &'a Args,
    p50_ms: f64,
    p99_ms: f64,
    enqueue_per_second: f64,
    drain_per_second: f64,
    /// The rate in the slowest tenth of the drain.
    slowest_drain_per_second: f64,
}

impl Args {
    pub(crate) async fn execute(self, client: &Client, output: Output) -> Result<()> {
        open_files::allow_all();
        let most = open_files::limit().saturating_sub(SPARE_FILES) / FILES_PER_WORKER;
        if u64::from(self.workers) > most {
            return Err(Error::BadInput(format!(
                "the limit on open files admits only {most} workers; lower --workers, or raise `ulimit -Hn`"
            )));
        }
        self.require_unused_queue(client).await?;
        let mut bench_workers =
            BenchWorkers::start(client, &self.queue, self.workers, self.slots).await?;
        let figures = tokio::select! {
            figures = self.measure(client, &mut bench_workers) => figures,
            _ = tokio::signal::ctrl_c() => Err(Error::Failed(
                "interrupted; the next run drains the jobs that are left".into()
            )),
        };
        let stopped = bench_workers.stop().await;
        let figures = figures?;
        stopped?;
        output.print(|| json!(figures), || figures.table())
    }

    /// Checks that the queue is ours alone, since the benchmark pauses and drains it.
    async fn require_unused_queue(&self, client: &Client) -> Result<()> {
        let serves = |offer: &Option<Capabilities>| {
            (offer.iter()).any(|offer| offer.queues.contains(&self.queue))
        };
        let workers = client.workers().await?.into_iter();
        let workers = workers.filter(|worker| serves(&worker.capabilities));
        let pools = client.pools().await?.into_iter();
        let pools = pools.filter(|pool| serves(&pool.capabilities));
        let mut users: Vec<_> = (workers
            .map(|worker| format!("the worker {} serves", worker.name)))
        .chain(pools.map(|pool| format!("the pool {} serves", pool.name)))
        .collect();
        for state in [JobState::Queued, JobState::Waiting] {
            let filter = ListJobsRequest {
                queue: self.queue.clone(),
                state: state.into(),
                ..ListJobsRequest::default()
            };
            // Those that an interrupted run has left are `noop` jobs.
            let jobs = client.jobs(filter, JOBS_EXAMINED).await?.into_iter();
            let jobs = jobs.filter(|job| job.kind != "noop");
            users.extend(jobs.map(|job| format!("the {} job {} waits in", job.kind, job.id)));
        }
        match users.first() {
            None => client.resume_queue(&self.queue).await,
            Some(user) => Err(Error::BadInput(format!(
                "{user} the queue {}; name an unused one with --queue",
                self.queue
            ))),
        }
    }

    async fn measure(
        &self,
        client: &Client,
        bench_workers: &mut BenchWorkers,
    ) -> Result<Figures<'_>> {
        self.until_empty(client).await?;
        if self.history > 0 {
            note(format_args!("filling history with {} jobs", self.history));
            let target = bench_workers.started() + self.history;
            self.enqueue(client, self.history).await?;
            until_started(bench_workers, target).await?;
            self.until_empty(client).await?;
        }
        note("timing single jobs");
        let waits = self.idle_waits(client, bench_workers).await?;
        let [p50_ms, p99_ms] = quantiles(&waits, [0.5, 0.99]).map(|micros| micros.round() / 1e3);
        self.until_empty(client).await?;

        note(format_args!("enqueuing {} jobs", self.jobs));
        client.pause_queue(&self.queue).await?;
        let since = Instant::now();
        self.enqueue(client, self.jobs).await?;
        let enqueue_per_second = rate(self.jobs, since);

        note("draining them");
        let (since, before) = (Instant::now(), bench_workers.started());
        client.resume_queue(&self.queue).await?;
        let slowest = self.slowest_tenth(bench_workers, before).await?;
        self.until_empty(client).await?;
        Ok(Figures {
            settings: self,
            p50_ms,
            p99_ms,
            enqueue_per_second,
            drain_per_second: rate(self.jobs, since),
            slowest_drain_per_second: slowest,
        })
    }

    fn job(&self) -> JobRequest {
        JobRequest {
            queue: self.queue.clone(),
            ..JobRequest::new(NoopSpec::default())
        }
    }

    /// The microseconds from just before each submit to the job's start on a worker.
    async fn idle_waits(
        &self,
        client: &Client,
        bench_workers: &mut BenchWorkers,
    ) -> Result<Vec<f64>> {
        let mut waits = Vec::new();
        for _ in 0..WARM_UP_SAMPLES + self.samples {
            sleep(Duration::from_micros(fastrand::u64(10_000..20_000))).await;
            let (since, target) = (Instant::now(), bench_workers.started() + 1);
            let started = async {
                until_started(bench_workers, target)
                    .await
                    .map(|()| since.elapsed().as_micros() as f64)
            };
            waits.push(tokio::try_join!(client.submit_all(vec![self.job()]), started)?.1);
        }
        waits.drain(..WARM_UP_SAMPLES as usize);
        Ok(waits)
    }

    /// One submit after another.
    async fn enqueue(&self, client: &Client, mut left: u64) -> Result<()> {
        while left > 0 {
            let count = left.min(self.batch);
            client.submit_all(vec![self.job(); count as usize]).await?;
            left -= count;
        }
        Ok(())
    }

    async fn slowest_tenth(&self, bench_workers: &mut BenchWorkers, before: u64) -> Result<f64> {
        let (mut slowest, end) = (f64::INFINITY, before + self.jobs);
        let mut done = before;
        while done < end {
            let since = Instant::now();
            until_started(bench_workers, end.min(done + self.jobs.div_ceil(10))).await?;
            let now_done = bench_workers.started();
            slowest = slowest.min(rate(now_done - done, since));
            done = now_done;
        }
        Ok(slowest)
    }

    /// Until the database shows no job of the queue that has not ended.
    async fn until_empty(&self, client: &Client) -> Result<()> {
        let mut last_change = (0, Instant::now());
        loop {
            let queues = client.queues().await?;
            let ours = queues.iter().find(|queue| queue.name == self.queue);
            match ours.map_or(0, |queue| queue.waiting + queue.queued + queue.running) {
                0 => return Ok(()),
                left if left != last_change.0 => last_change = (left, Instant::now()),
                _ if last_change.1.elapsed() > STALLED_AFTER => return Err(stalled()),
                _ => {}
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

async fn until_started(bench_workers: &mut BenchWorkers, count: u64) -> Result<()> {
    loop {
        let before = bench_workers.started();
        match timeout(STALLED_AFTER, bench_workers.until_started(count)).await {
            Ok(reached) => return reached,
            Err(_) if bench_workers.started() == before => return Err(stalled()),
            Err(_) => {}
        }
    }
}

fn stalled() -> Error {
    Error::Failed("no job has moved for a minute; see `kiln queues`, or try another --queue".into())
}

fn rate(jobs: u64, since: Instant) -> f64 {
    (jobs as f64 / since.elapsed().as_secs_f64()).round()
}

impl Figures<'_> {
    fn table(&self) -> String {
        let (p50, p99, slowest) = (self.p50_ms, self.p99_ms, self.slowest_drain_per_second);
        let drain = self.drain_per_second;
        let rows = [
            (
                "submit to start",
                format!("{p50:.2} ms (p50), {p99:.2} ms (p99)"),
            ),
            ("enqueue", format!("{} jobs/s", self.enqueue_per_second)),
            (
                "drain",
                format!("{drain} jobs/s ({slowest} in its slowest tenth)"),
            ),
        ];
        text::table(rows.map(|(title, value)| [title.to_owned(), value]))
    }
}
