//! Taking a tool's declared outputs out of its folder, with their execute bits, links and empty folders.

use std::fs;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use kiln_proto::v1::{Failure, FailureClass, ToolSpec};
use kiln_proto::{link_between, link_destination};
use walkdir::WalkDir;

use super::files::copy_file;
use crate::failures::disk;

/// Copies every declared output that is there, and then names what could not be delivered.
pub(crate) fn collect(spec: &ToolSpec, work: &Path, outputs: &Path) -> Result<(), Failure> {
    let mut collector = Collector {
        declared: spec.outputs.iter().map(Path::new).collect(),
        work: work.canonicalize().map_err(disk)?,
        outputs,
        entered: Vec::new(),
        faults: Vec::new(),
    };
    let mut missing = Vec::new();
    for name in &spec.outputs {
        let mut above = Path::new(name).ancestors().skip(1);
        let is_part_of_another = above.any(|it| collector.declared.contains(&it));
        match collector.locate(Path::new(name)) {
            Some(_) if is_part_of_another || outputs.join(name).symlink_metadata().is_ok() => {}
            Some(path) => collector.copy(&path, Path::new(name)).map_err(disk)?,
            None => missing.push(name.as_str()),
        }
    }
    let tool = &spec.tool;
    let problem = match collector.faults.first() {
        _ if !missing.is_empty() => {
            let missing = missing.join(", ");
            format!("{tool} did not leave {missing} in its folder; check the job's outputs")
        }
        Some(fault) => format!("{tool} left {fault}"),
        None => return Ok(()),
    };
    Err(Failure::new(FailureClass::Deterministic, problem))
}

struct Collector<'a> {
    declared: Vec<&'a Path>,
    /// With its links resolved.
    work: PathBuf,
    outputs: &'a Path,
    /// The trees that are being copied, each through a link in the one before.
    entered: Vec<PathBuf>,
    faults: Vec<String>,
}

impl Collector<'_> {
    /// A declared output's path with no link before its last part, if it is there and leads nowhere else.
    fn locate(&self, name: &Path) -> Option<PathBuf> {
        let inside = |path: &Path| {
            path.canonicalize()
                .ok()
                .filter(|it| it.starts_with(&self.work))
        };
        let path = self.work.join(name);
        inside(&path).filter(|real| real.is_file() || real.is_dir())?;
        Some(inside(path.parent()?)?.join(name.file_name()?))
    }

    fn copy(&mut self, from: &Path, name: &Path) -> io::Result<()> {
        self.entered.push(from.to_owned());
        for entry in WalkDir::new(from).follow_root_links(false) {
            let entry = entry?;
            let inner = entry.path().strip_prefix(from).map_err(io::Error::other)?;
            let name = PathBuf::from_iter(name.iter().chain(inner));
            let (kind, place) = (entry.file_type(), self.outputs.join(&name));
            if name.to_str().is_none() {
                self.fault(&name, "a name that is not UTF-8; rename it");
            } else if kind.is_dir() {
                fs::create_dir_all(place)?;
            } else if kind.is_symlink() {
                self.copy_link(entry.path(), &name)?;
            } else if kind.is_file() {
                let executable = entry.metadata()?.permissions().mode() & 0o111 != 0;
                copy_file(entry.path(), &place, executable)?;
            }
        }
        self.entered.pop();
        Ok(())
    }

    /// A link to another output stays a link. One to anything else in the tool's folder would
    /// dangle on the user's disk, so what it leads to takes its place.
    fn copy_link(&mut self, link: &Path, name: &Path) -> io::Result<()> {
        let (place, target) = (self.outputs.join(name), link.read_link()?);
        fs::create_dir_all(place.parent().unwrap_or(self.outputs))?;
        let is_output = |path: &Path| self.declared.iter().any(|it| path.starts_with(it));
        let has_moved = link != self.work.join(name);
        let as_written = link_destination(name, &target);
        if !has_moved && target.to_str().is_some() && as_written.as_deref().is_some_and(is_output) {
            return symlink(target, place);
        }
        let real = link.canonicalize().ok();
        let Some((real, inner)) =
            (real.as_ref()).and_then(|it| Some((it, it.strip_prefix(&self.work).ok()?)))
        else {
            self.fault(
                name,
                "a link that leads to nothing in its folder; put a copy there instead",
            );
            return Ok(());
        };
        if is_output(inner) {
            symlink(link_between(name, inner), place)
        } else if self.entered.iter().any(|tree| tree.starts_with(real)) {
            self.fault(name, "a link to a folder that holds it; remove the link");
            Ok(())
        } else {
            self.copy(real, name)
        }
    }

    fn fault(&mut self, name: &Path, what: &str) {
        self.faults.push(format!("{}, {what}", name.display()));
    }
}
