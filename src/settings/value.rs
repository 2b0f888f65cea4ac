//! Turning a value in the settings file into the arguments that its flag would take.

use std::error::Error as _;
use std::path::{Path, PathBuf};

use clap::{Arg, Command};
use kiln_cli::config_file;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ValueError {
    #[error("it must be a string, a whole number, true or false")]
    WrongType,
    #[error("`{key}` is read as a number, which may drop digits; put it in quotes")]
    UnquotedFloat { key: String },
    #[error("{argument:?} is not valid: {}", reason(.error))]
    Rejected {
        argument: String,
        error: clap::Error,
    },
}

/// Without clap's advice on usage, which is about flags.
fn reason(error: &clap::Error) -> String {
    let cause = error.source();
    cause.map_or_else(|| error.kind().to_string(), ToString::to_string)
}

/// Checks a value with the option's own parser. A relative path is taken from the file's folder.
pub(crate) fn arguments(
    option: &Arg,
    value: Value,
    folder: &Path,
) -> Result<Vec<String>, ValueError> {
    let takes_list = option.get_value_delimiter().is_some();
    let arguments: Result<Vec<_>, ValueError> = match value {
        Value::Array(items) if takes_list => items.into_iter().map(scalar).collect(),
        Value::Object(pairs) if takes_list => pairs
            .into_iter()
            .map(|(key, value)| match value.is_f64() {
                true => Err(ValueError::UnquotedFloat { key }),
                false => Ok(format!("{key}={}", scalar(value)?)),
            })
            .collect(),
        single => scalar(single).map(|argument| vec![argument]),
    };
    let parser = option.get_value_parser().clone();
    let is_path = parser.type_id() == clap::value_parser!(PathBuf).type_id();
    let names_paths = matches!(option.get_id().as_str(), "datasets" | "tools");
    let probe = Arg::new("value").value_parser(parser);
    let probe = Command::new("kiln").arg(probe.ignore_case(option.is_ignore_case_set()));
    let check = |argument: String| match probe
        .clone()
        .try_get_matches_from(["kiln", "--", &argument])
    {
        Ok(_) if is_path && !argument.contains("://") => {
            Ok(folder.join(argument).to_string_lossy().into_owned())
        }
        // NAME=PATH. A program's bare name is looked for on PATH.
        Ok(_) if names_paths => Ok(match argument.split_once('=') {
            Some((name, path)) if path.contains('/') || option.get_id() == "datasets" => {
                format!("{name}={}", folder.join(path).display())
            }
            _ => argument,
        }),
        Ok(_) => Ok(argument),
        Err(error) => Err(ValueError::Rejected { argument, error }),
    };
    arguments?.into_iter().map(check).collect()
}

fn scalar(value: Value) -> Result<String, ValueError> {
    match value {
        Value::String(text) => Ok(text),
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        other => (other.as_f64().and_then(config_file::whole))
            .map(|number| number.to_string())
            .ok_or(ValueError::WrongType),
    }
}
