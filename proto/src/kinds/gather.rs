//! The rules of the `gather` and `gather_bench` specs, and how a job finds its dataset.

use super::Input;
use crate::Invalid;
use crate::v1::feature_table::Source;
use crate::v1::gather_bench_spec::Table;
use crate::v1::job_spec::Kind;
use crate::v1::{
    DatasetFile, FeatureTable, GatherBenchSpec, GatherEngine, GatherMode, GatherSpec,
    GeneratedTable, IndexDistribution, JobSpec,
};
use crate::validate::{self, at_most, ensure};

const MAX_BENCH_INDICES: u64 = 100_000_000;
const MAX_BENCH_BATCHES: u64 = 1_000_000;
const MAX_BENCH_CHOICES: usize = 16;
const MAX_BENCH_TABLE_BYTES: u64 = 1 << 50;

/// The label that a worker with this dataset has, and that a job which reads it requires.
pub fn dataset_label(name: &str) -> Result<(String, String), Invalid> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
    if !(1..=200).contains(&name.len()) || !name.chars().all(allowed) {
        let problem = format!(
            "has the name {:?}; use 1 to 200 letters, digits and - _ . +",
            format!("{name:.40}")
        );
        return Err(Invalid::new("dataset", problem));
    }
    Ok((format!("dataset/{name}"), "present".to_owned()))
}

impl FeatureTable {
    /// Its place among the job's inputs, if it is uploaded.
    pub fn input(&self) -> Result<Option<Input>, Invalid> {
        match &self.source {
            Some(Source::File(file)) => Input::in_folder("table", Some(file)).map(Some),
            Some(Source::Dataset(DatasetFile { name, path })) => {
                dataset_label(name).map_err(|error| error.within("table"))?;
                validate::relative_path("table.dataset.path", path)?;
                Ok(None)
            }
            None => Err(Invalid::missing("table")),
        }
    }

    pub fn dataset(&self) -> Option<&DatasetFile> {
        match &self.source {
            Some(Source::Dataset(dataset)) => Some(dataset),
            _ => None,
        }
    }
}

impl GatherSpec {
    pub fn required_table(&self) -> Result<&FeatureTable, Invalid> {
        self.table.as_ref().ok_or_else(|| Invalid::missing("table"))
    }

    pub fn index_input(&self) -> Result<Input, Invalid> {
        Input::in_folder("index", self.index.as_ref())
    }

    pub(super) fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let table = self.required_table()?.input()?;
        Ok(table.into_iter().chain([self.index_input()?]).collect())
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        self.inputs()?;
        let known = GatherMode::try_from(self.mode).is_ok();
        ensure(known, "mode", "must be auto, direct or cached")
    }
}

impl GatherBenchSpec {
    pub fn existing_table(&self) -> Option<&FeatureTable> {
        match &self.table {
            Some(Table::Existing(table)) => Some(table),
            _ => None,
        }
    }

    pub(super) fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let input = self.existing_table().map(FeatureTable::input).transpose()?;
        Ok(input.flatten().into_iter().collect())
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        match &self.table {
            Some(Table::Existing(table)) => table.input().map(drop),
            Some(Table::Generated(table)) => table.validate(),
            None => Err(Invalid::missing("table")),
        }?;
        choices::<IndexDistribution>("distributions", &self.distributions)?;
        choices::<GatherEngine>("engines", &self.engines)?;
        ensure(self.indices > 0, "indices", "must be at least 1")?;
        at_most("indices", self.indices.into(), MAX_BENCH_INDICES)?;
        ensure(self.batches > 0, "batches", "must be at least 1")?;
        at_most("batches", self.batches.into(), MAX_BENCH_BATCHES)
    }
}

impl GeneratedTable {
    fn validate(&self) -> Result<(), Invalid> {
        at_most("table_size", self.bytes, MAX_BENCH_TABLE_BYTES)?;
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
    let few = (1..=MAX_BENCH_CHOICES).contains(&count);
    ensure(few, field, "must have from 1 to 16 entries")
}

fn choices<T: TryFrom<i32>>(field: &str, numbers: &[i32]) -> Result<(), Invalid> {
    few(field, numbers.len())?;
    let known = |&number: &i32| number != 0 && T::try_from(number).is_ok();
    let problem = "has an entry that this version of Kiln does not know";
    ensure(numbers.iter().all(known), field, problem)
}

impl JobSpec {
    /// The file that the job reads from its worker's own disks, if any.
    pub fn dataset(&self) -> Option<&DatasetFile> {
        match self.kind.as_ref()? {
            Kind::Gather(gather) => gather.table.as_ref(),
            Kind::GatherBench(bench) => bench.existing_table(),
            _ => None,
        }?
        .dataset()
    }
}

impl From<GatherSpec> for JobSpec {
    fn from(spec: GatherSpec) -> Self {
        Self {
            kind: Some(Kind::Gather(spec.into())),
        }
    }
}

impl From<GatherBenchSpec> for JobSpec {
    fn from(spec: GatherBenchSpec) -> Self {
        Self {
            kind: Some(Kind::GatherBench(spec.into())),
        }
    }
}
