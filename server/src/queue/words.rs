//! The words by which a job can be found, and what the text of a search may mean.

use std::collections::BTreeSet;

use kiln_proto::kinds::KindInfo;
use kiln_proto::v1::{Failure, JobRequest, ListJobsRequest};
use uuid::Uuid;

/// How much of a failure's message a search sees.
const FAILURE_CHARACTERS: usize = 2000;
const WORD_CHARACTERS: usize = 64;
/// Shorter parts from the middle of a kind's name are in too many of them.
const LEAST_PART_OF_A_KIND: usize = 3;
/// They give the minute in which the job was submitted.
const LEAST_START_OF_AN_ID: usize = 8;

/// In lower case. Text without a letter or a digit is split at its spaces instead.
fn words(text: &str) -> Vec<String> {
    let has_letters = text.contains(char::is_alphanumeric);
    let parts = text.split(|c: char| c.is_whitespace() || has_letters && !c.is_alphanumeric());
    let parts = parts.filter(|part| !part.is_empty());
    Vec::from_iter(parts.map(|part| format!("{:.WORD_CHARACTERS$}", part.to_lowercase())))
}

pub(super) fn of_request(request: &JobRequest) -> Option<Vec<String>> {
    let texts = [&request.name].into_iter().chain(request.labels.values());
    let all = Vec::from_iter(texts.flat_map(|text| words(text)));
    (!all.is_empty()).then_some(all)
}

/// With a space between each two.
pub(super) fn of_failure(failure: &Failure) -> String {
    let message = kiln_report::plain(&format!("{:.FAILURE_CHARACTERS$}", failure.message));
    let all = BTreeSet::from_iter(words(&format!("{} {message}", failure.class())));
    Vec::from_iter(all).join(" ")
}

/// One thing that a search may mean. A job is found if it matches any of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Reading {
    /// With the kind and the labels that the search stands for.
    pub filter: ListJobsRequest,
    /// Each must start one of the job's.
    pub words: Vec<String>,
    pub id: Option<PartOfId>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct PartOfId {
    /// The lowest and the highest id with this start.
    pub range: [Uuid; 2],
    pub end: String,
}

impl Reading {
    /// A `tsquery` for all its words.
    pub(super) fn prefixes(&self) -> Option<String> {
        let quoted =
            |word: &String| format!("'{}':*", word.replace('\\', r"\\").replace('\'', "''"));
        (!self.words.is_empty()).then(|| Vec::from_iter(self.words.iter().map(quoted)).join(" & "))
    }
}

pub(super) fn readings(filter: &ListJobsRequest) -> Vec<Reading> {
    let mut tokens = Vec::from_iter(filter.search.split_whitespace());
    let mut all = readings_of(filter, &tokens);
    let ids = tokens.iter().map(|token| part_of_id(token));
    if let Some((place, id)) = ids.enumerate().find(|(_, id)| id.is_some()) {
        tokens.remove(place);
        let with_id = |rest| Reading {
            id: id.clone(),
            ..rest
        };
        all.extend(readings_of(filter, &tokens).into_iter().map(with_id));
    }
    all
}

/// Those in which no token is an id.
fn readings_of(filter: &ListJobsRequest, tokens: &[&str]) -> Vec<Reading> {
    let plain = Reading {
        filter: filter.clone(),
        words: words(&tokens.join(" ")),
        id: None,
    };
    let by_labels = [false, true].map(|has_spaces| with_labels(filter, tokens, has_spaces));
    let mut all = Vec::from_iter([plain].into_iter().chain(by_labels.into_iter().flatten()));
    all.dedup();
    all.extend(Vec::from_iter(all.iter().flat_map(with_kinds)));
    all
}

/// Takes each `KEY=VALUE` for a label. With `has_spaces`, a value goes on to the next of those.
fn with_labels(filter: &ListJobsRequest, tokens: &[&str], has_spaces: bool) -> Option<Reading> {
    let (mut labels, mut rest) = (Vec::<(String, String)>::new(), Vec::new());
    for &token in tokens {
        match (token.split_once('='), labels.last_mut()) {
            (Some((key, value)), _) => labels.push((key.into(), value.into())),
            (None, Some((_, value))) if has_spaces => *value += &format!(" {token}"),
            (None, _) => rest.push(token),
        }
    }
    let mut filter = filter.clone();
    let agrees = |(key, value): &(String, String)| {
        filter.labels.entry(key.clone()).or_insert(value.clone()) == value
    };
    (!labels.is_empty() && labels.iter().all(agrees)).then(|| Reading {
        filter,
        words: words(&rest.join(" ")),
        id: None,
    })
}

/// Takes the words that are parts of a kind's name for that kind.
fn with_kinds(reading: &Reading) -> impl Iterator<Item = Reading> {
    let wanted = &reading.filter.kind;
    let kinds = KindInfo::ALL.iter().map(|kind| kind.name);
    kinds
        .filter(move |kind| wanted.is_empty() || wanted == kind)
        .filter_map(|kind| {
            let is_part = |word: &str| {
                kind.starts_with(word) || word.len() >= LEAST_PART_OF_A_KIND && kind.contains(word)
            };
            let mut own = reading.clone();
            own.filter.kind = kind.into();
            own.words.retain(|word| !is_part(word));
            (own.words.len() < reading.words.len()).then_some(own)
        })
}

/// An id, its start, or `START..END`.
fn part_of_id(token: &str) -> Option<PartOfId> {
    let token = token.to_lowercase();
    let (start, end) = token.split_once("..").unwrap_or((&token, ""));
    let start = start.replace('-', "");
    let filled = |digit: &str| {
        Uuid::try_parse(&(start.clone() + &digit.repeat(32_usize.checked_sub(start.len())?))).ok()
    };
    let range = [filled("0")?, filled("f")?];
    let is_one = start.len() >= LEAST_START_OF_AN_ID && end.chars().all(|c| c.is_ascii_hexdigit());
    is_one.then(|| PartOfId {
        range,
        end: end.into(),
    })
}
