//! The limit on open files, whose usual default of 1,024 is one connection for each of a small fleet.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The limit as it now stands.
pub(crate) fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises this process's limit as far as it may.
pub(crate) fn allow_all() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let raised = Rlimit {
        current: maximum,
        maximum,
    };
    if let Err(error) = setrlimit(Resource::Nofile, raised) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
