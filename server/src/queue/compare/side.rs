//! One side of a comparison, with what it takes to tell which row of a matrix a figure is from.

use std::collections::{BTreeMap, HashSet};

use kiln_proto::kinds::matrix::{Summary, Verdict};
use kiln_proto::v1::{Job, JobState, MatrixSpec, MeasuredResults, Measurement, UnsuccessfulJob};

type Labels = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Side {
    pub name: String,
    /// Each with its job's labels, among which are a row's values.
    measurements: Vec<(Measurement, Labels)>,
    failures: Vec<UnsuccessfulJob>,
    /// The values of the rows that failed as they were expected to.
    expected_failures: Vec<Labels>,
}

impl Side {
    pub(super) fn add(&mut self, all: impl IntoIterator<Item = Measurement>, labels: &Labels) {
        (self.measurements).extend(all.into_iter().map(|one| (one, labels.clone())));
    }

    pub(super) fn add_run(&mut self, job: Job) {
        let (state, request) = (job.state(), job.request.unwrap_or_default());
        match state {
            JobState::Succeeded => {
                self.add(job.result.unwrap_or_default().measurements, &request.labels);
            }
            state => self.failures.push(UnsuccessfulJob {
                name: request.name,
                job: job.id,
                state: state.to_string(),
                message: job.failure.unwrap_or_default().message,
            }),
        }
    }

    pub(super) fn note_expected_failures(&mut self, job: &Job) {
        if let Some(Summary::Table(table)) = job.summary::<MatrixSpec>() {
            let rows = (table.rows.into_iter()).filter(|it| it.verdict == Verdict::ExpectedFailure);
            self.expected_failures.extend(rows.map(|row| row.values));
        }
    }

    /// Drops the figures that `later` lacks because their row failed there, as was expected.
    pub(super) fn drop_what_is_excused_in(&mut self, later: &Self) {
        let run = |one: &Measurement| {
            [&one.benchmark, &one.workload, &one.machine_class].map(String::clone)
        };
        let measured = HashSet::<_>::from_iter(later.measurements.iter().map(|it| run(&it.0)));
        self.measurements.retain(|(one, labels)| {
            let is_of = |row: &Labels| row.iter().all(|(key, it)| labels.get(key) == Some(it));
            measured.contains(&run(one)) || !later.expected_failures.iter().any(is_of)
        });
    }
}

impl From<MeasuredResults> for Side {
    fn from(results: MeasuredResults) -> Self {
        let mut side = Self {
            name: results.name,
            failures: results.failures,
            ..Self::default()
        };
        side.add(results.measurements, &Labels::new());
        side
    }
}

impl From<Side> for MeasuredResults {
    fn from(side: Side) -> Self {
        Self {
            name: side.name,
            measurements: side.measurements.into_iter().map(|it| it.0).collect(),
            failures: side.failures,
        }
    }
}
