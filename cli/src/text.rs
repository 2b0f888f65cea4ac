//! Times and tables as text for people.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use prost_types::Timestamp;

/// Aligned columns.
pub fn table<R: AsRef<[String]>>(rows: impl IntoIterator<Item = R>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row.as_ref()[column].chars().count())
            .max()
    };
    let columns = 0..rows.first().map_or(0, |row| row.as_ref().len());
    let widths = Vec::from_iter(columns.map(|column| width(column).unwrap_or(0).min(200)));
    let line = |row: &R| {
        let cells = row
            .as_ref()
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn titled_table<const N: usize>(
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table_without(&[], titles, rows)
}

/// Leaves out the columns with the titles in `hidden`.
pub fn table_without<const N: usize>(
    hidden: &[&str],
    titles: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let shown = |row: [String; N]| {
        let cells = row.into_iter().zip(titles);
        Vec::from_iter(cells.filter_map(|(cell, title)| (!hidden.contains(&title)).then_some(cell)))
    };
    table(
        [titles.map(str::to_owned)]
            .into_iter()
            .chain(rows)
            .map(shown),
    )
}

fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::try_from(time)
        .unwrap_or(SystemTime::UNIX_EPOCH)
        .max(SystemTime::UNIX_EPOCH)
}

/// RFC 3339, to the millisecond.
pub fn timestamp(time: Timestamp) -> String {
    humantime::format_rfc3339_millis(system_time(time)).to_string()
}

/// RFC 3339, to the second, or nothing.
pub fn moment(time: Option<Timestamp>) -> String {
    let format = |time| humantime::format_rfc3339_seconds(system_time(time)).to_string();
    time.map(format).unwrap_or_default()
}

pub(crate) fn span(start: Option<Timestamp>, end: Option<Timestamp>) -> String {
    let Some((start, end)) = start.zip(end) else {
        return String::new();
    };
    match system_time(end)
        .duration_since(system_time(start))
        .unwrap_or_default()
    {
        short if short.as_secs() < 60 => format!("{:.2}s", short.as_secs_f64()),
        long => humantime::format_duration(Duration::from_secs(long.as_secs())).to_string(),
    }
}

pub(crate) fn pairs(pairs: &BTreeMap<String, String>) -> String {
    let pairs: Vec<_> = pairs
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.join(",")
}

/// The start of a file's name, for a job's name.
pub(crate) fn short(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{name:.30}")
}
