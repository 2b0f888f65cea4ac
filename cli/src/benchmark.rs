//! What the benchmark commands share: parts of their specs, and the wording of their summaries.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Component, Path, PathBuf};

use kiln_proto::benchmark::{Machine, Quartiles};
use kiln_report::figures::rounded;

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

pub(crate) fn spread(values: &Quartiles, unit: &str) -> String {
    let [min, median, max] = [values.min, values.median, values.max].map(rounded);
    match values.samples.len() {
        0 | 1 => format!("{median} {unit}"),
        count => format!("{median} {unit}, the median of {count} from {min} to {max}"),
    }
}

/// The rows that end a benchmark's summary.
pub(crate) fn setting(
    versions: &BTreeMap<String, String>,
    machine: &Machine,
) -> [(&'static str, String); 2] {
    let versions = versions
        .iter()
        .map(|(name, version)| format!("{name} {version}"));
    let shared = if machine.exclusive {
        ""
    } else {
        ", open to other jobs"
    };
    [
        ("versions", Vec::from_iter(versions).join(", ")),
        ("machine", format!("{}{shared}", machine.class)),
    ]
}
