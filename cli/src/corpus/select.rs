//! Choosing some of a corpus's modules.

use std::str::FromStr;

use kiln_proto::Digest;

use super::index::Located;
use kiln_client::{Error, Result};

/// A regular expression that must match at the start, as with Python's `re.match`.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    text: String,
    anchored: regress::Regex,
}

#[derive(Debug, thiserror::Error)]
#[error("this is not a regular expression: {0}")]
pub(crate) struct BadPattern(regress::Error);

impl FromStr for Pattern {
    type Err = BadPattern;

    fn from_str(text: &str) -> Result<Self, BadPattern> {
        let (flags, body) = text
            .strip_prefix("(?i)")
            .map_or(("", text), |body| ("i", body));
        let anchored = regress::Regex::new(body)
            .and_then(|_| regress::Regex::with_flags(&format!("^(?:{body})"), flags))
            .map_err(BadPattern)?;
        let text = text.to_owned();
        Ok(Self { text, anchored })
    }
}

impl Pattern {
    pub(crate) fn matches(&self, text: &str) -> bool {
        self.anchored.find(text).is_some()
    }
}

pub(crate) fn filter(names: &mut Vec<String>, pattern: &Pattern) -> Result<()> {
    let example = names.first().cloned().unwrap_or_default();
    names.retain(|name| pattern.matches(name));
    match names.is_empty() {
        true => Err(Error::BadInput(format!(
            "module_filter `{}` matches no module; it must match from the start of a name such as {example:?}",
            pattern.text
        ))),
        false => Ok(()),
    }
}

/// Takes `floor(count * rate)` modules, one from each equal slice of the ranking by size, and
/// keeps their order.
pub(crate) fn sample(modules: Vec<Located>, rate: f64, seed: u64) -> Result<Vec<Located>> {
    let all = modules.len();
    let wanted = (all as f64 * rate) as usize;
    if wanted == 0 {
        return Err(Error::BadInput(format!(
            "a sampling_rate of {rate} takes none of the {all} modules; raise it"
        )));
    }
    let mut ranking = Vec::from_iter(0..all);
    ranking.sort_by_key(|&index| (modules[index].bitcode_bytes, &modules[index].name));
    // A digest, unlike a library's generator, draws the same in every version.
    let lot = |index: &&usize| Digest::of(format!("{seed} {}", modules[**index].name));
    let mut taken = vec![false; all];
    for slice in 0..wanted {
        let slice = &ranking[slice * all / wanted..(slice + 1) * all / wanted];
        if let Some(&index) = slice.iter().min_by_key(lot) {
            taken[index] = true;
        }
    }
    let chosen = modules.into_iter().zip(taken).filter(|(_, taken)| *taken);
    Ok(chosen.map(|(module, _)| module).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes_sampled(rate: f64, seed: u64) -> Vec<u64> {
        let module = |size: u64| Located {
            name: format!("m{size}"),
            bitcode: "".into(),
            bitcode_bytes: size,
            command: None,
            thinlto_index: None,
        };
        let sampled = sample((0..100).map(module).collect(), rate, seed).unwrap();
        sampled.iter().map(|module| module.bitcode_bytes).collect()
    }

    #[test]
    fn a_sample_has_a_module_from_each_slice_of_sizes_and_follows_its_seed() {
        let sample = sizes_sampled(0.109, 1);
        assert!(sample.iter().map(|size| size / 10).eq(0..10), "{sample:?}");
        assert_eq!(sample, sizes_sampled(0.109, 1));
        assert_ne!(sample, sizes_sampled(0.109, 2));
        assert_eq!(sizes_sampled(1.0, 3), Vec::from_iter(0..100));
    }

    #[test]
    fn a_pattern_matches_from_the_start_and_may_look_ahead() {
        let matches = |pattern: &str| {
            let pattern: Pattern = pattern.parse().unwrap();
            ["lua/lapi.o", "zlib/lua.o"].map(|name| pattern.matches(name))
        };
        assert_eq!(matches("x|lua"), [true, false]);
        assert_eq!(matches("(?!lua/)"), [false, true]);
        assert_eq!(matches(r"(?i).*LUA\.o$"), [false, true]);
        assert!("a)(b".parse::<Pattern>().is_err());
    }
}
