//! Finding the files that a MuJoCo model refers to, so that they travel with it.
//!
//! MuJoCo's releases differ in where they look, so a file is taken from every place that any of
//! them would try. One that is nowhere, and any fault in the XML, is left for MuJoCo to name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use kiln_proto::v1::File;
use quick_xml::events::Event;

use kiln_client::{Error, Inputs, Result};

const FOLDER_ATTRIBUTES: [&str; 3] = ["meshdir", "texturedir", "assetdir"];

/// Returns the model's name and all its files, named from the deepest folder that holds them all.
pub(crate) fn gather(model: &Path, inputs: &mut Inputs) -> Result<(String, Vec<File>)> {
    let unreadable = |error| Error::unreadable(model, &error);
    model.metadata().map_err(unreadable)?;
    let model = tidy(&std::path::absolute(model).map_err(unreadable)?);
    let mut paths = BTreeSet::new();
    add_model(&model, &mut paths)?;
    let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    let root = model
        .ancestors()
        .skip(1)
        .find(holds_all)
        .unwrap_or(Path::new("/"));
    let name = |path: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    };
    let files = paths.iter().map(|path| inputs.add_as(path, &name(path)));
    Ok((name(&model), files.collect::<Result<_>>()?))
}

/// Adds a model with its includes, which share its compiler settings, and the models that it attaches.
fn add_model(model: &Path, paths: &mut BTreeSet<PathBuf>) -> Result<()> {
    if !paths.insert(model.to_owned()) || model.extension().is_some_and(|it| it == "mjb") {
        return Ok(());
    }
    let (mut unread, mut read) = (vec![model.to_owned()], BTreeSet::new());
    let (mut folders, mut assets) = (BTreeSet::from([PathBuf::new()]), Vec::new());
    while let Some(file) = unread.pop() {
        if !read.insert(file.clone()) {
            continue;
        }
        for (element, attribute, value) in references(&file)? {
            match element.as_str() {
                _ if FOLDER_ATTRIBUTES.contains(&attribute.as_str()) => drop(folders.insert(value)),
                "include" => unread.extend(places([model, &file], &value)),
                _ => assets.push((element == "model", file.clone(), value)),
            }
        }
    }
    paths.extend(read);
    for (is_model, file, name) in assets {
        // `strippath` leaves just the last part of a name.
        let names = [
            name.as_path(),
            Path::new(name.file_name().unwrap_or_default()),
        ];
        let spellings = folders
            .iter()
            .flat_map(|folder| names.map(|name| folder.join(name)));
        let mut found: Vec<_> = spellings
            .flat_map(|name| places([model, &file], &name))
            .collect();
        if name.is_absolute() && found.iter().all(|path| *path == tidy(&name)) {
            return Err(absolute(&file, &name));
        }
        match is_model {
            true => found.iter().try_for_each(|path| add_model(path, paths))?,
            false => paths.extend(found.drain(..).filter(|path| *path != name)),
        }
    }
    Ok(())
}

fn absolute(file: &Path, name: &Path) -> Error {
    let problem =
        "is an absolute path, which a worker will not have; write it relative to the model";
    Error::file(file, format!("{} {problem}", name.display()))
}

/// The files that `name` means, from beside the model and from beside the file that has it.
fn places(files: [&Path; 2], name: &Path) -> Vec<PathBuf> {
    let places = files.map(|file| tidy(&file.parent().unwrap_or(file).join(name)));
    places.into_iter().filter(|path| path.is_file()).collect()
}

/// Each attribute that names a file or a folder, with its element.
fn references(file: &Path) -> Result<Vec<(String, String, PathBuf)>> {
    let bytes = fs::read(file).map_err(|error| Error::unreadable(file, &error))?;
    let (mut reader, mut found) = (quick_xml::Reader::from_reader(bytes.as_slice()), Vec::new());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    loop {
        let tag = match reader.read_event() {
            Ok(Event::Start(tag) | Event::Empty(tag)) => tag,
            Ok(Event::Eof) | Err(_) => return Ok(found),
            Ok(_) => continue,
        };
        for attribute in tag.attributes().map_while(|attribute| attribute.ok()) {
            let (element, key) = (text(tag.name().as_ref()), text(attribute.key.as_ref()));
            let is_folder = FOLDER_ATTRIBUTES.contains(&key.as_str());
            if is_folder || key.starts_with("file") {
                let raw = text(&attribute.value);
                let value = quick_xml::escape::unescape(&raw).unwrap_or(raw.as_str().into());
                let value = PathBuf::from(value.replace('\\', "/"));
                if value.is_absolute() && (is_folder || element == "include") {
                    return Err(absolute(file, &value));
                }
                found.push((element, key, value));
            }
        }
    }
}

/// Without `..`, which MuJoCo too resolves by the text alone.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(tidy.pop()),
            _ => tidy.push(part),
        }
    }
    tidy
}
