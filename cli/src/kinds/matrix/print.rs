//! A matrix's rows as GitHub Actions wants them, and with the reasons for each.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use kiln_client::{Error, Result};
use serde_json::{Value, json};

use super::file::MatrixFile;
use super::plan::Row;
use crate::terminal::{Output, print};
use crate::text;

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
            .map(|(key, value)| format!("{}: {value}", json!(key)));
        format!("{{{}}}", Vec::from_iter(fields).join(", "))
    };
    format!(
        "{{\"include\": [{}]}}",
        Vec::from_iter(rows.iter().map(object)).join(", ")
    )
}

pub(crate) fn announce(file: &MatrixFile, rows: &[Row], output: Output) -> Result<()> {
    let (name, matrix) = (&file.output, github_json(file, rows));
    if let Some(path) = std::env::var_os("GITHUB_OUTPUT").filter(|path| !path.is_empty()) {
        let opened = OpenOptions::new().append(true).create(true).open(&path);
        let written =
            opened.and_then(|mut file| file.write_all(format!("{name}={matrix}\n").as_bytes()));
        written.map_err(|error| {
            Error::file(
                Path::new(&path),
                format!("GITHUB_OUTPUT cannot be written: {error}"),
            )
        })?;
    } else if output == Output::Text {
        return print(format_args!("::set-output name={name}::{matrix}"));
    }
    print(matrix)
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
        })
    };
    let as_row = |row: &Row| {
        let place = format!(
            "; on {} by {}, for {} by {}",
            row.runner.value, row.runner.source, row.timeout.value, row.timeout.source
        );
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
