//! The `gather_bench` runner: one case for each row size, distribution and engine.

use std::collections::BTreeSet;

use bytesize::ByteSize;
use kiln_gather::bench::{self, Contender, Distribution, Measurement, Synthetic, Workload};
use kiln_gather::{Engine, NpyFile, Result};
use kiln_proto::Invalid;
use kiln_proto::kinds::gather_bench::{Case, Summary};
use kiln_proto::v1::feature_table::Source;
use kiln_proto::v1::gather_bench_spec::Table;
use kiln_proto::v1::{
    Failure, FailureClass, GatherBenchSpec, GatherEngine, GeneratedTable, IndexDistribution,
};

use super::gather::{Located, failure, options};
use crate::benchmark::record::{Better, Record};
use crate::benchmark::series::Subject;
use crate::context::Context;
use crate::runner::{Runner, Step};

impl Runner for GatherBenchSpec {
    const ENGINE_VERSION: &'static str = kiln_gather::VERSION;

    fn run(&self, context: &Context) -> Result<Step<Summary>, Failure> {
        let mut bench = Bench {
            spec: self,
            context,
            record: Record::new(context, Subject::of_inputs(self, &self.folder)),
            cases: Vec::new(),
            warnings: BTreeSet::new(),
            batches_done: 0,
        };
        match self
            .table
            .as_ref()
            .ok_or_else(|| Invalid::missing("table"))?
        {
            Table::Existing(table) => {
                let table = Located::find(table, context)?;
                bench.measure(|| table.open(), 1)
            }
            Table::Generated(table) => {
                ensure_space(table, context)?;
                bench.generate_and_measure(table)
            }
        }
        .map_err(failure)?;

        let warnings: Vec<_> = bench.warnings.into_iter().collect();
        let Some(first) = bench.cases.first() else {
            let problem = format!("{}; choose another engine", warnings.join("; "));
            return Err(Failure::new(FailureClass::BadInput, problem));
        };
        for warning in warnings {
            bench.record.warn(warning);
        }
        let summary = Summary {
            rows_per_second: first.rows_per_second,
            indices: self.indices,
            batches: self.batches,
            page_cache: if self.warm { "warm" } else { "cold" }.into(),
            cases: bench.cases,
            machine: bench.record.machine(),
        };
        Ok(bench.record.finish(summary, None))
    }
}

/// Filling the disk would fail the worker's other jobs too.
fn ensure_space(table: &GeneratedTable, context: &Context) -> Result<(), Invalid> {
    match rustix::fs::statvfs(context.inputs()) {
        Ok(disk) if disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < table.bytes => {
            let free = ByteSize(disk.f_bavail * disk.f_frsize);
            let problem = format!("is over the {free} that the worker's disk has free; lower it");
            Err(Invalid::new("table_size", problem))
        }
        _ => Ok(()),
    }
}

struct Bench<'a> {
    spec: &'a GatherBenchSpec,
    context: &'a Context,
    record: Record<'a>,
    cases: Vec<Case>,
    warnings: BTreeSet<String>,
    batches_done: u64,
}

impl Bench<'_> {
    fn generate_and_measure(&mut self, table: &GeneratedTable) -> Result<()> {
        let path = self.context.inputs().join("generated.npy");
        let progress = |done| (self.context).progress("writing MiB", done >> 20, table.bytes >> 20);
        let synthetic = Synthetic::create(&path, table.bytes, progress)?;
        table.row_bytes.iter().try_for_each(|&row_bytes| {
            synthetic.set_row_bytes(row_bytes)?;
            self.measure(|| synthetic.open(), table.row_bytes.len())
        })
    }

    /// Each batch is one sample.
    fn keep(
        &mut self,
        engine: GatherEngine,
        distribution: IndexDistribution,
        measured: &Measurement,
    ) {
        let spec = self.spec;
        let table = match &spec.table {
            Some(Table::Generated(table)) => ByteSize(table.bytes).to_string(),
            _ => match spec
                .existing_table()
                .and_then(|table| table.source.as_ref())
            {
                Some(Source::File(file)) => file.name.clone(),
                Some(Source::Dataset(file)) => format!("dataset:{}/{}", file.name, file.path),
                None => String::new(),
            },
        };
        let (cache, gap) = (
            if spec.warm { "warm" } else { "cold" },
            options(spec.gap_bytes).gap,
        );
        // What stands in for an engine must not join that engine's history.
        let engine = match measured.fallback {
            Some(_) => format!("{engine} (by {})", measured.served_by),
            None => engine.to_string(),
        };
        let name = format!(
            "gather {table} {cache} {engine} {distribution} row={} indices={} gap={gap}",
            measured.row_bytes, spec.indices
        );
        self.record.engine = engine;
        let rates = measured
            .latencies
            .iter()
            .map(|took| f64::from(spec.indices) / took.as_secs_f64());
        (self.record).measure(
            &name,
            ["rows_per_second", "rows/s"],
            Better::Higher,
            &Vec::from_iter(rates),
        );
    }

    /// Measures one of `tables` tables.
    fn measure(&mut self, open: impl Fn() -> Result<NpyFile>, tables: usize) -> Result<()> {
        let spec = self.spec;
        let total = (tables * spec.distributions.len()) as u64 * u64::from(spec.batches);
        let contenders: Vec<_> = spec.engines().map(contender).collect();
        for distribution in spec.distributions() {
            let workload = Workload {
                distribution: match distribution {
                    IndexDistribution::Zipf => Distribution::Zipf,
                    _ => Distribution::Uniform,
                },
                indices: spec.indices as usize,
                batches: spec.batches,
                warm: spec.warm,
                seed: spec.seed,
            };
            let on_batch = || {
                self.batches_done += 1;
                self.context.progress("measuring", self.batches_done, total);
            };
            let options = options(spec.gap_bytes);
            let results = bench::measure(&open, &contenders, workload, options, on_batch)?;
            for (engine, result) in spec.engines().zip(results) {
                self.warnings.extend(match &result {
                    Ok(measured) => (measured.fallback.as_ref())
                        .map(|reason| format!("pread stands in, because {reason}")),
                    Err(reason) => Some(format!("the baseline cannot run, because {reason}")),
                });
                if let Ok(measured) = &result {
                    self.keep(engine, distribution, measured);
                }
                let case = result.map(|measured| case(engine, distribution, &measured));
                self.cases.extend(case);
            }
        }
        Ok(())
    }
}

fn contender(engine: GatherEngine) -> Contender {
    match engine {
        GatherEngine::Unspecified | GatherEngine::Auto => Contender::Auto,
        GatherEngine::IoUring => Contender::Direct(Engine::IoUring),
        GatherEngine::Pread => Contender::Direct(Engine::Pread),
        GatherEngine::Baseline => Contender::Baseline,
    }
}

fn case(engine: GatherEngine, distribution: IndexDistribution, measured: &Measurement) -> Case {
    let (stats, delivered) = (measured.stats, measured.bytes_delivered());
    let milliseconds = |percent| measured.percentile(percent).as_secs_f64() * 1e3;
    Case {
        engine: engine.to_string(),
        served_by: measured.served_by.clone(),
        distribution: distribution.to_string(),
        row_bytes: measured.row_bytes,
        rows: stats.rows,
        rows_per_second: measured.per_second(stats.rows),
        mb_per_second: measured.per_second(delivered) / 1e6,
        requests: stats.requests,
        requests_per_second: measured.per_second(stats.requests),
        read_amplification: stats.bytes_read as f64 / delivered as f64,
        p50_ms: milliseconds(50),
        p90_ms: milliseconds(90),
        p99_ms: milliseconds(99),
    }
}
