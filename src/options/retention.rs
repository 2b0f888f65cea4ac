//! How long a coordinator keeps things.

use std::time::Duration;

use kiln_server::RetentionPolicy;

use super::values::{Values, setting};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Retention")]
pub(crate) struct RetentionOptions {
    /// How long to keep a job and its descendants after it ends [default: for ever]
    #[arg(long, env = "KILN_KEEP_JOBS", value_name = "DURATION")]
    keep_jobs: Option<humantime::Duration>,
    /// How long to keep an entry of the result cache [default: --keep-jobs]
    #[arg(long, env = "KILN_KEEP_CACHE", value_name = "DURATION")]
    keep_cache: Option<humantime::Duration>,
    /// How long to keep a file that no job or cache entry needs; at least 1m
    #[arg(
        long,
        env = "KILN_KEEP_FILES",
        value_name = "DURATION",
        default_value = "1day"
    )]
    keep_files: humantime::Duration,
    /// How often to remove what is older; 0s leaves it to `kiln gc`
    #[arg(
        long,
        env = "KILN_GC_EVERY",
        value_name = "DURATION",
        default_value = "1h"
    )]
    gc_every: humantime::Duration,
}

impl RetentionOptions {
    pub(crate) fn policy(&self) -> RetentionPolicy {
        RetentionPolicy {
            keep_jobs: self.keep_jobs.map(Into::into),
            keep_cache: self.keep_cache.map(Into::into),
            keep_files: self.keep_files.into(),
        }
    }

    pub(crate) fn values(&self) -> Values {
        Values::from([
            setting("keep_jobs", self.keep_jobs),
            setting("keep_cache", self.keep_cache),
            setting("keep_files", [self.keep_files]),
            setting("gc_every", [self.gc_every]),
        ])
    }

    pub(crate) fn period(&self) -> Option<Duration> {
        Some(*self.gc_every).filter(|period| !period.is_zero())
    }
}
