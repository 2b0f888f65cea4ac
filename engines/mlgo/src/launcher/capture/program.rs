//! Capturing a link: its arguments, copies of its inputs and, with ThinLTO, its modules.
//!
//! A ThinLTO module is an object with its imports merged in, so it belongs to one program. A second
//! link, which stops after the imports, has lld write the modules. That link is given copies of the
//! objects, with those of archives taken out, since lld would name them by their places there.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Capture;
use crate::extract::BITCODE_MAGIC;
use crate::flags::lists::List;
use crate::launcher::command::{Command, Lto};
use crate::link::{self, Argument};
use crate::report::write_nested;

/// Copies of the files that links read.
const INPUTS: &str = "inputs";
const ONLY_IMPORT: &str = "-Wl,--save-temps=import,--thinlto-emit-index-files,\
    --lto-newpm-passes=no-op-module,--plugin-opt=emit-llvm,--thinlto-cache-dir=,-Map=,\
    --dependency-file=";

pub(super) fn folder_of_modules(program: &str) -> String {
    format!("{program}.modules")
}

enum Part {
    /// One that names a file has the path of a copy in the corpus.
    Argument(Argument),
    /// Bitcode, by its name as a module, and whether it is linked only if something needs it.
    Bitcode(String, bool),
}

/// Returns the program's name, and those of its ThinLTO modules.
pub(super) fn add(capture: &Capture) -> io::Result<(String, Vec<String>)> {
    let (corpus, command) = (capture.corpus, capture.command);
    let program = capture.name(command.output())?;
    let folder = folder_of_modules(&program);
    if corpus.join(&folder).exists() {
        fs::remove_dir_all(corpus.join(&folder))?;
    }
    let parts = copy_inputs(capture, &folder)?;
    let modules = match command.lto {
        Lto::Thin => import(&parts, corpus, command)?,
        Lto::None | Lto::Full => Vec::new(),
    };
    let driver = if command.compiler().contains("++") {
        "clang++"
    } else {
        "clang"
    };
    let words = parts.into_iter().flat_map(|part| match part {
        Part::Argument(Argument::Folder(_)) => Vec::new(),
        Part::Argument(argument) => argument.words(),
        Part::Bitcode(name, _) => Vec::from_iter(modules.contains(&name).then_some(name)),
    });
    let words = Vec::from_iter([driver.to_owned()].into_iter().chain(words));
    let file = corpus.join(&program).with_added_extension(link::ENDING);
    write_nested(&file, link::response_file(&words).as_bytes())?;
    Ok((program, modules))
}

fn copy_inputs(capture: &Capture, modules: &str) -> io::Result<Vec<Part>> {
    let (all, mut parts) = (link::parse(&capture.command.arguments), Vec::new());
    let (mut whole_archives, mut seen) = (false, HashSet::new());
    for (at, argument) in all.iter().cloned().enumerate() {
        let (file, option) = match &argument {
            Argument::File(path) => (Some(PathBuf::from(path)), None),
            Argument::Library(name) => (link::find_library(name, &all, at, Path::new("")), None),
            Argument::Script(option, path) => (Some(path.into()), Some(option.clone())),
            Argument::LinkerOption(words) if words[0].ends_with("-whole-archive") => {
                whole_archives = !words[0].contains("no-");
                (None, None)
            }
            _ => (None, None),
        };
        let Some(file) = file else {
            parts.push(Part::Argument(argument));
            continue;
        };
        let content = fs::read(&file)
            .map_err(|error| io::Error::other(format!("{}: {error}", file.display())))?;
        let name = capture.name(&file)?;
        let mut add_bitcode = |name: String, content: &[u8], is_lazy| {
            if capture.command.lto != Lto::Thin {
                return Err(io::Error::other(format!(
                    "{name} is built for LTO, but the link has no -flto=thin"
                )));
            }
            let name = format!("{modules}/{name}");
            write_nested(&capture.corpus.join(&name), content)?;
            parts.extend(
                seen.insert(name.clone())
                    .then_some(Part::Bitcode(name, is_lazy)),
            );
            Ok(())
        };
        if content.starts_with(BITCODE_MAGIC) {
            add_bitcode(name, &content, false)?;
            continue;
        }
        let copy = format!("{INPUTS}/{name}");
        write_nested(&capture.corpus.join(&copy), &content)?;
        // The copy is written again, since a thin archive has only its members' paths.
        if let Some(mut members) = link::members(&file, &content, &mut |path| fs::read(path))? {
            let mut taken = HashSet::new();
            for (member, content) in members.extract_if(.., |(_, it)| it.starts_with(BITCODE_MAGIC))
            {
                let mut member = link::file_name(&member).to_owned();
                while !taken.insert(member.clone()) {
                    member.insert(0, '_');
                }
                add_bitcode(format!("{name}/{member}"), &content, !whole_archives)?;
            }
            link::write_archive(&capture.corpus.join(&copy), members)?;
        }
        parts.push(Part::Argument(match option {
            Some(option) => Argument::Script(option, copy),
            None => Argument::File(copy),
        }));
    }
    Ok(parts)
}

/// Turns the bitcode that the program needs into modules, and returns their names.
fn import(parts: &[Part], corpus: &Path, command: &Command) -> io::Result<Vec<String>> {
    let path = |name: &str| corpus.join(name).to_string_lossy().into_owned();
    let words = parts.iter().flat_map(|part| match part {
        Part::Argument(Argument::Output(_)) => Vec::new(),
        Part::Argument(Argument::File(name)) | Part::Bitcode(name, false) => vec![path(name)],
        Part::Argument(Argument::Script(option, name)) => {
            Argument::Script(option.clone(), path(name)).words()
        }
        Part::Argument(argument) => argument.clone().words(),
        Part::Bitcode(name, true) => {
            vec!["-Wl,--start-lib".into(), path(name), "-Wl,--end-lib".into()]
        }
    });
    let scratch = tempfile::tempdir_in(corpus)?;
    let arguments = scratch.path().join("arguments");
    fs::write(&arguments, link::response_file(&Vec::from_iter(words)))?;
    let mut second = std::process::Command::new(command.compiler());
    second
        .arg(format!("@{}", arguments.display()))
        .args([ONLY_IMPORT, "-o"]);
    let output = second.arg(scratch.path().join("program")).output()?;
    if !output.status.success() {
        return Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).into_owned(),
        ));
    }

    let mut modules = Vec::new();
    for part in parts {
        let Part::Bitcode(name, _) = part else {
            continue;
        };
        let file = |ending| corpus.join(name).with_added_extension(ending);
        fs::remove_file(corpus.join(name))?;
        if file("3.import.bc").exists() {
            fs::rename(file("3.import.bc"), file("bc"))?;
            fs::write(file("cmd"), thinlto_command(command))?;
            modules.push(name.clone());
        }
    }
    Ok(modules)
}

/// The command with which clang compiles a module as lld does in this link.
fn thinlto_command(command: &Command) -> String {
    let arguments = || command.arguments.iter().map(String::as_str);
    let level = match command.level.as_deref() {
        Some("1" | "g") => "-O1",
        Some("3" | "fast") => "-O3",
        _ => "-O2",
    };
    let is_fixed = arguments().any(|word| List("-static -no-pie").has(word));
    let model = if is_fixed { "-fno-pic" } else { "-fPIC" };
    let machine = arguments().filter(|word| List("--target= -march= -mcpu= -m32").starts(word));
    let words = ["-c", level, model, "-ffunction-sections", "-fdata-sections"];
    words
        .into_iter()
        .chain(machine)
        .flat_map(|word| [word, "\0"])
        .collect()
}
