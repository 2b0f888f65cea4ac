//! Why a file was refused, in words for the person who wrote it.

use serde_path_to_error::Path;

use crate::advice::describe;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{error}{}", no_break_space.map_or(String::new(), retype))]
    Syntax {
        error: SyntaxError,
        /// The first line with one. Text copied from a web page often has them.
        no_break_space: Option<usize>,
    },
    #[error("the file must hold keys with values")]
    NotATable,
    /// A key is unknown or missing, or has a value of the wrong kind.
    #[error("{}{}", line.map_or(String::new(), |line| format!("line {line}: ")), describe(key, error))]
    Value {
        line: Option<usize>,
        key: Path,
        error: serde_json::Error,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    // The parser's own display quotes the line, which in a settings file may hold a secret.
    #[error("not valid TOML at line {line}: {message}")]
    Toml { line: usize, message: String },
    #[error("not valid YAML: {0}")]
    Yaml(Box<serde_saphyr::Error>),
    #[error(
        "with its aliases written out, the file has over {limit} keys and values; list fewer, or use JSON"
    )]
    TooManyNodes { limit: usize },
    #[error("not valid JSON: {0}")]
    Json(serde_json::Error),
}

fn retype(line: usize) -> String {
    format!("; line {line} has a no-break space, so retype its spaces")
}
