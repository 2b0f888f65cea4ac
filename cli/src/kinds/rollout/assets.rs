//! Finding the files that a MuJoCo model refers to, so that they travel with it.
//!
//! MuJoCo's releases differ in where they look, so a file is taken from every place that any of
//! them would try. One that is nowhere, and any fault in the XML, is left for MuJoCo to name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use kiln_proto::kinds::rollout::{ABSOLUTE_FOLDER, FOLDER_ATTRIBUTES, names_a_path};
use kiln_proto::v1::File;
use quick_xml::events::Event;

use kiln_client::{Error, Inputs, Result};

/// A file, as MuJoCo comes to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    path: PathBuf,
    /// By way of an absolute path, and not from the model's own folder.
    is_fixed: bool,
}

/// Returns the model's name and all its files. Those that move with it are named from the deepest
/// folder that holds them all.
pub(crate) fn gather(model: &Path, inputs: &mut Inputs) -> Result<(String, Vec<File>)> {
    let unreadable = |error| Error::unreadable(model, &error);
    model.metadata().map_err(unreadable)?;
    let model = Place {
        path: tidy(&std::path::absolute(model).map_err(unreadable)?),
        is_fixed: false,
    };
    let mut found = BTreeSet::new();
    add_model(&model, &mut found)?;
    let holds_all =
        |folder: &&Path| (found.iter()).all(|it| it.is_fixed || it.path.starts_with(folder));
    let root = model.path.ancestors().skip(1).find(holds_all);
    let name = |place: &Place| match place.is_fixed {
        true => format!("{ABSOLUTE_FOLDER}{}", place.path.display()),
        false => {
            let inside = root.and_then(|root| place.path.strip_prefix(root).ok());
            inside.unwrap_or(&place.path).display().to_string()
        }
    };
    let files = found
        .iter()
        .map(|place| inputs.add_as(&place.path, &name(place)));
    Ok((name(&model), files.collect::<Result<_>>()?))
}

/// Adds a model with its includes, which share its compiler settings, and the models that it attaches.
fn add_model(model: &Place, found: &mut BTreeSet<Place>) -> Result<()> {
    if !found.insert(model.clone()) || model.path.extension().is_some_and(|it| it == "mjb") {
        return Ok(());
    }
    let (mut unread, mut read) = (vec![model.clone()], BTreeSet::new());
    let (mut folders, mut assets) = (BTreeSet::from([PathBuf::new()]), Vec::new());
    while let Some(file) = unread.pop() {
        if !read.insert(file.clone()) {
            continue;
        }
        for (element, attribute, value) in references(&file.path)? {
            match element.as_str() {
                _ if FOLDER_ATTRIBUTES.contains(&attribute.as_str()) => drop(folders.insert(value)),
                "include" => unread.extend(places([model, &file], &value)),
                _ => assets.push((element == "model", file.clone(), value)),
            }
        }
    }
    found.extend(read);
    for (is_model, file, name) in assets {
        // `strippath` leaves just the last part of a name.
        let names = [
            name.as_path(),
            Path::new(name.file_name().unwrap_or_default()),
        ];
        let spellings = folders
            .iter()
            .flat_map(|folder| names.map(|name| folder.join(name)));
        let mut places = spellings.flat_map(|name| places([model, &file], &name));
        match is_model {
            true => places.try_for_each(|place| add_model(&place, found))?,
            false => found.extend(places),
        }
    }
    Ok(())
}

/// The files that `name` means, from beside the model and from beside the file that has it.
fn places(files: [&Place; 2], name: &Path) -> Vec<Place> {
    let places = files.map(|file| Place {
        path: tidy(&file.path.parent().unwrap_or(&file.path).join(name)),
        is_fixed: file.is_fixed || name.is_absolute(),
    });
    places.into_iter().filter(|it| it.path.is_file()).collect()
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
            if names_a_path(&key) {
                let raw = text(&attribute.value);
                let value = quick_xml::escape::unescape(&raw).unwrap_or(raw.as_str().into());
                found.push((element, key, value.replace('\\', "/").into()));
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
