//! One side of a comparison, as the command names it, and the results that it saved in files.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use kiln_client::{Error, Result};
use kiln_proto::JobId;
use kiln_proto::v1::comparison_side::Source;
use kiln_proto::v1::{JobState, MeasuredResults, UnsuccessfulJob};
use serde::Deserialize;

use crate::config_file::{self, Format};
use crate::json::MeasurementJson;
use crate::values;

#[derive(Clone, Debug)]
pub(crate) enum Side {
    Job(JobId),
    Label(String),
    Files(PathBuf),
}

impl FromStr for Side {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_prefix("label:"), text.parse()) {
            (Some(label), _) => values::pair(label).map(|_| Self::Label(label.into())),
            (None, Ok(id)) if !Path::new(text).exists() => Ok(Self::Job(id)),
            (None, _) => Ok(Self::Files(text.into())),
        }
    }
}

impl Side {
    pub(crate) fn needs_farm(&self) -> bool {
        !matches!(self, Self::Files(_))
    }

    pub(crate) fn source(self) -> Result<Source> {
        Ok(match self {
            Self::Job(id) => Source::JobId(id.to_string()),
            Self::Label(label) => Source::Label(label),
            Self::Files(path) => Source::Results(read_files(&path)?),
        })
    }

    pub(crate) fn baseline(self) -> Result<Source> {
        let source = self.source()?;
        if let Source::Results(results) = &source
            && let [first, ..] = results.failures.as_slice()
        {
            return Err(Error::BadInput(format!(
                "{}: its job is {}, so it is no baseline; run it again",
                first.name, first.state
            )));
        }
        Ok(source)
    }
}

#[derive(Deserialize)]
struct Saved {
    #[serde(default)]
    id: String,
    state: Option<String>,
    failure: Option<SavedFailure>,
    #[serde(default)]
    measurements: Vec<MeasurementJson>,
}

#[derive(Deserialize)]
struct SavedFailure {
    #[serde(default)]
    message: String,
}

fn read_files(path: &Path) -> Result<MeasuredResults> {
    let mut files = match fs::read_dir(path) {
        Ok(entries) => (entries.flatten().map(|entry| entry.path()))
            .filter(|file| matches!(config_file::format_of(file), Ok(Format::Json)))
            .collect(),
        Err(_) => vec![path.to_owned()],
    };
    files.sort();
    let mut results = MeasuredResults {
        name: path.display().to_string(),
        ..MeasuredResults::default()
    };
    for file in files {
        let saved: Saved = config_file::read(&file, Format::Json)?;
        if let Some(state) = (saved.state).filter(|state| state != JobState::Succeeded.name()) {
            results.failures.push(UnsuccessfulJob {
                name: file.display().to_string(),
                job: saved.id,
                state,
                message: saved.failure.map(|it| it.message).unwrap_or_default(),
            });
            continue;
        }
        for MeasurementJson(one) in saved.measurements {
            one.validate()
                .map_err(|error| Error::file(&file, error.within("measurements")))?;
            results.measurements.push(one);
        }
    }
    Ok(results)
}
