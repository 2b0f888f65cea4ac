//! Which paths a program was denied. Landlock tells nobody, so each path that the program asks for
//! is noted, and after a failure is held against the rules.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::Confinement;
use crate::tools::installation::interpreter;

const MOST_KEPT: usize = 10_000;
/// The starts of what most programs try, and do without.
const ROUTINE: [&str; 9] = [
    "/dev/tty",
    "/etc/group",
    "/etc/locale.alias",
    "/etc/localtime",
    "/etc/nsswitch.conf",
    "/etc/passwd",
    "/etc/ssl/openssl.cnf",
    "/proc",
    "/sys",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
    Create,
    Execute,
}

/// The latest, oldest first.
#[derive(Debug, Default)]
pub(super) struct Accesses(Mutex<VecDeque<(PathBuf, Access)>>);

impl Confinement {
    /// With their links resolved, as Landlock takes them.
    pub(super) fn writable_places(&self) -> impl Iterator<Item = PathBuf> {
        resolved(&self.writable)
    }
}

fn resolved(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok())
}

impl Accesses {
    pub(super) fn note(&self, path: PathBuf, access: Access) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if path.is_absolute() {
            if kept.len() == MOST_KEPT {
                kept.pop_front();
            }
            kept.push_back((path, access));
        }
    }

    /// The latest first.
    pub(super) fn denied(&self, confinement: &Confinement) -> Vec<String> {
        let writable = Vec::from_iter(confinement.writable_places());
        let readable = Vec::from_iter(resolved(&confinement.readable).chain(writable.clone()));
        let outside = |path: &Path, places: &[PathBuf]| {
            let real = path
                .canonicalize()
                .ok()
                .filter(|real| !is_routine(path) && !is_routine(real))?;
            (!places.iter().any(|place| real.starts_with(place))).then_some(real)
        };
        let read = |path: &Path| Some(outside(path, &readable)?.display().to_string());
        let denial = |(path, access): &(PathBuf, Access)| match access {
            Access::Read => read(path),
            Access::Execute => {
                read(path).or_else(|| read(&interpreter(path.is_file().then_some(path)?)?))
            }
            Access::Create if path.exists() => None,
            Access::Write | Access::Create => {
                let place = if path.exists() { path } else { path.parent()? };
                outside(place, &writable).filter(|_| !is_routine(path))?;
                Some(format!("{} (to write)", path.display()))
            }
        };
        let kept = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        let mut seen = HashSet::new();
        let denials = kept.iter().rev().filter_map(denial);
        denials.filter(|it| seen.insert(it.clone())).collect()
    }
}

fn is_routine(path: &Path) -> bool {
    ROUTINE.iter().any(|start| path.starts_with(start)) || path.iter().any(|it| it == "__pycache__")
}
