//! The `gather` kind, and how a job finds its dataset.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::v1::feature_table::Source;
use crate::v1::{DatasetFile, FeatureTable, GatherMode, GatherSpec};
use crate::validate::{self, ensure};
use crate::{Input, Invalid, Spec};

pub const ROWS_FILE: &str = "rows.npy";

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

impl DatasetFile {
    /// `field` is what holds it.
    pub(crate) fn validate(&self, field: &str) -> Result<(), Invalid> {
        dataset_label(&self.name).map_err(|error| error.within(field))?;
        validate::relative_path(&format!("{field}.dataset.path"), &self.path)
    }
}

impl fmt::Display for DatasetFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dataset:{}/{}", self.name, self.path)
    }
}

impl FeatureTable {
    /// Its place among the job's inputs, if it is uploaded.
    pub fn input(&self) -> Result<Option<Input>, Invalid> {
        match &self.source {
            Some(Source::File(file)) => Input::in_folder("table", Some(file)).map(Some),
            Some(Source::Dataset(file)) => file.validate("table").map(|()| None),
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
}

impl Spec for GatherSpec {
    type Summary = Summary;

    fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let table = self.required_table()?.input()?;
        Ok(table.into_iter().chain([self.index_input()?]).collect())
    }

    fn validate(&self) -> Result<(), Invalid> {
        self.inputs()?;
        let known = GatherMode::try_from(self.mode).is_ok();
        ensure(known, "mode", "must be auto, direct or cached")
    }

    fn outputs(&self) -> Vec<&str> {
        vec![ROWS_FILE]
    }

    /// A dataset can change without its name doing so.
    fn is_cacheable(&self) -> bool {
        self.dataset().is_none()
    }

    fn dataset(&self) -> Option<&DatasetFile> {
        self.table.as_ref()?.dataset()
    }
}

/// It has no time, since a cache hit repeats it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub shape: Vec<u64>,
    pub dtype: String,
    pub bytes: u64,
    /// What served the rows.
    pub engine: String,
    /// How the file was read, in words.
    pub reads: String,
    pub direct_alignment: Option<u64>,
    /// Why io_uring was not used, if it was wanted.
    pub fallback: Option<String>,
    pub rows: u64,
    /// Those that were in the page cache.
    pub cached_rows: u64,
    pub requests: u64,
    pub bytes_read: u64,
}
