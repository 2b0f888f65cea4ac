//! A target's files as text, and what is said about their keys.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use kiln_config_reader::Format;
use serde_json::Value;

/// A NoC file for 4,096 cores takes about half of this.
const MAX_BYTES: u64 = 1 << 30;

/// A file's content, and what to call it in messages.
#[derive(Clone, Copy, Debug)]
pub struct TargetFile<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

/// An error in a target's files. It is always the user's to fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}: {}{remark}", line.map_or(String::new(), |line| format!("line {line}: ")))]
pub struct TargetError {
    pub file: String,
    pub line: Option<usize>,
    pub remark: Remark,
}

/// Something to say about one key, or about the whole file when `key` is empty.
#[derive(Clone, Debug)]
pub struct Remark {
    pub key: String,
    pub advice: String,
}

impl Remark {
    pub(super) fn new(key: &str, advice: impl Into<String>) -> Self {
        Self {
            key: key.to_owned(),
            advice: advice.into(),
        }
    }

    pub(super) fn expected(key: &str, given: &Value, expected: &str) -> Self {
        let mut given = given.to_string();
        if let Some((end, _)) = given.char_indices().nth(40) {
            given.replace_range(end.., "...");
        }
        Self::new(key, format!("is {given}; make it {expected}"))
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key.as_str() {
            "" => write!(f, "the file {}", self.advice),
            key => write!(f, "`{key}` {}", self.advice),
        }
    }
}

impl<'a> TargetFile<'a> {
    /// For what is said about a file whose content is not at hand.
    pub(super) fn named(name: &'a str) -> Self {
        Self { name, bytes: &[] }
    }

    pub(super) fn json(self) -> Result<Value, TargetError> {
        let refuse = |advice: &str| self.locate(Remark::new("", advice));
        let text = kiln_config_reader::decode(self.bytes)
            .ok_or_else(|| refuse("is not Unicode text; save it as JSON in UTF-8"))?;
        if text.trim().is_empty() {
            return Err(refuse("is empty; it should hold a JSON object"));
        }
        kiln_config_reader::untyped(&text, Format::Json).map_err(|problem| {
            refuse(&format!(
                "is {problem}; remove any comments, trailing commas, repeated keys or NaN"
            ))
        })
    }

    pub(super) fn locate(self, remark: Remark) -> TargetError {
        let has_place = !remark.key.is_empty() && !self.bytes.is_empty();
        let text = has_place
            .then(|| kiln_config_reader::decode(self.bytes))
            .flatten();
        TargetError {
            file: self.name.to_owned(),
            line: text
                .and_then(|text| kiln_config_reader::line_of_key(&text, Format::Json, &remark.key)),
            remark,
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, TargetError> {
    let mut bytes = Vec::new();
    let advice =
        match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 <= MAX_BYTES => return Ok(bytes),
            Ok(_) => format!("is over the limit of {} GiB", MAX_BYTES >> 30),
            Err(error) => format!("cannot be read: {error}"),
        };
    Err(TargetFile::named(&path.to_string_lossy()).locate(Remark::new("", advice)))
}
