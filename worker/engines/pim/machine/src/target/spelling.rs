//! Tells a misspelt key from a note. pimsim-nn ignores both, and so models another chip than the
//! one that was meant.

use serde_json::Value;

/// A key this alike to a known one, from 0 to 1, is taken for it. The first measure finds slips
/// and abbreviations, and the second the keys that begin like a known one.
const EDIT_LIKENESS: f64 = 0.6;
const JARO_WINKLER_LIKENESS: f64 = 0.85;

/// pimsim-nn's own configs have this key, but it does not read it.
const UNREAD: &str = "input_buffer_latency_cycle";

/// Whether the key marks itself as no setting, as `_comment` and `$schema` do.
pub(super) fn is_note(key: &str) -> bool {
    key.starts_with(['_', '$', '#', '/'])
}

/// The one of `known` that an unknown key most resembles, if it resembles any.
pub(super) fn lookalike<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if is_note(key) || key == UNREAD {
        return None;
    }
    let key = format!("{key:.200}").to_lowercase();
    let alike = known.filter(|name| {
        strsim::normalized_damerau_levenshtein(&key, name) >= EDIT_LIKENESS
            || strsim::jaro_winkler(&key, name) >= JARO_WINKLER_LIKENESS
    });
    kiln_document::nearest(&key, alike)
}

/// Every key of `object` at any depth, with its path. Outer ones come first.
pub(super) fn paths(object: &Value) -> Vec<(&str, String)> {
    let fields = || object.as_object().into_iter().flatten();
    let own = fields().map(|(key, _)| (key.as_str(), key.clone()));
    let inner = fields().flat_map(|(parent, child)| {
        let under = move |(key, path)| (key, format!("{parent}.{path}"));
        paths(child).into_iter().map(under)
    });
    own.chain(inner).collect()
}

pub(super) fn advice(meant: &str) -> String {
    format!(
        "is not a known key here; write `{meant}`, or start its name with `_` to make it a note"
    )
}
