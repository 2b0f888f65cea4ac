//! Reading the TOML, YAML and JSON that people write, with errors that point at the line.

mod advice;
mod error;
mod lenient;
mod location;
mod yaml;

use std::borrow::Cow;

use encoding_rs::UTF_8;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Path;

pub use advice::{nearest, unknown_key};
pub use error::{Error, SyntaxError};
use lenient::Lenient;
pub use lenient::whole;
pub use location::line_of_key;

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Toml,
    Yaml,
    Json,
}

impl Format {
    /// The one that the file's extension names.
    pub fn of(path: &std::path::Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// The text of a file in UTF-8, or in the encoding that its byte-order mark names, less that mark.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

pub fn parse<T: DeserializeOwned>(text: &str, format: Format) -> Result<T, Error> {
    let value = untyped(text, format)?;
    if !value.is_object() {
        return Err(Error::NotATable);
    }
    deserialize(value, |key| {
        location::line_of(text, format, &Vec::from_iter(key))
    })
}

/// For a part of a file that has been read already.
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    deserialize(value, |_| None)
}

fn deserialize<T: DeserializeOwned>(
    value: Value,
    line_of: impl Fn(&Path) -> Option<usize>,
) -> Result<T, Error> {
    serde_path_to_error::deserialize(Lenient(value)).map_err(|error| Error::Value {
        line: line_of(error.path()),
        key: error.path().clone(),
        error: error.into_inner(),
    })
}

pub fn untyped(text: &str, format: Format) -> Result<Value, Error> {
    value_of(text, format).map_err(|error| Error::Syntax {
        error,
        no_break_space: text.find('\u{a0}').map(|at| location::line_at(text, at)),
    })
}

fn value_of(text: &str, format: Format) -> Result<Value, SyntaxError> {
    match format {
        Format::Toml => toml::from_str(text).map_err(|error| SyntaxError::Toml {
            line: location::line_at(text, error.span().unwrap_or_default().start),
            message: error.message().to_owned(),
        }),
        Format::Yaml => yaml::value_of(text),
        Format::Json => serde_json::from_str::<location::DistinctKeys>(text)
            .and_then(|_| serde_json::from_str(text))
            .map_err(SyntaxError::Json),
    }
}

/// Each value but null as text, with the keys that lead to it.
pub fn flatten(value: &Value) -> Vec<(String, String)> {
    let under = |(name, value)| {
        let prefixed = move |(key, text)| (format!("{name} {key}").trim_end().to_owned(), text);
        flatten(value).into_iter().map(prefixed)
    };
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => fields.iter().flat_map(under).collect(),
        Value::String(text) => vec![(String::new(), text.clone())],
        other => vec![(String::new(), other.to_string())],
    }
}
