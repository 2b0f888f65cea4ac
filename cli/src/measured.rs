//! What the benchmark commands share: parts of their specs, and the wording of their summaries.

use std::num::NonZeroU32;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;

/// In a spec, 0 stands for the default.
pub(crate) fn count(given: Option<NonZeroU32>) -> u32 {
    given.map_or(0, u32::from)
}

/// The folder that names a file's benchmark: from the current one, if it lies in there. It is empty
/// for what is no file, such as a built-in network.
pub(crate) fn folder_of(file: &Path) -> String {
    let Some(folder) = file.parent().filter(|_| file.is_file()) else {
        return String::new();
    };
    let here = std::env::current_dir().unwrap_or_default();
    let parts = folder.strip_prefix(here).unwrap_or(folder).components();
    let folder = PathBuf::from_iter(parts.filter(|part| *part != Component::CurDir));
    folder.to_string_lossy().into_owned()
}

pub(crate) fn number(object: &Value, key: &str) -> f64 {
    object[key].as_f64().unwrap_or(f64::NAN)
}

pub(crate) fn word<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// To four figures, or to a whole number if that has more.
pub(crate) fn rounded(value: f64) -> String {
    let places = if value == 0.0 {
        0.0
    } else {
        3.0 - value.abs().log10().floor()
    };
    format!("{value:.0$}", places.clamp(0.0, 12.0) as usize)
}

pub(crate) fn spread(spread: &Value, unit: &str) -> String {
    let [min, median, max] = ["min", "median", "max"].map(|key| rounded(number(spread, key)));
    match spread["samples"].as_array().map_or(0, Vec::len) {
        0 | 1 => format!("{median} {unit}"),
        count => format!("{median} {unit}, the median of {count} from {min} to {max}"),
    }
}

/// The rows, and then the engines' versions and the machine.
pub(crate) fn with_setting<K: ToString>(
    rows: impl IntoIterator<Item = (K, String)>,
    summary: &Value,
) -> Vec<(String, String)> {
    let versions = summary["versions"].as_object().into_iter().flatten();
    let versions =
        versions.map(|(name, version)| format!("{name} {}", version.as_str().unwrap_or_default()));
    let machine = &summary["machine"];
    let shared = if machine["exclusive"] == true {
        ""
    } else {
        ", open to other jobs"
    };
    let setting = [
        ("versions".to_owned(), Vec::from_iter(versions).join(", ")),
        (
            "machine".to_owned(),
            format!("{}{shared}", word(machine, "class")),
        ),
    ];
    let rows = rows
        .into_iter()
        .map(|(name, value)| (name.to_string(), value));
    rows.chain(setting).collect()
}
