//! The outcome of a CI matrix as one table: JSON, Markdown, JUnit XML and a page.

mod junit;
mod page;

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    TimedOut,
    OutOfMemory,
    Cancelled,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::TimedOut => "timed out",
            Self::OutOfMemory => "out of memory",
            Self::Cancelled => "cancelled",
        }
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
        let line = |cells: Vec<&str>| {
            let cells: Vec<_> = cells.into_iter().map(inert).collect();
            format!("| {} |\n", cells.join(" | "))
        };
        let axes = self.axes.iter().map(String::as_str);
        let titles: Vec<_> = axes.chain(["runner", "result", "detail"]).collect();
        let (passed, all) = (self.count(Verdict::Passed), self.rows.len());
        let mut text = format!(
            "### {}: {passed} of {all} rows passed\n\n",
            inert(&self.title)
        );
        text += &(line(titles.clone()) + &line(vec!["---"; titles.len()]));
        for row in &self.rows {
            let route = row.route();
            text += &line(
                [
                    self.values(row),
                    vec![&route, row.verdict.words(), &row.detail],
                ]
                .concat(),
            );
        }
        text
    }
}

/// Text that Markdown shows as it is, on one line.
fn inert(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '|' | '`' | '*' | '_' | '[' | '<' | '&' | '~' => format!("\\{c}"),
        _ if c.is_control() => " ".to_owned(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
