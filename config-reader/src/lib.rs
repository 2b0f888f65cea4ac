//! Reading the TOML, YAML and JSON that people write, with errors that point at the line.

mod advice;
mod lenient;
mod place;
mod yaml;

use std::borrow::Cow;

use encoding_rs::UTF_8;
use serde::de::DeserializeOwned;
use serde_json::Value;

use advice::{describe, invisible_culprit};
pub use advice::{nearest, unknown_key};
use lenient::Lenient;
pub use lenient::whole;
pub use place::line_of_key;

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Toml,
    Yaml,
    Json,
}

/// The text of a file in UTF-8, or in the encoding that its byte-order mark names, less that mark.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

pub fn parse<T: DeserializeOwned>(text: &str, format: Format) -> Result<T, String> {
    let value = untyped(text, format)?;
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
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(Lenient(value))
        .map_err(|error| describe(&error.path().to_string(), &error.inner().to_string()))
}

pub fn untyped(text: &str, format: Format) -> Result<Value, String> {
    value_of(text, format).map_err(|problem| problem + &invisible_culprit(text))
}

fn value_of(text: &str, format: Format) -> Result<Value, String> {
    Ok(match format {
        Format::Toml => toml::from_str(text).map_err(|error| {
            // Its own display quotes the line, which in a settings file may hold a secret.
            let line = place::line_at(text, error.span().unwrap_or_default().start);
            format!("not valid TOML at line {line}: {}", error.message())
        })?,
        Format::Yaml => yaml::value_of(text)?,
        Format::Json => serde_json::from_str::<place::DistinctKeys>(text)
            .and_then(|_| serde_json::from_str(text))
            .map_err(|error| format!("not valid JSON: {error}"))?,
    })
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
