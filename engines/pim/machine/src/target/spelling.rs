//! Tells a misspelt key from a note. pimsim-nn ignores both, and so models another chip than the
//! one that was meant.

use std::collections::BTreeSet;

use serde_json::Value;

/// A key this alike to a known one, from 0 to 1, is taken for it. The first measure finds typos
/// and abbreviations, and the second the keys that begin like a known one.
const MIN_EDIT_SIMILARITY: f64 = 0.6;
const MIN_JARO_WINKLER: f64 = 0.85;

/// Words that mean the same in a key. The first stands for the rest.
const SYNONYMS: [&[&str]; 4] = [
    &["count", "cnt", "num", "number", "n"],
    &["resolution", "precision", "bit"],
    &["xbar", "crossbar"],
    &["size", "row", "column", "col"],
];
const FILLERS: [&str; 3] = ["of", "per", "array"];

/// pimsim-nn's own configs have this key, but it does not read it.
const UNREAD: &str = "input_buffer_latency_cycle";

/// Whether the key marks itself as no setting, as `_comment` and `$schema` do.
pub(super) fn is_note(key: &str) -> bool {
    key.starts_with(['_', '$', '#', '/'])
}

/// The one of `known` that an unknown key most resembles, if it resembles any.
pub(super) fn closest_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if is_note(key) || key == UNREAD {
        return None;
    }
    let key = format!("{key:.200}").to_lowercase();
    let (own, known) = (words(&key), Vec::from_iter(known));
    if let Some(same) = known.iter().find(|name| words(name) == own) {
        return Some(same);
    }
    // A shared beginning is not enough: `adc_type` is no kind of `adc_static_power`.
    let has_every_word = |name: &str| {
        let theirs = words(name);
        own.iter().all(|word| {
            theirs.iter().any(|other| {
                other.starts_with(word.as_str())
                    || word.starts_with(other.as_str())
                    || is_typo(word, other)
            })
        })
    };
    let alike = known.into_iter().filter(|name| {
        is_typo(&key, name)
            || strsim::jaro_winkler(&key, name) >= MIN_JARO_WINKLER && has_every_word(name)
    });
    let similarity = |name: &str| strsim::jaro_winkler(&key, name);
    alike.max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
}

fn is_typo(given: &str, known: &str) -> bool {
    strsim::normalized_damerau_levenshtein(given, known) >= MIN_EDIT_SIMILARITY
}

/// What a key says, whatever its words' order and number. A plural alone is a count.
fn words(key: &str) -> BTreeSet<String> {
    let given = key.split(|letter: char| !letter.is_alphanumeric());
    let singular = given.map(|word| word.strip_suffix('s').unwrap_or(word));
    let standard = |word: &str| {
        let synonyms = SYNONYMS.iter().find(|it| it.contains(&word));
        synonyms.map_or(word, |it| it[0]).to_owned()
    };
    let mut words: BTreeSet<_> = singular
        .filter(|word| !word.is_empty() && !FILLERS.contains(word))
        .map(standard)
        .collect();
    if words.len() == 1 && key.ends_with('s') {
        words.insert("count".to_owned());
    }
    words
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
