//! Telling the writer of a file what is wrong, in plain words.

use serde_path_to_error::Path;

/// By Jaro-Winkler, from 0 to 1. Unrelated words reach about 0.6.
const MIN_SIMILARITY: f64 = 0.75;

/// serde's complaint about the value at `key`, without Rust's names for types.
pub(crate) fn describe(key: &Path, error: &serde_json::Error) -> String {
    let (key, problem) = (&*key.to_string(), error.to_string());
    if problem.starts_with("unknown field") {
        // serde quotes the unknown key, and then each known one.
        let mut quoted = problem.split('`').skip(1).step_by(2);
        return unknown_key(key, quoted.next().unwrap_or(key), quoted);
    }
    let plain_words = [
        ("a nonzero u32", "a whole number from 1 up"),
        ("u32", "a whole number from 0 up"),
        ("i32", "a whole number"),
        ("f64", "a number"),
    ];
    let problem = plain_words.iter().fold(problem, |text, (rust, plain)| {
        text.replace(&format!("expected {rust}"), &format!("expected {plain}"))
    });
    match key {
        "." => problem,
        _ => format!("`{key}`: {problem}"),
    }
}

/// Says that `key`, whose last part is `name`, is unknown, and offers a known name that is close.
pub fn unknown_key<'a>(key: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    match nearest(name, known) {
        Some(nearest) => format!("unknown key `{key}`; the nearest valid key is `{nearest}`"),
        None => format!("unknown key `{key}`"),
    }
}

/// The one of `known` that is most like `name`, if any is close.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let start = format!("{name:.200}").to_lowercase();
    let similarity = |known: &str| strsim::jaro_winkler(&start, &known.to_lowercase());
    let close = known
        .into_iter()
        .filter(|known| similarity(known) >= MIN_SIMILARITY);
    close.max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_offered_only_if_it_is_close() {
        let offered = |name| nearest(name, ["priority", "queue", "timeout", "hop_ns"]);
        let typos = ["priorty", "Queues", "time_out", "hop"].map(offered);
        assert_eq!(typos, ["priority", "queue", "timeout", "hop_ns"].map(Some));
        assert_eq!(["colour", "x", "retries"].map(offered), [None; 3]);
    }
}
