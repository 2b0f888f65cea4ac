//! Why a program's file or folder was refused.

use std::io;
use std::path::PathBuf;

use super::folder::CONFIG_FILE;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct ListingError {
    pub file: PathBuf,
    pub problem: ListingProblem,
}

#[derive(Debug, thiserror::Error)]
pub enum ListingProblem {
    #[error("the file cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("the gzip file is truncated or damaged ({0}); copy it again")]
    Gzip(io::Error),
    #[error("the program expands to over the limit of {limit} bytes; raise max_program")]
    TooLarge { limit: u64 },
    #[error("the file is not JSON in UTF-8, plain or gzip")]
    NotText,
    #[error("the file is empty or truncated: {0}")]
    TruncatedJson(serde_json::Error),
    #[error("the file is not valid JSON: {0}")]
    Syntax(serde_json::Error),
    /// The JSON is valid, but a value in it is wrong.
    #[error(transparent)]
    Value(serde_json::Error),
    #[error("`config` is missing, so this is not a pimsim-nn program")]
    NoConfig,
    #[error(transparent)]
    Config(#[from] FieldError),
    #[error(
        "core {core} has instructions, but `core_cnt` is {count}; \
         make that the highest id plus 1"
    )]
    CoreOutOfRange { core: u32, count: u32 },
    #[error("there are no instructions for any core below `core_cnt`, which is {count}")]
    NoInstructions { count: u32 },
    #[error("instruction {index}: {error}")]
    Instruction { index: usize, error: RecordError },
    #[error("the folder has no {CONFIG_FILE}; name the program's file instead")]
    NoConfigFile,
    #[error("core_{core}.pim or core_{core}.json is missing; each core below `core_cnt` needs one")]
    NoCoreFile { core: u32 },
    #[error("this is one core's binary file; name its folder instead")]
    LoneBinary,
    #[error("the file does not start with `PIMB` and version 1")]
    BinaryHeader,
    #[error("the file is truncated: it holds {found} of its {count} instructions")]
    TruncatedBinary { found: usize, count: usize },
}

/// What is wrong with one instruction.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("`op` is missing")]
    NoOp,
    #[error("`{op}` is not an instruction of pimsim-nn")]
    UnknownOp { op: String },
    #[error("pimsim-nn cannot run `{op}`; remove it")]
    UnsupportedOp { op: String },
    #[error(transparent)]
    Operand(#[from] FieldError),
}

#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    #[error("`{key}` is {value}, which is out of range")]
    OutOfRange { key: &'static str, value: i64 },
    #[error("`{key}` is not a number")]
    NotANumber { key: &'static str },
}
