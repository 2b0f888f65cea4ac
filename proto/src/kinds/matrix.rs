//! The rules of a `matrix` spec.

use std::collections::HashSet;

use super::Input;
use crate::Invalid;
use crate::v1::job_spec::Kind;
use crate::v1::{JobRequest, MatrixRow, MatrixSpec};
use crate::validate::{self, ensure};

impl MatrixRow {
    /// Its job, for the first of its runners.
    pub fn request(&self) -> JobRequest {
        let mut job = self.job.clone().unwrap_or_default();
        let labels = self.runners.first().map(|runner| runner.labels.clone());
        job.requirements
            .get_or_insert_default()
            .labels
            .extend(labels.unwrap_or_default());
        job
    }

    /// Moves it to its next runner, and returns whether it has one.
    pub fn move_to_larger_runner(&mut self) -> bool {
        if self.runners.len() < 2 {
            return false;
        }
        self.outgrew.push(self.runners.remove(0).name);
        // Its request has proved too small, so it may use all that the next runner has.
        let job = self.job.get_or_insert_default();
        job.requirements.get_or_insert_default().memory_bytes = 0;
        true
    }

    fn validate(&self, axes: usize) -> Result<(), Invalid> {
        ensure(
            self.values.len() == axes,
            "values",
            "must have one entry for each axis",
        )?;
        self.values
            .iter()
            .try_for_each(|value| validate::text("values", value))?;
        ensure(!self.runners.is_empty(), "runners", "must name a runner")?;
        for runner in &self.runners {
            validate::text("runners", &runner.name)?;
            validate::labels("runners", &runner.labels)?;
        }
        if self.outcome.is_some() {
            return Ok(());
        }
        let job = self.request();
        let nested = matches!(job.required_spec()?.kind, Some(Kind::Matrix(_)));
        ensure(!nested, "job", "cannot be another matrix")?;
        job.normalized().map(drop)
    }
}

impl MatrixSpec {
    /// The rows that are still to run.
    pub fn open_rows(&self) -> impl Iterator<Item = &MatrixRow> {
        self.rows.iter().filter(|row| row.outcome.is_none())
    }

    pub fn open_specs(&self) -> impl Iterator<Item = &crate::v1::JobSpec> {
        self.open_rows()
            .filter_map(|row| row.job.as_ref()?.spec.as_ref())
    }

    /// Its rows' files, which must be kept for as long as it is. It reads none itself.
    pub(super) fn inputs(&self) -> Result<Vec<Input>, Invalid> {
        let inputs = self.open_specs().map(|spec| spec.inputs());
        Ok(inputs.collect::<Result<Vec<_>, _>>()?.concat())
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        if !self.check_kind.is_empty() {
            ensure(self.rows.is_empty(), "check_kind", "cannot go with rows")?;
            return validate::word("check_kind", &self.check_kind);
        }
        ensure(!self.axes.is_empty(), "axes", "must name an axis")?;
        self.axes
            .iter()
            .try_for_each(|axis| validate::word("axes", axis))?;
        ensure(!self.rows.is_empty(), "rows", "must hold a row to run")?;
        let mut seen = HashSet::new();
        for row in &self.rows {
            let name = format!("rows[{}]", row.values.join(" / "));
            ensure(seen.insert(&row.values), &name, "is there twice")?;
            row.validate(self.axes.len())
                .map_err(|error| error.within(&name))?;
        }
        Ok(())
    }
}
