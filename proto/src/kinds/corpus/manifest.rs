//! The checks on a corpus's list of modules and links, and its division into projects.

use std::collections::{BTreeMap, HashSet};

use crate::v1::{Corpus, Link, Manifest, Module};
use crate::validate::{at_most, ensure};
use crate::{Digest, Invalid};

/// Unless the projects to hold out are named, one in this many is.
const HOLD_OUT_ONE_IN: usize = 5;

/// The modules in one folder of a corpus.
pub struct Project<'a> {
    pub name: &'a str,
    pub held_out: bool,
    /// By their places in the manifest.
    pub modules: Vec<usize>,
}

impl Module {
    /// Checks that the name stays inside any folder that it is joined to, even with an ending added.
    pub fn check_name(name: &str) -> Result<(), Invalid> {
        let inside = |part: &str| !matches!(part, "" | "." | "..");
        let problem = if !name.split('/').all(inside) {
            "must be a path inside the corpus, without .. or a leading /"
        } else if name.len() > 1000 || name.split('/').any(|part| part.len() > 252) {
            "is too long"
        } else if name.contains('\0') {
            "must not hold NUL"
        } else {
            return Ok(());
        };
        Err(Invalid::new(
            format!("module {:?}", format!("{name:.200}")),
            problem,
        ))
    }

    pub fn bytes(&self) -> u64 {
        let parts = [self.bitcode_bytes, self.command_bytes, self.index_bytes];
        parts.into_iter().fold(0, u64::saturating_add)
    }
}

impl Manifest {
    pub fn validate(&self) -> Result<(), Invalid> {
        ensure(!self.modules.is_empty(), "the corpus", "has no modules")?;
        let count = self.modules.len() as u64;
        at_most("the number of modules", count, Corpus::MAX_MODULES as u64)?;
        let mut names = HashSet::new();
        for module in &self.modules {
            Module::check_name(&module.name)?;
            let field = &format!("module {:?}", module.name);
            ensure(names.insert(&module.name), field, "is listed twice")?;
            let small = module.bytes() <= Corpus::MAX_MODULE_BYTES;
            ensure(small, field, "is over the limit of 1 GiB")?;
            let pack = self.packs.get(module.pack as usize);
            let end = module.offset.saturating_add(module.bytes());
            let inside = pack.is_some_and(|pack| end <= pack.size);
            ensure(inside, field, "lies outside its pack")?;
        }
        self.links.iter().try_for_each(|link| self.check_link(link))
    }

    fn check_link(&self, link: &Link) -> Result<(), Invalid> {
        let field = &format!("link {:?}", format!("{:.200}", link.name));
        let pack = self.packs.get(link.pack as usize);
        let mut members = link.inputs.iter().flat_map(|input| &input.members);
        let inside = members.all(|member| match member.module {
            Some(number) => (number as usize) < self.modules.len(),
            None => {
                pack.is_some_and(|pack| member.offset.saturating_add(member.bytes) <= pack.size)
            }
        });
        ensure(
            inside && pack.is_some(),
            field,
            "has an input that lies outside the corpus",
        )
    }

    /// A project is a folder at the first level at which the modules' names differ.
    pub fn projects(&self, hold_out: &[String], seed: u64) -> Result<Vec<Project<'_>>, Invalid> {
        let folder = |number: usize, level| {
            let (folders, _) = self.modules[number].name.rsplit_once('/')?;
            folders.split('/').nth(level)
        };
        let numbers = || 0..self.modules.len();
        let is_shared = |&level: &usize| {
            numbers()
                .all(|number| folder(number, level).is_some_and(|it| Some(it) == folder(0, level)))
        };
        let level = (0..).take_while(is_shared).count();
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for number in numbers() {
            let parent = || folder(number, level.checked_sub(1)?);
            let name = folder(number, level).or_else(parent).unwrap_or(".");
            folders.entry(name).or_default().push(number);
        }
        let mut names = Vec::from_iter(folders.keys().copied());
        if let Some(unknown) = hold_out.iter().find(|name| !names.contains(&name.as_str())) {
            let known = format!("{:.300}", names.join(", "));
            let problem = format!(
                "names {unknown:?}, but the projects are {}",
                known.escape_debug()
            );
            return Err(Invalid::new("hold_out", problem));
        }
        names.sort_by_key(|name| Digest::of(format!("{seed} {name}")));
        let drawn = names
            .len()
            .div_ceil(HOLD_OUT_ONE_IN)
            .min(names.len().saturating_sub(1));
        let project = |(name, modules)| Project {
            name,
            held_out: match hold_out {
                [] => names[..drawn].contains(&name),
                named => named.iter().any(|it| it == name),
            },
            modules,
        };
        let projects = Vec::from_iter(folders.into_iter().map(project));
        let trains = projects.iter().any(|project| !project.held_out);
        ensure(trains, "hold_out", "leaves no project to train on").map(|()| projects)
    }

    /// Tuning delivers a file for each module, so no module's may be another's folder.
    pub fn check_deliverable(&self) -> Result<(), Invalid> {
        let names: HashSet<_> = self.modules.iter().map(|module| &*module.name).collect();
        for name in &names {
            let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
            let taken = |folder: &&str| {
                names.contains(folder)
                    || folder
                        .strip_suffix(".in")
                        .is_some_and(|stem| names.contains(stem))
            };
            if let Some(folder) = folders.find(taken) {
                let problem = format!(
                    "needs the folder {folder:?}, which is another module's file; rename one"
                );
                return Err(Invalid::new(format!("module {name:?}"), problem));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Blob, LinkInput, LinkMember};

    fn manifest(names: &[&str]) -> Manifest {
        let module = |name: &&str| Module {
            name: (*name).to_owned(),
            bitcode_bytes: 4,
            ..Module::default()
        };
        let pack = Blob {
            size: 4,
            ..Blob::default()
        };
        Manifest {
            modules: names.iter().map(module).collect(),
            packs: vec![pack],
            links: Vec::new(),
        }
    }

    #[test]
    fn a_manifest_cannot_point_outside_its_corpus_or_its_packs() {
        assert_eq!(manifest(&["a b/é,\"x\".o", "-c"]).validate(), Ok(()));
        for names in [
            &["../a"][..],
            &["/a"],
            &["a/../../b"],
            &[""],
            &["a", "a"],
            &[],
        ] {
            assert!(manifest(names).validate().is_err(), "{names:?}");
        }
        let changes: [fn(&mut Module); 3] = [
            |m| m.pack = 1,
            |m| m.offset = u64::MAX,
            |m| m.index_bytes = 1,
        ];
        for change in changes {
            let mut manifest = manifest(&["a"]);
            change(&mut manifest.modules[0]);
            assert!(manifest.validate().unwrap_err().problem.contains("outside"));
        }
    }

    #[test]
    fn a_link_cannot_point_outside_its_corpus_or_its_pack() {
        for (module, offset, valid) in [
            (Some(0), 9, true),
            (Some(1), 0, false),
            (None, 2, true),
            (None, 3, false),
        ] {
            let members = vec![LinkMember {
                module,
                offset,
                bytes: 2,
                name: String::new(),
            }];
            let inputs = vec![LinkInput {
                members,
                ..LinkInput::default()
            }];
            let links = vec![Link {
                inputs,
                ..Link::default()
            }];
            assert_eq!(
                Manifest {
                    links,
                    ..manifest(&["a"])
                }
                .validate()
                .is_ok(),
                valid
            );
        }
    }

    #[test]
    fn projects_are_the_first_folders_that_differ_and_are_held_out_whole() {
        let projects = |names: &[&str], hold_out: &[&str]| {
            let (manifest, hold_out) = (
                manifest(names),
                Vec::from_iter(hold_out.iter().map(|&it| it.to_owned())),
            );
            let row = |it: &Project| format!("{} {:?} {}", it.name, it.modules, it.held_out);
            Ok::<_, Invalid>(Vec::from_iter(
                manifest.projects(&hold_out, 0)?.iter().map(row),
            ))
        };
        let names = ["b/lua/x/a.o", "b/zlib/a.o", "b/lua/b.o"];
        assert_eq!(
            projects(&names, &["zlib"]).unwrap(),
            ["lua [0, 2] false", "zlib [1] true"]
        );
        assert_eq!(
            projects(&names, &[])
                .unwrap()
                .concat()
                .matches("true")
                .count(),
            1
        );
        assert_eq!(
            projects(&["lua/a.o", "lua/b.o"], &[]).unwrap(),
            ["lua [0, 1] false"]
        );
        assert_eq!(projects(&["a.o"], &[]).unwrap(), [". [0] false"]);
        assert!(
            projects(&names, &["b"])
                .unwrap_err()
                .problem
                .contains("lua, zlib")
        );
        assert!(projects(&names, &["lua", "zlib"]).is_err());
    }

    #[test]
    fn a_module_that_is_another_s_folder_cannot_be_delivered() {
        assert_eq!(manifest(&["a.o", "a/b.o"]).check_deliverable(), Ok(()));
        assert!(manifest(&["a", "a/b.o"]).check_deliverable().is_err());
        assert!(manifest(&["a", "a.in/b.o"]).check_deliverable().is_err());
    }
}
