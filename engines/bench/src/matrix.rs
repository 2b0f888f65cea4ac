//! The outcome of a CI matrix as one table: JSON, Markdown, JUnit XML and a page.

mod junit;
mod page;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use kiln_report::markdown;
use serde::Serialize;
use serde_json::json;

#[derive(Debug, Serialize)]
pub struct Table {
    pub title: String,
    pub axes: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// By axis.
    pub values: BTreeMap<String, String>,
    pub runner: String,
    /// The smaller runners that it ran out of memory on.
    pub outgrew: Vec<String>,
    pub verdict: Verdict,
    /// Its headline figure, or why it did not pass.
    pub detail: String,
    /// From being queued to its end.
    pub seconds: f64,
    pub job: String,
    /// Of a benchmark or a tool: the median of each.
    pub metrics: BTreeMap<String, f64>,
    /// Of those metrics that have one.
    pub units: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    TimedOut,
    OutOfMemory,
    Cancelled,
    ExpectedFailure,
    UnexpectedPass,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::OutOfMemory => "out of memory",
            Self::Cancelled => "cancelled",
            Self::ExpectedFailure => "failed as expected",
            Self::UnexpectedPass => "passed unexpectedly",
        }
    }

    pub fn is_as_expected(self) -> bool {
        matches!(self, Self::Passed | Self::ExpectedFailure)
    }
}

impl Row {
    /// The runner, and how the row came to it.
    fn route(&self) -> String {
        match self.outgrew.as_slice() {
            [] => self.runner.clone(),
            smaller => format!(
                "{}, after running out of memory on {}",
                self.runner,
                smaller.join(" and ")
            ),
        }
    }
}

impl Table {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.rows
            .iter()
            .filter(|row| row.verdict == verdict)
            .count()
    }

    fn values<'a>(&self, row: &'a Row) -> Vec<&'a str> {
        let value = |axis| row.values.get(axis).map_or("", String::as_str);
        self.axes.iter().map(value).collect()
    }

    pub fn name(&self, row: &Row) -> String {
        self.values(row).join(" / ")
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let files = [
            ("matrix.json", format!("{:#}\n", json!(self))),
            ("matrix.md", self.markdown()),
            ("junit.xml", junit::render(self)),
            ("report.html", page::render(self)),
        ];
        files
            .iter()
            .try_for_each(|(name, content)| fs::write(folder.join(name), content))
    }

    fn markdown(&self) -> String {
        let (passed, all) = (self.count(Verdict::Passed), self.rows.len());
        let mut heading = format!("{}: {passed} of {all} rows passed", self.title);
        for verdict in [Verdict::ExpectedFailure, Verdict::UnexpectedPass] {
            if let count @ 1.. = self.count(verdict) {
                heading += &format!(", {count} {}", verdict.words());
            }
        }
        let axes = self.axes.iter().map(String::as_str);
        let titles = Vec::from_iter(axes.chain(["runner", "result", "detail"]));
        let routes = Vec::from_iter(self.rows.iter().map(Row::route));
        let lines = (self.rows.iter().zip(&routes)).map(|(row, route)| {
            [
                self.values(row),
                vec![route, row.verdict.words(), &row.detail],
            ]
            .concat()
        });
        format!(
            "### {}\n\n{}",
            markdown::inert(&heading),
            markdown::table(&titles, lines)
        )
    }
}
