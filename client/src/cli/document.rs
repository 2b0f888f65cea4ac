//! Reading the TOML, YAML and JSON files that people write, with errors that point at the line.

mod lenient;
mod place;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::{Error, Result};
use lenient::Lenient;
pub use lenient::whole;

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Toml,
    Yaml,
    Json,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str() {
            Some("toml") => Ok(Self::Toml),
            Some("yaml" | "yml") => Ok(Self::Yaml),
            Some("json") => Ok(Self::Json),
            _ => Err(Error::file(
                path,
                "its name must end in .toml, .yaml or .json",
            )),
        }
    }
}

pub fn read<T: DeserializeOwned>(path: &Path, format: Format) -> Result<T> {
    parse(&read_text(path, MAX_BYTES)?, format).map_err(|problem| Error::file(path, problem))
}

/// For a fault that shows only after reading.
pub fn line_of_key(path: &Path, format: Format, key: &str) -> Option<usize> {
    let key = Segment::Map { key: key.into() };
    place::line_of(&read_text(path, MAX_BYTES).ok()?, format, &[&key])
}

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::unreadable(path, &error))?;
    if bytes.len() as u64 > max_bytes {
        let problem = format!("the file is over the limit of {} MiB", max_bytes >> 20);
        return Err(Error::file(path, problem));
    }
    decode(&bytes)
        .ok_or_else(|| Error::file(path, "the file is not Unicode text; save it as UTF-8"))
}

pub(super) fn parse<T: DeserializeOwned>(text: &str, format: Format) -> Result<T, String> {
    let value = untyped(text, format).map_err(|problem| problem + &invisible_culprit(text))?;
    if !value.is_object() {
        return Err("the file must hold keys with values".into());
    }
    serde_path_to_error::deserialize(Lenient(value)).map_err(|error| {
        let problem = describe(&error.path().to_string(), &error.inner().to_string());
        match place::line_of(text, format, &Vec::from_iter(error.path())) {
            Some(line) => format!("line {line}: {problem}"),
            None => problem,
        }
    })
}

/// For a part of a file that has been read already.
pub(super) fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(Lenient(value))
        .map_err(|error| describe(&error.path().to_string(), &error.inner().to_string()))
}

fn untyped(text: &str, format: Format) -> Result<Value, String> {
    Ok(match format {
        Format::Toml => toml::from_str(text).map_err(|error| {
            // Its own display quotes the line, which in a settings file may hold a secret.
            let line = place::line_at(text, error.span().unwrap_or_default().start);
            format!("not valid TOML at line {line}: {}", error.message())
        })?,
        Format::Yaml => {
            let mut options = serde_saphyr::Options::default();
            options.strict_booleans = true;
            options.with_snippet = false;
            serde_saphyr::from_str_with_options(text, options)
                .map_err(|error| format!("not valid YAML: {error}"))?
        }
        Format::Json => serde_json::from_str::<place::DistinctKeys>(text)
            .and_then(|_| serde_json::from_str(text))
            .map_err(|error| format!("not valid JSON: {error}"))?,
    })
}

/// A hint about a character that looks like a space, as text copied from a web page often has.
fn invisible_culprit(text: &str) -> String {
    let line = text.lines().position(|line| line.contains('\u{a0}'));
    let hint = |index: usize| {
        format!(
            "; line {} has a no-break space, so retype its spaces",
            index + 1
        )
    };
    line.map(hint).unwrap_or_default()
}

/// UTF-8, or whatever a byte-order mark says.
fn decode(bytes: &[u8]) -> Option<String> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    (!text.contains('\0')).then(|| text.into_owned())
}

fn describe(key: &str, problem: &str) -> String {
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
    let problem = plain_words
        .iter()
        .fold(problem.to_owned(), |text, (rust, plain)| {
            text.replace(&format!("expected {rust}"), &format!("expected {plain}"))
        });
    match key {
        "." => problem,
        _ => format!("`{key}`: {problem}"),
    }
}

/// Says that `key`, whose last part is `name`, is unknown, and offers the nearest known name.
pub fn unknown_key<'a>(key: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let likeness = |known: &str| strsim::jaro_winkler(&name.to_lowercase(), known);
    match known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("unknown key `{key}`; the nearest valid key is `{nearest}`"),
        None => format!("unknown key `{key}`"),
    }
}
