//! The `gather_bench` kind.

use serde::{Deserialize, Serialize};

use crate::benchmark::Machine;
use crate::v1::gather_bench_spec::Table;
use crate::v1::{
    DatasetFile, FeatureTable, GatherBenchSpec, GatherEngine, GeneratedTable, IndexDistribution,
};
use crate::validate::{at_most, ensure};
use crate::{Input, Invalid, Spec};

const MAX_INDICES: u64 = 100_000_000;
const MAX_BATCHES: u64 = 1_000_000;
const MAX_CHOICES: usize = 16;
const MAX_TABLE_BYTES: u64 = 1 << 50;

impl GatherBenchSpec {
    pub fn existing_table(&self) -> Option<&FeatureTable> {
        match &self.table {
            Some(Table::Existing(table)) => Some(table),
            _ => None,
        }
    }
}

impl Spec for GatherBenchSpec {
    type Summary = Summary;

    const MEASURES: bool = true;

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let input = self.existing_table().map(FeatureTable::input).transpose()?;
        Ok(input.flatten().into_iter().collect())
    }

    fn validate(&self) -> Result<(), Invalid> {
        match &self.table {
            Some(Table::Existing(table)) => table.input().map(drop),
            Some(Table::Generated(table)) => table.validate(),
            None => Err(Invalid::missing("table")),
        }?;
        choices::<IndexDistribution>("distributions", &self.distributions)?;
        choices::<GatherEngine>("engines", &self.engines)?;
        ensure(self.indices > 0, "indices", "must be at least 1")?;
        at_most("indices", self.indices.into(), MAX_INDICES)?;
        ensure(self.batches > 0, "batches", "must be at least 1")?;
        at_most("batches", self.batches.into(), MAX_BATCHES)
    }

    fn outputs(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Timings are never cached.
    fn is_cacheable(&self) -> bool {
        false
    }

    fn dataset(&self) -> Option<&DatasetFile> {
        self.existing_table()?.dataset()
    }
}

impl GeneratedTable {
    fn validate(&self) -> Result<(), Invalid> {
        at_most("table_size", self.bytes, MAX_TABLE_BYTES)?;
        few("row_sizes", self.row_bytes.len())?;
        let fit = (self.row_bytes.iter()).all(|bytes| (1..=self.bytes).contains(bytes));
        ensure(
            fit,
            "row_sizes",
            "must each be from 1 byte to the table's size",
        )
    }
}

fn few(field: &str, count: usize) -> Result<(), Invalid> {
    let few = (1..=MAX_CHOICES).contains(&count);
    ensure(few, field, "must have from 1 to 16 entries")
}

fn choices<T: TryFrom<i32>>(field: &str, numbers: &[i32]) -> Result<(), Invalid> {
    few(field, numbers.len())?;
    let known = |&number: &i32| number != 0 && T::try_from(number).is_ok();
    let problem = "has an entry that this version of Kiln does not know";
    ensure(numbers.iter().all(known), field, problem)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The first case's.
    pub rows_per_second: f64,
    pub indices: u32,
    pub batches: u32,
    /// `warm` or `cold`.
    pub page_cache: String,
    pub cases: Vec<Case>,
    pub machine: Machine,
}

/// One engine on one size of row, with one distribution of indices.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    /// The one that was asked for.
    pub engine: String,
    pub served_by: String,
    pub distribution: String,
    pub row_bytes: usize,
    pub rows: u64,
    pub rows_per_second: f64,
    pub mb_per_second: f64,
    pub requests: u64,
    pub requests_per_second: f64,
    /// The bytes read, over those delivered.
    pub read_amplification: f64,
    /// Of the time that a batch took.
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
}
