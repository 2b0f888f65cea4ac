//! A program that modules make up, with its link or without one: how large it is, and what it uses
//! of each module.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use kiln_mlgo::archive::Entry;
use kiln_mlgo::link::{self, CheckedLink, Input, Linked, Member};
use kiln_mlgo::{Error, Layout, Linkage, Usage};
use kiln_proto::v1::{Failure, FailureClass, Link, LinkMember, Manifest};
use kiln_proto::{Digest, Invalid};

use super::batch::{limits, own_toolchain};
use super::results::describe;
use super::work::Work;
use crate::context::Context;
use crate::failures::disk;
use crate::toolchain;

pub(super) struct Program {
    /// Their places in the manifest, in the link's order, each with whether it is in an archive.
    modules: Vec<(usize, bool)>,
    link: Option<Recipe>,
}

struct Recipe {
    name: String,
    command: CheckedLink,
    inputs: Vec<Input<LinkMember>>,
    pack: PathBuf,
}

pub(super) struct Measured {
    /// Of each module, by its place in the manifest.
    pub usages: Vec<(usize, Usage)>,
    /// The bytes that are kept of the modules' objects.
    pub kept: u64,
    pub linked: Option<Linked>,
}

impl Measured {
    /// The program's if it has a link, and else the objects'.
    pub(super) fn size(&self) -> u64 {
        self.linked.as_ref().map_or(self.kept, |linked| linked.size)
    }
}

/// An entry that failed has nothing in it.
pub(super) fn layout(entry: &Entry) -> Result<Layout, Failure> {
    let Ok(figures) = &entry.outcome else {
        return Ok(Layout::default());
    };
    Ok(Layout::of(
        &entry.bulk().map_err(disk)?.object,
        figures.size,
    ))
}

impl Program {
    pub(super) fn without_link(modules: impl Iterator<Item = usize>) -> Self {
        Self {
            modules: modules.map(|module| (module, false)).collect(),
            link: None,
        }
    }

    /// Fails if one of its modules has no object among the `baselines`.
    pub(super) fn of(
        link: &Link,
        manifest: &Manifest,
        baselines: &[Entry],
        context: &Context,
    ) -> Result<Self, Failure> {
        let refuse = |problem: String| {
            let name = link.name.escape_debug();
            Failure::new(
                FailureClass::BadInput,
                format!("the link of {name}: {problem}"),
            )
        };
        let names = link.inputs.iter().map(|input| input.name.as_str());
        let command = link::check(&link.arguments, names).map_err(|fault| refuse(fault.message))?;
        let member = |member: &LinkMember| match member.module {
            Some(number) => (member.name.clone(), Member::Module(number as usize)),
            None => (member.name.clone(), Member::File(member.clone())),
        };
        let inputs = Vec::from_iter(link.inputs.iter().map(|input| Input {
            name: input.name.clone(),
            is_archive: input.archive,
            members: input.members.iter().map(member).collect(),
        }));
        let mut seen = HashSet::new();
        let modules = inputs.iter().flat_map(Input::modules);
        let modules = Vec::from_iter(modules.filter(|&(module, _)| seen.insert(module)));
        for &(module, _) in &modules {
            if let Err(fault) = &baselines[module].outcome {
                let cause = describe(&manifest.modules[module], fault);
                return Err(refuse(format!("it needs a module that failed, {cause}")));
            }
        }
        let pack = manifest
            .packs
            .get(link.pack as usize)
            .ok_or_else(|| Invalid::missing("link.pack"))?;
        let recipe = Recipe {
            name: link.name.clone(),
            command,
            inputs,
            pack: context.fetch(std::slice::from_ref(pack))?.remove(0),
        };
        Ok(Self {
            modules,
            link: Some(recipe),
        })
    }

    pub(super) fn modules(&self) -> impl Iterator<Item = usize> {
        self.modules.iter().map(|&(module, _)| module)
    }

    /// It stays the same when the program's files are edited, added or removed.
    pub(super) fn identity(&self) -> String {
        let of_link =
            |link: &Recipe| Digest::of(format!("{:?}", (&link.name, &link.command.flags)));
        self.link
            .as_ref()
            .map(|link| of_link(link).to_string())
            .unwrap_or_default()
    }

    /// With the objects of these entries, of which there is one for each module of the manifest.
    pub(super) fn measure(
        &self,
        entries: &[&Entry],
        work: &Work,
        context: &Context,
    ) -> Result<Measured, Failure> {
        let linked = self
            .link
            .as_ref()
            .map(|link| link.run(entries, work, context))
            .transpose()?;
        let layouts = self.modules().map(|module| layout(entries[module]));
        let layouts: Vec<_> = layouts.collect::<Result<_, _>>()?;
        let unknown = Linkage::default();
        let linkage = linked.as_ref().map_or(&unknown, |linked| &linked.linkage);
        let usages = Usage::of_all(&Vec::from_iter(&layouts), |at| self.modules[at].1, linkage);
        let kept = usages
            .iter()
            .zip(&layouts)
            .map(|(usage, layout)| usage.bytes(layout));
        Ok(Measured {
            kept: kept.sum::<f64>().round() as u64,
            usages: self.modules().zip(usages).collect(),
            linked,
        })
    }
}

impl Recipe {
    fn run(&self, entries: &[&Entry], work: &Work, context: &Context) -> Result<Linked, Failure> {
        let (toolchain, folder) = (
            own_toolchain(work, context)?,
            tempfile::tempdir().map_err(disk)?,
        );
        let pack = File::open(&self.pack).map_err(disk)?;
        let content = |member: &Member<LinkMember>| match member {
            Member::Module(module) => Ok(entries[*module].bulk()?.object),
            Member::File(file) => {
                let mut content = vec![0; file.bytes.min(pack.metadata()?.len()) as usize];
                pack.read_exact_at(&mut content, file.offset)?;
                Ok::<_, io::Error>(content)
            }
        };
        let prepared = self
            .command
            .prepare(&self.inputs, content, folder.path())
            .map_err(disk)?;
        let confinement = toolchain::link_confinement(&context.toolbox, folder.path());
        let limits = limits(work, context);
        confinement
            .run(|| prepared.run(&toolchain, limits))?
            .map_err(|error| {
                let class = match error {
                    Error::Module(_) => FailureClass::Deterministic,
                    Error::Machine(_) => FailureClass::Storage,
                };
                Failure::new(
                    class,
                    format!("cannot link {}: {error}", self.name.escape_debug()),
                )
            })
    }
}
