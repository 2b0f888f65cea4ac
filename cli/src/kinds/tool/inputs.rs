//! Choosing what to send for a tool's `--input`s. A path that is named is sent, whatever it is.
//! Inside a folder, links stay links, and what commonly holds secrets is left out.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use kiln_proto::v1::File;
use kiln_proto::{link_between, link_destination};
use walkdir::{DirEntry, WalkDir};

use crate::terminal::note;
use kiln_client::{Error, Inputs, Result};

/// Version control, which holds every past secret, and the usual homes of credentials.
const PRIVATE_NAMES: [&str; 21] = [
    ".git",
    ".hg",
    ".svn",
    ".jj",
    ".bzr",
    ".env",
    ".envrc",
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".s3cfg",
    ".git-credentials",
    ".bash_history",
    ".zsh_history",
];
/// A file called `.config` is a build's.
const PRIVATE_FOLDERS: [&str; 3] = [".config", ".local", ".cache"];
const NAMES_IN_A_NOTE: usize = 5;

struct Found {
    path: PathBuf,
    /// Of the link itself, unless the path was named.
    facts: Metadata,
    link_target: Option<PathBuf>,
}

#[derive(Default)]
struct Selection {
    /// By their places in the tool's folder.
    found: BTreeMap<PathBuf, Found>,
    private: Vec<PathBuf>,
    leading_out: Vec<PathBuf>,
}

/// Relative paths start at `folder`. `earlier` holds the results that this run is to replace: a
/// tool that found them in its folder would deliver them again as new.
pub(crate) fn gather(
    given: &[PathBuf],
    folder: &Path,
    earlier: &HashSet<PathBuf>,
    inputs: &mut Inputs,
) -> Result<Vec<File>> {
    let mut placed = Vec::from_iter(given.iter().map(|path| (place_of(path), folder.join(path))));
    // What is named comes after the folder that it is in, and so overrules it.
    placed.sort();
    let mut selection = Selection::default();
    for (place, path) in &placed {
        selection.add(place, path, earlier)?;
    }
    let is_named = |place: &PathBuf| placed.iter().any(|(named, _)| named == place);
    for (mut places, what) in [
        (selection.private, "not sent, as it may hold secrets"),
        (
            selection.leading_out,
            "sent as a link, without what it leads to outside its folder",
        ),
    ] {
        places.retain(|place| !is_named(place));
        announce(&places, what);
    }
    let describe = |(place, found): (PathBuf, Found)| found.describe(&place, inputs);
    selection.found.into_iter().map(describe).collect()
}

/// A path below the current folder keeps its place, and any other goes at the top.
fn place_of(given: &Path) -> PathBuf {
    let parts = given.components().filter(|part| *part != Component::CurDir);
    match parts
        .clone()
        .all(|part| matches!(part, Component::Normal(_)))
    {
        true => parts.collect(),
        false => given.file_name().unwrap_or_default().into(),
    }
}

impl Selection {
    fn add(&mut self, place: &Path, root: &Path, earlier: &HashSet<PathBuf>) -> Result<()> {
        let real_root = root
            .canonicalize()
            .map_err(|error| Error::unreadable(root, &error))?;
        let mut walk = WalkDir::new(&real_root).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(|error| Error::file(root, error))?;
            let inner = entry
                .path()
                .strip_prefix(&real_root)
                .unwrap_or(Path::new(""));
            let place = PathBuf::from_iter(place.iter().chain(inner));
            let is_private = entry.depth() > 0 && is_private(&entry);
            if is_private || entry.depth() > 0 && is_bookkeeping(&entry) {
                self.private.extend(is_private.then_some(place));
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
                continue;
            }
            if earlier.contains(entry.path()) && !earlier.contains(&real_root) {
                continue;
            }
            let mut link_target = entry.path().read_link().ok();
            if let Some(target) = &mut link_target
                && let Ok(real) = entry.path().canonicalize()
            {
                match real.strip_prefix(&real_root) {
                    Err(_) => self.leading_out.push(place.clone()),
                    // It leads inside by a way that the worker does not have.
                    Ok(inside) if link_destination(inner, target).is_none() => {
                        *target = link_between(inner, inside);
                    }
                    Ok(_) => {}
                }
            }
            let facts = entry.metadata().map_err(|error| Error::file(root, error))?;
            let path = PathBuf::from_iter(root.iter().chain(inner));
            self.insert(
                place,
                Found {
                    path,
                    facts,
                    link_target,
                },
            )?;
        }
        Ok(())
    }

    /// A folder is listed only while nothing is in it, and a link only while nothing is named behind it.
    fn insert(&mut self, place: PathBuf, found: Found) -> Result<()> {
        for above in place.ancestors().skip(1) {
            if self.found.get(above).is_some_and(|it| !it.facts.is_file()) {
                self.found.remove(above);
            }
        }
        if let Some(other) = self.found.get(&place).filter(|it| it.facts.is_file())
            && other.path.canonicalize().ok() != found.path.canonicalize().ok()
        {
            let (other, place) = (other.path.display(), place.display());
            let problem =
                format!("this and {other} would both be {place} in the tool's folder; rename one");
            return Err(Error::file(&found.path, problem));
        }
        let mut after = self.found.range::<PathBuf, _>(&place..).map(|(it, _)| it);
        let is_occupied = after
            .next()
            .is_some_and(|next| *next != place && next.starts_with(&place));
        if place.file_name().is_some() && !(found.facts.is_dir() && is_occupied) {
            self.found.insert(place, found);
        }
        Ok(())
    }
}

impl Found {
    fn describe(self, place: &Path, inputs: &mut Inputs) -> Result<File> {
        let text = |path: &Path| {
            let odd = || Error::file(&self.path, "this name is not UTF-8; rename it");
            path.to_str().map(str::to_owned).ok_or_else(odd)
        };
        let mut file = File {
            name: text(place)?,
            ..File::default()
        };
        if let Some(target) = &self.link_target {
            file.link_target = text(target)?;
        } else if self.facts.is_dir() {
            file.empty_folder = true;
        } else {
            file = inputs.add_as(&self.path, &file.name)?;
            file.executable = self.facts.permissions().mode() & 0o111 != 0;
        }
        Ok(file)
    }
}

fn is_private(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    PRIVATE_NAMES.contains(&&*name)
        || name.starts_with(".env.")
        || name.ends_with(".token")
        || entry.file_type().is_dir() && PRIVATE_FOLDERS.contains(&&*name)
}

fn is_bookkeeping(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    name == kiln_output::MANIFEST || name.starts_with(kiln_output::STAGING_PREFIX)
}

fn announce(places: &[PathBuf], what: &str) {
    let shown = places
        .iter()
        .take(NAMES_IN_A_NOTE)
        .map(|it| it.to_string_lossy());
    let shown = Vec::from_iter(shown).join(", ");
    let more = match places.len().saturating_sub(NAMES_IN_A_NOTE) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    if !places.is_empty() {
        note(format_args!(
            "note: {what}: {shown}{more}. To send one, give it an --input of its own"
        ));
    }
}
