//! Leading a model's absolute paths to the copies of those files that came with it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use kiln_proto::kinds::rollout::{ABSOLUTE_FOLDER, names_a_path};
use kiln_proto::v1::RolloutSpec;
use quick_xml::events::Event;

/// Rewrites the XML among a job's inputs. Doing so again changes nothing.
pub(super) fn redirect(spec: &RolloutSpec, inputs: &Path) -> io::Result<()> {
    let root = inputs.join(ABSOLUTE_FOLDER);
    if !root.exists() {
        return Ok(());
    }
    let root = quick_xml::escape::escape(root.to_string_lossy());
    for path in spec.files.iter().map(|file| inputs.join(&file.name)) {
        // An included file may have any name.
        let mut start = Vec::new();
        File::open(&path)?.take(256).read_to_end(&mut start)?;
        if kiln_config_reader::decode(start.split(|&it| it == b'<').next().unwrap_or_default())
            .is_some_and(|before| before.trim().is_empty())
        {
            let redirected = with_root(&fs::read(&path)?, root.as_bytes());
            // The input is a link into the worker's cache, which must stay as it is.
            fs::remove_file(&path)?;
            fs::write(&path, redirected)?;
        }
    }
    Ok(())
}

/// Every other byte stays, so that MuJoCo's messages have the user's own lines.
fn with_root(xml: &[u8], root: &[u8]) -> Vec<u8> {
    let (mut reader, mut redirected, mut copied) =
        (quick_xml::Reader::from_reader(xml), Vec::new(), 0);
    loop {
        let tag = match reader.read_event() {
            Ok(Event::Start(tag) | Event::Empty(tag)) => tag,
            Ok(Event::Eof) | Err(_) => return [&redirected, &xml[copied..]].concat(),
            Ok(_) => continue,
        };
        for attribute in tag.attributes().map_while(Result::ok) {
            let (key, value) = (
                String::from_utf8_lossy(attribute.key.as_ref()),
                &*attribute.value,
            );
            if names_a_path(&key)
                && let [first @ (b'/' | b'\\'), ..] = value
                && !value.starts_with(root)
                && let Some(place) = xml.element_offset(first)
            {
                redirected.extend([&xml[copied..place], root].concat());
                copied = place;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_absolute_paths_change_and_only_once() {
        let xml = |root: &str| {
            format!(
                "<!-- file='/a' --><m>\r\n<compiler meshdir = '{root}/b' texturedir='c'/><mesh name='/d' file=\"{root}/e\"/></m>"
            )
        };
        let once = super::with_root(xml("").as_bytes(), b"/in");
        assert_eq!(String::from_utf8_lossy(&once), xml("/in"));
        assert_eq!(super::with_root(&once, b"/in"), once);
    }
}
