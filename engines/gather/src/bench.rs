//! Measures storage: the same batches of random rows through each contender in turn, so that a
//! change in the machine's load falls on all of them alike.

mod distribution;
mod synthetic;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use kiln_statistics::quantile;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rustix::fs::{Advice, fadvise};

use crate::layout::Layout;
use crate::pool::uring::baseline;
use crate::source::Source;
use crate::{Engine, Error, Mode, NpyFile, Options, Pool, Problem, Result, Rows, Stats, Table};
pub use distribution::Distribution;
pub use synthetic::Synthetic;

/// Of each batch, against plain reads.
const ROWS_CHECKED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contender {
    /// Mode `auto`.
    Auto,
    /// Mode `direct`, on one engine.
    Direct(Engine),
    /// DGL GraphBolt's strategy.
    Baseline,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub distribution: Distribution,
    /// In each batch.
    pub indices: usize,
    pub batches: u32,
    /// The table is read into the page cache first. Otherwise it is evicted before each batch.
    pub warm: bool,
    pub seed: u64,
}

#[derive(Clone, Debug)]
pub struct Measurement {
    pub served_by: String,
    /// Why the contender did not run as it was asked to.
    pub fallback: Option<String>,
    pub row_bytes: usize,
    pub stats: Stats,
    /// Of each batch, shortest first.
    pub latencies: Vec<Duration>,
}

impl Measurement {
    /// `count` over the time of all batches.
    pub fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.latencies.iter().sum::<Duration>().as_secs_f64()
    }

    pub fn bytes_delivered(&self) -> u64 {
        self.stats.rows * self.row_bytes as u64
    }

    /// Of the batches' latencies. It is zero if there were none.
    pub fn percentile(&self, percent: usize) -> Duration {
        let seconds = Vec::from_iter(self.latencies.iter().map(Duration::as_secs_f64));
        Duration::try_from_secs_f64(quantile(&seconds, percent as f64 / 100.0)).unwrap_or_default()
    }
}

/// The baseline needs both io_uring and `O_DIRECT`.
#[derive(Debug, thiserror::Error)]
#[error("{fallback}")]
pub struct BaselineUnavailable {
    /// As in [`Route::fallback`](crate::Route::fallback).
    pub fallback: String,
}

enum Runner {
    Table(Table),
    Baseline(Source),
}

/// One result for each contender. The baseline has no fallback, so where it cannot run its result
/// is the reason. `open` opens the table, and `on_batch` is called after each round.
pub fn measure(
    open: impl Fn() -> Result<NpyFile>,
    contenders: &[Contender],
    workload: Workload,
    options: Options,
    mut on_batch: impl FnMut(),
) -> Result<Vec<Result<Measurement, BaselineUnavailable>>> {
    let npy = open()?;
    let layout = Layout::of(&npy)?;
    if layout.rows == 0 || layout.row_bytes == 0 || layout.planes != 1 {
        return Err(Error::invalid(&npy.name, Problem::Unmeasurable));
    }
    let mut entries = Vec::new();
    for &contender in contenders {
        let runner = Runner::new(contender, open()?, options)?;
        entries.push(runner.map(|runner| (runner, Stats::default(), Vec::new())));
    }
    let unreadable = |error| Error::read(&npy.name, 0, error);
    // Pages that are dirty cannot be evicted, and would be flushed by the first direct read.
    let _ = npy.file.sync_data();
    if workload.warm {
        let mut file = BufReader::with_capacity(1 << 20, &npy.file);
        io::copy(&mut file, &mut io::sink()).map_err(unreadable)?;
    }
    fadvise(&npy.file, 0, None, Advice::Random).map_err(|error| unreadable(error.into()))?;

    // The kernel may evict part of a warm table at any time, so each batch's rows are brought back.
    let refill = || Table::new(&Pool::new(options)?, open()?, Mode::Cached);
    let refill = workload.warm.then(refill).transpose()?;

    let mut random = Xoshiro256PlusPlus::seed_from_u64(workload.seed);
    for _ in 0..workload.batches {
        let draw = |_| workload.distribution.draw(&mut random, layout.rows);
        let rows: Vec<_> = (0..workload.indices).map(draw).collect();
        for (runner, stats, latencies) in entries.iter_mut().flatten() {
            if let Some(refill) = &refill {
                refill.gather(&rows).wait()?;
                // As for any mapping, the first touch of a page costs a fault.
                runner.gather(&layout, &rows)?;
            } else {
                evict(&npy.file).map_err(unreadable)?;
            }
            let start = Instant::now();
            let result = runner.gather(&layout, &rows)?;
            latencies.push(start.elapsed());
            *stats += result.stats;
            check(&npy, &layout, &rows, &result)?;
        }
        on_batch();
    }
    let conclude = |(runner, stats, mut latencies): (Runner, Stats, Vec<Duration>)| {
        latencies.sort();
        let (served_by, fallback) = match runner {
            Runner::Table(table) => (
                table.route().served_by(&stats),
                table.route().fallback.clone(),
            ),
            Runner::Baseline(_) => (Engine::IoUring.to_string(), None),
        };
        Measurement {
            served_by,
            fallback,
            row_bytes: layout.row_bytes,
            stats,
            latencies,
        }
    };
    Ok(entries
        .into_iter()
        .map(|entry| entry.map(conclude))
        .collect())
}

impl Runner {
    fn new(
        contender: Contender,
        npy: NpyFile,
        options: Options,
    ) -> Result<Result<Self, BaselineUnavailable>> {
        let (engine, mode) = match contender {
            Contender::Auto => (options.engine, Mode::Auto),
            Contender::Direct(engine) => (engine, Mode::Direct),
            Contender::Baseline => (Engine::IoUring, Mode::Direct),
        };
        let baseline =
            (contender == Contender::Baseline).then(|| Source::direct(&npy.file, &npy.name));
        let table = Table::new(&Pool::new(Options { engine, ..options })?, npy, mode)?;
        Ok(match (baseline, &table.route().fallback) {
            (None, _) => Ok(Self::Table(table)),
            (Some(_), Some(reason)) => Err(BaselineUnavailable {
                fallback: reason.clone(),
            }),
            (Some(source), None) => Ok(Self::Baseline(source.map_err(Error::Start)?)),
        })
    }

    fn gather(&self, layout: &Layout, rows: &[u64]) -> Result<Rows> {
        match self {
            Self::Table(table) => table.gather(rows).wait(),
            Self::Baseline(source) => baseline::gather(source, layout, rows),
        }
    }
}

fn evict(file: &File) -> io::Result<()> {
    Ok(fadvise(file, 0, None, Advice::DontNeed)?)
}

fn check(npy: &NpyFile, layout: &Layout, rows: &[u64], result: &[u8]) -> Result<()> {
    let mut expected = vec![0; layout.row_bytes];
    let pairs = rows.iter().zip(result.chunks(layout.row_bytes));
    for (&row, found) in pairs.step_by(rows.len().div_ceil(ROWS_CHECKED).max(1)) {
        let offset = layout.offset(0, row);
        let read = npy.file.read_exact_at(&mut expected, offset);
        read.map_err(|error| Error::read(&npy.name, offset, error))?;
        if found != expected {
            return Err(Error::Bug("a gathered row differs from the file"));
        }
    }
    Ok(())
}
