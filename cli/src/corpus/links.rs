//! Choosing and reading the links of a job: one that the user gives, or those of the corpus.

use std::path::{Path, PathBuf};

use kiln_client::{Error, Inputs, Result};
use kiln_mlgo::flags;
use kiln_mlgo::link::{self, Input, Link, Modules};

use super::index::{Index, Located};
use crate::config_file;
use crate::terminal::note;

const MAX_BYTES: u64 = 64 << 20;
const NAMES_SHOWN: usize = 10;

type ResolvedLink = Link<Vec<u8>>;
/// With its program's name.
pub(crate) type NamedLink = (String, ResolvedLink);

pub(crate) enum Links {
    None,
    /// The corpus's links that have any of the chosen modules.
    All,
    /// The one of those whose program has this name. Without a name, there may be one or none.
    One(Option<String>),
    /// A response file.
    File(PathBuf),
    Arguments(Vec<String>),
}

impl Links {
    pub(crate) fn read(
        self,
        index: &Index,
        chosen: &[Located],
        inputs: &mut Inputs,
    ) -> Result<Vec<NamedLink>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::All => {
                let links = captured(index, &Vec::from_iter(&index.links), chosen)?.into_iter();
                let warn = |error: &Error| note(format_args!("warning: left out {error}"));
                Ok(links
                    .filter_map(|(name, link)| Some((name, link.inspect_err(warn).ok()?)))
                    .collect())
            }
            Self::One(name) => one(index, name.as_deref(), chosen),
            Self::File(path) => {
                inputs.protect(&path);
                given(&words(&path)?, &path.with_file_name(""), chosen)
                    .map_err(|problem| Error::file(&path, problem))
            }
            Self::Arguments(words) => given(&words, Path::new(""), chosen)
                .map_err(|problem| Error::BadInput(format!("the link: {problem}"))),
        }
    }
}

fn words(path: &Path) -> Result<Vec<String>> {
    Ok(flags::split(
        config_file::read_text(path, MAX_BYTES)?.as_bytes(),
    ))
}

fn modules(chosen: &[Located]) -> Result<Modules> {
    let mut modules = Modules::default();
    for module in chosen {
        (modules.add(&module.name, &module.bitcode))
            .map_err(|error| Error::unreadable(&module.bitcode, &error))?;
    }
    Ok(modules)
}

fn has_modules(link: &ResolvedLink) -> bool {
    link.inputs.iter().flat_map(Input::modules).next().is_some()
}

/// Its paths start at the working folder, as they do for clang, or else at `beside`.
fn given(words: &[String], beside: &Path, chosen: &[Located]) -> Result<Vec<NamedLink>, String> {
    let modules = modules(chosen).map_err(|error| error.to_string())?;
    let starts_beside = words
        .iter()
        .any(|word| !Path::new(word).exists() && beside.join(word).is_file());
    let folder = if starts_beside { beside } else { Path::new("") };
    let (name, link) =
        link::resolve(words, folder, None, &modules).map_err(|error| error.to_string())?;
    match has_modules(&link) {
        true => Ok(vec![(name.unwrap_or("a.out".into()), link)]),
        false => Err(format!(
            "it has none of the corpus's modules; name each one's object, such as {:?}",
            chosen.first().map_or("", |module| &module.name)
        )),
    }
}

fn captured(
    index: &Index,
    names: &[&String],
    chosen: &[Located],
) -> Result<Vec<(String, Result<ResolvedLink>)>> {
    let mut modules = modules(if names.is_empty() { &[] } else { chosen })?;
    modules.are_captured = true;
    let mut links = Vec::new();
    for &name in names {
        let path = index.file(&format!("{name}.{}", link::ENDING))?;
        let words = words(&path)?;
        match link::resolve(&words, &index.root, Some(&index.root), &modules) {
            Ok((_, link)) => links.extend(has_modules(&link).then(|| (name.clone(), Ok(link)))),
            // With ThinLTO, the corpus has no objects for the modules that were not chosen.
            Err(_) if index.has_thinlto && !chosen.iter().any(|it| words.contains(&it.name)) => {}
            Err(problem) => links.push((name.clone(), Err(Error::file(&path, problem)))),
        }
    }
    Ok(links)
}

fn one(index: &Index, wanted: Option<&str>, chosen: &[Located]) -> Result<Vec<NamedLink>> {
    let is_wanted = |name: &&String| wanted.is_none_or(|wanted| Path::new(name).ends_with(wanted));
    let links = captured(
        index,
        &Vec::from_iter(index.links.iter().filter(is_wanted)),
        chosen,
    )?;
    let list = |names: Vec<&str>| {
        names[..names.len().min(NAMES_SHOWN)]
            .join(", ")
            .escape_debug()
            .to_string()
    };
    let problem = match (links.len(), wanted) {
        (1, _) | (0, None) => {
            return links
                .into_iter()
                .map(|(name, link)| Ok((name, link?)))
                .collect();
        }
        (0, Some(_)) if index.links.is_empty() => {
            "it has no links; capture them with `kiln cc --capture`, or give --link".to_owned()
        }
        (0, Some(wanted)) => format!(
            "it has no program {wanted:?} with these modules; its programs are {}",
            list(index.links.iter().map(String::as_str).collect())
        ),
        (count, _) => format!(
            "it has the links of {count} programs; choose one with --program, from {}",
            list(links.iter().map(|(name, _)| name.as_str()).collect())
        ),
    };
    Err(Error::file(&index.path, problem))
}
