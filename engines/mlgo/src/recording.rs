//! A module's decisions in the form in which a build can use them again: each answer with the
//! question that it was for, and the digest of the code that they led to.
//!
//! In a folder of decisions, `index/QUESTION.json` has the recordings that start with that
//! question, and `index/code` has the digests of all of them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use object::elf::SHF_ALLOC;
use object::{Object, ObjectSection, ObjectSymbol};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::layout;
use crate::report::write_nested;
use crate::session::Compiled;
use crate::sites::Site;

const INDEX: &str = "index";
const CODE: &str = "code";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    /// Of its module.
    pub(crate) name: String,
    code: String,
    questions: Vec<u32>,
    /// A `1` or a `0` for each question.
    answers: String,
}

fn question(site: Site) -> u32 {
    site.digest() as u32
}

impl Recording {
    pub(crate) fn of(compiled: &Compiled) -> Self {
        let answers = compiled.sites.answers.iter();
        Self {
            name: String::new(),
            code: code_digest(&compiled.object),
            questions: compiled.sites.iter().map(question).collect(),
            answers: answers
                .map(|&inline| if inline { '1' } else { '0' })
                .collect(),
        }
    }

    pub fn answers(&self) -> Vec<bool> {
        self.answers.bytes().map(|answer| answer == b'1').collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.questions.len()
    }

    /// The answer for the site at `index`, if that is the question which was recorded there.
    pub(crate) fn answer(&self, index: usize, site: Site) -> Option<bool> {
        let answer = self.answers.as_bytes().get(index)?;
        (*self.questions.get(index)? == question(site)).then_some(*answer == b'1')
    }
}

/// Of what an object adds to a program. Debug information, which holds paths, is no part of it. Nor
/// are the names of sections and local symbols: LLVM numbers those in one way when it compiles a
/// source, and in another when it compiles that source's bitcode.
pub(crate) fn code_digest(object: &[u8]) -> String {
    let mut digest = Sha256::new();
    match object::File::parse(object) {
        Err(_) => digest.update(object),
        Ok(file) => digest_code(&file, &mut digest),
    }
    let whole = format!("{:x}", digest.finalize());
    format!("{whole:.32}")
}

fn digest_code(file: &object::File, digest: &mut Sha256) {
    let loaded = || {
        file.sections()
            .filter(|section| layout::has(section, SHF_ALLOC))
    };
    let places: HashMap<_, u64> = loaded().map(|section| section.index()).zip(1..).collect();
    for section in loaded() {
        digest.update(section.size().to_le_bytes());
        digest.update(section.data().unwrap_or_default());
        for (offset, relocation) in section.relocations() {
            digest.update([offset.to_le_bytes(), relocation.addend().to_le_bytes()].concat());
            match layout::symbol(file, &relocation) {
                Some(symbol) if symbol.is_local() => {
                    let place = symbol.section_index().and_then(|index| places.get(&index));
                    digest.update(
                        [*place.unwrap_or(&0), symbol.address()]
                            .map(u64::to_le_bytes)
                            .concat(),
                    );
                }
                symbol => digest.update(
                    symbol
                        .and_then(|it| it.name_bytes().ok())
                        .unwrap_or_default(),
                ),
            }
        }
    }
}

pub(crate) fn write_index(decisions: &Path, recordings: Vec<Recording>) -> io::Result<()> {
    let (folder, mut codes) = (decisions.join(INDEX), String::new());
    let mut by_start = BTreeMap::<_, Vec<_>>::new();
    for recording in recordings {
        codes.extend([&recording.code, "\n"]);
        if let Some(&first) = recording.questions.first() {
            by_start.entry(first).or_default().push(recording);
        }
    }
    write_nested(&folder.join(CODE), codes.as_bytes())?;
    by_start.into_iter().try_for_each(|(first, recordings)| {
        fs::write(
            folder.join(format!("{first:08x}.json")),
            serde_json::to_vec(&recordings)?,
        )
    })
}

/// The decisions that `kiln tune` delivered.
pub struct Decisions {
    index: PathBuf,
    codes: String,
}

impl Decisions {
    /// From the folder of a tuning, or the `decisions` in it.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let places = [folder.join(INDEX), folder.join("decisions").join(INDEX)];
        let index = places.into_iter().find(|index| index.join(CODE).is_file());
        let index = index.ok_or_else(|| match folder.is_dir() {
            true => io::Error::other("it has no index of decisions; make one with `kiln tune`"),
            false => io::Error::other("there is no such folder; a build needs its absolute path"),
        })?;
        let codes = fs::read_to_string(index.join(CODE))?;
        Ok(Self { index, codes })
    }

    /// Differs between any two sets of decisions that give different code.
    pub(crate) fn identity(&self) -> &[u8] {
        self.codes.as_bytes()
    }

    pub(crate) fn has_code_of(&self, object: &[u8]) -> bool {
        self.codes.contains(&code_digest(object))
    }

    /// The recordings whose first question this is.
    pub(crate) fn starting_with(&self, site: Site) -> io::Result<Vec<Recording>> {
        let path = self.index.join(format!("{:08x}.json", question(site)));
        let read = || Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().or_else(|error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Ok(Vec::new()),
            _ => Err(io::Error::other(format!("{}: {error}", path.display()))),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn digest_of(assembly: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.s"), assembly).unwrap();
        let mut assembler = Command::new("clang-22");
        assembler
            .args(["--target=x86_64-linux-gnu", "-c", "a.s"])
            .current_dir(folder.path());
        assert!(assembler.status().unwrap().success());
        code_digest(&fs::read(folder.path().join("a.o")).unwrap())
    }

    #[test]
    fn the_numbers_in_local_names_are_no_part_of_the_code() {
        let code = "leaq .Lstr.7(%rip), %rdi\njmp puts\n\
            .section .rodata.str.7,\"aMS\",@progbits,1\n.asciz \"a\"\n.Lstr.7: .asciz \"b\"\n";
        assert_eq!(digest_of(code), digest_of(&code.replace(".7", ".549")));
        for (from, to) in [("puts", "perror"), ("\"b\"", "\"c\""), ("%rdi", "%rsi")] {
            assert_ne!(digest_of(code), digest_of(&code.replace(from, to)), "{to}");
        }
    }
}
