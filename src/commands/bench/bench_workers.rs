//! The queue benchmark's workers. They are real ones, run in this process so that it can see the
//! moment when a job starts, and each has a connection of its own.

use std::time::Duration;

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use kiln_client::{Client, Error, Result};
use kiln_worker::{Config, Shutdown, Worker, machine};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::task::JoinSet;

const JOINING_AT_ONCE: usize = 32;

pub(crate) struct BenchWorkers {
    started: watch::Receiver<u64>,
    shutdown: Shutdown,
    workers: JoinSet<Result<()>>,
    _folder: TempDir,
}

impl BenchWorkers {
    pub(crate) async fn start(
        client: &Client,
        queue: &str,
        workers: u32,
        slots: u32,
    ) -> Result<Self> {
        let folder = TempDir::with_prefix("kiln-bench-")
            .map_err(|error| Error::Failed(format!("cannot make a scratch folder: {error}")))?;
        let (counter, started) = watch::channel(0);
        let memory = machine::memory();
        let join = async |number| {
            let config = Config {
                name: format!("bench-{number}"),
                pool: None,
                queues: vec![queue.to_owned()],
                slots,
                memory,
                labels: [].into(),
                tools: Default::default(),
                embedded: false,
                datasets: [].into(),
                work_dir: folder.path().join(format!("{number}")),
                cache_size: bytesize::ByteSize(0),
                work_size: None,
                grace: Duration::from_secs(5),
            };
            let worker = Worker::join(client.with_own_connection(), config).await?;
            Ok::<_, Error>(worker.counting_starts(counter.clone()))
        };
        let joined = stream::iter(1..=workers).map(join);
        let joined: Vec<_> = joined.buffered(JOINING_AT_ONCE).try_collect().await?;
        let shutdown = Shutdown::default();
        let running = (joined.into_iter()).map(|one| one.run(shutdown.clone()).err_into());
        Ok(Self {
            started,
            workers: running.collect(),
            shutdown,
            _folder: folder,
        })
    }

    pub(crate) fn started(&self) -> u64 {
        *self.started.borrow()
    }

    /// Waits until the workers have started this many jobs in all.
    pub(crate) async fn until_started(&mut self, count: u64) -> Result<()> {
        let stopped = || Error::Failed("one of the benchmark's workers stopped".into());
        tokio::select! {
            reached = self.started.wait_for(|&started| started >= count) => {
                reached.map(drop).map_err(|_| stopped())
            }
            Some(ended) = self.workers.join_next() => {
                ended.map_err(|_| stopped())?.and(Err(stopped()))
            }
        }
    }

    pub(crate) async fn stop(self) -> Result<()> {
        self.shutdown.drain.cancel();
        self.workers.join_all().await.into_iter().collect()
    }
}
