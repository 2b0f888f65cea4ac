//! Joining a corpus's files into packs, since a blob for each would cost more than its compile.
//!
//! A pack holds modules of about one size, which are compiled at about the same time. Names decide
//! where it ends, so a changed module changes only the packs that it leaves and joins.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kiln_mlgo::link::Member;
use kiln_proto::v1::{Corpus, Link, LinkInput, LinkMember, Manifest, Module};
use kiln_proto::{Digest, Hasher};
use prost::Message;

use super::index::Located;
use super::links::NamedLink;
use kiln_client::{Error, Inputs, Result};

const SMALLEST_PACK: u64 = 1 << 20;
/// The spec lists them all. There can be about twice as many.
const MOST_PACKS: u64 = 2048;

pub(crate) fn pack(
    located: &[Located],
    links: Vec<NamedLink>,
    inputs: &mut Inputs,
) -> Result<(Manifest, Corpus)> {
    let total: u64 = located.iter().map(|module| module.bitcode_bytes).sum();
    let pack_bytes = SMALLEST_PACK.max((total / MOST_PACKS).next_power_of_two());
    let class = |index: usize| located[index].bitcode_bytes.max(1).next_power_of_two();
    let ends_pack = |index: usize| {
        let [a, b, c, d, ..] = Digest::of(&located[index].name).0;
        u64::from(u32::from_be_bytes([a, b, c, d])) % (pack_bytes / class(index)).max(1) == 0
    };
    let mut order = Vec::from_iter(0..located.len());
    order.sort_by_key(|&index| (class(index), &located[index].name));

    let mut manifest = Manifest {
        modules: vec![Module::default(); located.len()],
        ..Manifest::default()
    };
    for members in order.chunk_by(|&a, &b| class(a) == class(b) && !ends_pack(a)) {
        let mut pack = Pack::default();
        for &index in members {
            manifest.modules[index] = Module {
                pack: manifest.packs.len() as u32,
                ..pack.add(&located[index])?
            };
        }
        let blob = pack.content.finish();
        inputs.add_joined(pack.files, blob);
        manifest.packs.push(blob.into());
    }
    // The links' other files share a pack, which has each of them once.
    let (mut files, mut places) = (Vec::new(), HashMap::new());
    let mut member = |(name, member)| {
        let (module, (offset, bytes)) = match member {
            Member::Module(number) => (Some(number as u32), (0, 0)),
            Member::File(content) => {
                let place = places.entry(Digest::of(&content)).or_insert_with(|| {
                    let place = (files.len() as u64, Vec::len(&content) as u64);
                    files.extend(content);
                    place
                });
                (None, *place)
            }
        };
        LinkMember {
            module,
            offset,
            bytes,
            name,
        }
    };
    for (name, link) in links {
        let inputs = link.inputs.into_iter().map(|input| LinkInput {
            name: input.name,
            archive: input.is_archive,
            members: input.members.into_iter().map(&mut member).collect(),
        });
        manifest.links.push(Link {
            name,
            arguments: link.arguments,
            inputs: inputs.collect(),
            pack: manifest.packs.len() as u32,
        });
    }
    if !manifest.links.is_empty() {
        manifest.packs.push(inputs.add_bytes(files).into());
    }
    let corpus = Corpus {
        manifest: Some(inputs.add_bytes(manifest.encode_to_vec()).into()),
        packs: manifest.packs.clone(),
        modules: located.len() as u32,
    };
    Ok((manifest, corpus))
}

#[derive(Default)]
struct Pack {
    files: Vec<PathBuf>,
    content: Hasher,
}

impl Pack {
    fn add(&mut self, located: &Located) -> Result<Module> {
        let (offset, mut own) = (self.content.size(), Hasher::default());
        let mut add = |path: Option<&PathBuf>| match path {
            Some(path) => {
                Inputs::check(path)?;
                (self.add_file(path, &mut own)).map_err(|error| Error::unreadable(path, &error))
            }
            None => Ok(0),
        };
        Ok(Module {
            name: located.name.clone(),
            pack: 0,
            offset,
            bitcode_bytes: add(Some(&located.bitcode))?,
            command_bytes: add(located.command.as_ref())?,
            index_bytes: add(located.thinlto_index.as_ref())?,
            sha256: own.finish().digest.0.to_vec().into(),
        })
    }

    fn add_file(&mut self, path: &Path, own: &mut Hasher) -> io::Result<u64> {
        let (mut file, mut buffer, start) = (File::open(path)?, [0; 32 << 10], own.size());
        while let count @ 1.. = file.read(&mut buffer)? {
            own.update(&buffer[..count]);
            self.content.update(&buffer[..count]);
        }
        self.files.push(path.to_owned());
        Ok(own.size() - start)
    }
}
