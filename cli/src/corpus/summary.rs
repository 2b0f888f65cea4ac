//! The lines that sum up a trace or tune job.

use kiln_proto::v1::Job;
use serde_json::Value;

use crate::json;

/// A child's summary has no totals.
pub fn rows(kind: &str, summary: &Value) -> Vec<(String, String)> {
    let count = |key: &str| summary[key].as_u64().unwrap_or(0);
    let row = |key: &str, value: String| (key.to_owned(), value);
    if summary["modules"].is_null() || count("succeeded") == 0 {
        let counted = ["succeeded", "failed"]
            .into_iter()
            .filter(|key| summary[key].is_u64());
        return counted
            .map(|key| row(key, count(key).to_string()))
            .collect();
    }
    let (size, default, modules) = (count("size"), count("default_size"), count("modules"));
    let (decisions, inlined) = (count("decisions"), count("inlined"));
    let mut rows = vec![
        row("clang", summary["clang"].as_str().unwrap_or("").to_owned()),
        row("cache hits", format!("{} of {modules}", count("cached"))),
        row(
            "records",
            format!(
                "{}, with {decisions} decisions, {inlined} to inline",
                count("records")
            ),
        ),
    ];
    if kind == "trace" {
        rows.push(row("size", format!("{size} bytes")));
        return rows;
    }
    let saved = 100.0 * default.saturating_sub(size) as f64 / default.max(1) as f64;
    let (compiles, improved) = (count("compiles"), count("improved"));
    rows.extend([
        row(
            "compiles",
            format!(
                "{compiles}, {:.1} a module",
                compiles as f64 / modules as f64
            ),
        ),
        row(
            "size",
            format!("{default} to {size} bytes, {saved:.2}% less; {improved} modules shrank"),
        ),
    ]);
    rows
}

/// The line that MLGO's own tool ends with.
pub fn verdict(job: &Job) -> Option<String> {
    let summary = matches!(job.kind.as_str(), "trace" | "tune").then(|| json::summary(job))?;
    let (succeeded, modules) = (summary["succeeded"].as_u64()?, summary["modules"].as_u64()?);
    Some(format!("{succeeded} of {modules} modules succeeded.\n"))
}
