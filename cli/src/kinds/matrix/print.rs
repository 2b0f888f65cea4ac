//! A matrix's rows as GitHub Actions wants them, and with the reasons for each.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;

use kiln_client::{Error, Result};
use serde_json::{Value, json};

use super::error::MatrixError;
use super::file::MatrixFile;
use super::plan::Row;
use crate::terminal::{Output, note, print};
use crate::text;

/// The most jobs that GitHub makes of one matrix.
pub(super) const GITHUB_ROWS: usize = 256;

/// Keys are in the order of the axes, and spaced as Python spaces them.
fn github_json(file: &MatrixFile, rows: &[Row]) -> String {
    let object = |row: &Row| {
        let values = file
            .axes
            .iter()
            .zip(&row.values)
            .map(|(axis, value)| (axis.name.as_str(), json!(value)));
        let rest = [
            ("runner", json!(row.runner.value)),
            ("timeout", json!(row.timeout.value.minutes())),
        ];
        let fields = values
            .chain(rest)
            .chain(
                file.expects_failures()
                    .then(|| ("expect_failure", json!(row.expect_failure.value))),
            )
            .map(|(key, value)| format!("{}: {value}", json!(key)));
        format!("{{{}}}", Vec::from_iter(fields).join(", "))
    };
    format!(
        "{{\"include\": [{}]}}",
        Vec::from_iter(rows.iter().map(object)).join(", ")
    )
}

/// The rows as the outputs of a step: each matrix under its name, with the number of its rows.
pub(crate) struct Outputs {
    matrices: Vec<(String, String, usize)>,
    is_split: bool,
    /// The file that GitHub reads them from.
    file: Option<PathBuf>,
    form: Output,
}

impl Outputs {
    /// With `parts`, the rows are shared evenly among that many matrices, in their order.
    pub(crate) fn new(
        file: &MatrixFile,
        rows: &[Row],
        parts: Option<u16>,
        form: Output,
    ) -> Result<Self, MatrixError> {
        let (total, count) = (rows.len(), usize::from(parts.unwrap_or(1)));
        let matrix = |part: usize| {
            let own = &rows[(part * total).div_ceil(count)..((part + 1) * total).div_ceil(count)];
            let suffix = parts.map(|_| format!("_{}", part + 1));
            let name = file.output.clone() + &suffix.unwrap_or_default();
            (name, github_json(file, own), own.len())
        };
        let given = std::env::var_os("GITHUB_OUTPUT").filter(|path| !path.is_empty());
        let is_for_github = given.is_some() || form == Output::Text || parts.is_some();
        if is_for_github && total > count * GITHUB_ROWS {
            return Err(MatrixError::TooManyForGithub { count: total });
        }
        Ok(Self {
            matrices: (0..count).map(matrix).collect(),
            is_split: parts.is_some(),
            file: given.map(PathBuf::from),
            form,
        })
    }

    pub(crate) fn announce(&self) -> Result<()> {
        for (name, _, _) in self.matrices.iter().filter(|(_, _, rows)| *rows == 0) {
            note(format_args!(
                "warning: `{name}` has no rows, which GitHub refuses; run its job only if the output `{name}_count` is not 0"
            ));
        }
        if let Some(path) = &self.file {
            let lines = (self.matrices.iter())
                .map(|(name, matrix, rows)| format!("{name}={matrix}\n{name}_count={rows}\n"));
            let opened = OpenOptions::new().append(true).create(true).open(path);
            let written =
                opened.and_then(|mut file| file.write_all(String::from_iter(lines).as_bytes()));
            written.map_err(|error| {
                Error::file(path, format!("GITHUB_OUTPUT cannot be written: {error}"))
            })?;
        } else if self.form == Output::Text {
            return self.matrices.iter().try_for_each(|(name, matrix, rows)| {
                // A runner obeys both streams, and scripts take stdout for the matrix.
                note(format_args!("::set-output name={name}_count::{rows}"));
                print(format_args!("::set-output name={name}::{matrix}"))
            });
        }
        let all =
            Vec::from_iter(self.matrices.iter().map(|(_, matrix, _)| matrix.as_str())).join(", ");
        print(if self.is_split {
            format!("[{all}]")
        } else {
            all
        })
    }
}

pub(crate) fn explain(file: &MatrixFile, rows: &[Row], output: Output) -> Result<()> {
    let as_json = |row: &Row| {
        let values = file
            .axes
            .iter()
            .zip(&row.values)
            .map(|(axis, value)| (&axis.name, json!(value)));
        json!({
            "values": Value::from_iter(values),
            "included": row.included,
            "why": row.why,
            "runner": row.runner.value,
            "runner_from": row.runner.source,
            "timeout": row.timeout.value.minutes(),
            "timeout_from": row.timeout.source,
            "expect_failure": row.expect_failure.value,
        })
    };
    let as_row = |row: &Row| {
        let mut place = format!(
            "; on {} by {}, for {} by {}",
            row.runner.value, row.runner.source, row.timeout.value, row.timeout.source
        );
        if row.expect_failure.value {
            place += &format!(", expected to fail by {}", row.expect_failure.source);
        }
        match row.included {
            true => ["in".into(), row.name(), format!("{}{place}", row.why)],
            false => ["out".into(), row.name(), row.why.clone()],
        }
    };
    output.print(
        || rows.iter().map(as_json).collect(),
        || text::table(rows.iter().map(as_row)),
    )
}
