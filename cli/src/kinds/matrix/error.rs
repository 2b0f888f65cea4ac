//! What can be wrong with a matrix file. `at` is the key or the flag that has the fault.

use super::print::GITHUB_ROWS;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MatrixError {
    #[error("`{at}`: unknown {noun} `{name}`; {advice}")]
    Unknown {
        at: String,
        noun: String,
        name: String,
        advice: String,
    },
    #[error("`{at}`: {name:?} must be made of letters, digits, - and _")]
    BadName { at: String, name: String },
    #[error("`{at}` has `{value}` twice; list it once")]
    Repeated { at: String, value: String },
    #[error("`{at}` has an empty list for `{axis}`; give it a value")]
    EmptyList { at: String, axis: String },
    #[error("`axes` needs at least one axis, and each axis at least one value")]
    NoAxes,
    #[error("`axes`: every row has a `{0}` already; give the axis another name")]
    ReservedAxis(String),
    #[error(
        "it makes {count} rows, over the limit of {limit}; list fewer values, or raise --max-rows"
    )]
    TooManyRows { count: u64, limit: u64 },
    #[error(
        "it makes {count} rows, and GitHub takes at most {GITHUB_ROWS} in one matrix; give --split {}, or run them with --submit",
        count.div_ceil(GITHUB_ROWS)
    )]
    TooManyForGithub { count: usize },
    #[error("`{at}` must have either `include` or `exclude`")]
    AmbiguousRule { at: String },
    #[error("`{at}` has no value for `{axis}`; give it one for each axis")]
    IncompleteRow { at: String, axis: String },
    #[error("`{at}` changes nothing; give it a `runner`, `timeout`, `job` or `expect_failure`")]
    EmptyOverride { at: String },
    #[error("`{at}` has no entry for {os}; add one")]
    MissingOs { at: String, os: String },
    #[error("`runners.{last}.larger` leads back to {next}; leave it out on the largest")]
    RunnerCycle { last: String, next: String },
    #[error("`runner` and `timeout` each need a value")]
    NoDefaults,
    #[error("its rows depend on the event; give --event one of {}", events.join(", "))]
    NoEvent { events: Vec<String> },
    #[error("no row is left to run; give --explain in place of --submit to see why")]
    NoRows,
    #[error(
        "it has no job to run; add a `[jobs.NAME]` table and, if there are several, name one as `job`"
    )]
    NoJob,
    #[error("`jobs.{job}` cannot have `{key}`; set it with {instead}")]
    NotForTemplate {
        job: String,
        key: &'static str,
        instead: &'static str,
    },
}
