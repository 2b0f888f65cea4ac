//! Says what a file is, when it does not decode as an ONNX model.

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::{ErrorKind, ImportError};

/// How files begin that people mistake for a model, and what to tell them.
const LOOKALIKES: &[(&[u8], &str)] = &[
    (
        b"version https://git-lfs",
        "it is a Git LFS pointer; run `git lfs pull` to get the model",
    ),
    (
        b"PK\x03\x04",
        "it is a zip archive, perhaps a checkpoint; export the network with torch.onnx.export",
    ),
    (b"\x1f\x8b", "it is compressed with gzip; unpack it first"),
    (b"\x93NUMPY", "it is a NumPy array; name the .onnx file"),
    (b"\x89HDF", "it is an HDF5 file; convert it with tf2onnx"),
    (b"<", "it looks like a web page; download the model again"),
];

pub(super) fn explain(bytes: &[u8]) -> ImportError {
    // Writers put `ir_version`, a small number in field 1, first.
    if let [0x08, 1..=0x40, ..] = bytes {
        let Some(missing) = missing_bytes(bytes) else {
            let message = "the file starts like an ONNX model but has no readable graph, \
                           so it is damaged or truncated; copy or export it again";
            return ImportError::new(ErrorKind::Invalid, message.to_owned());
        };
        let message = format!(
            "the file is truncated: it ends after {} bytes, at least {missing} too early; \
             copy or export it again",
            bytes.len()
        );
        return ImportError::new(ErrorKind::Truncated, message);
    }
    let advice = match LOOKALIKES.iter().find(|(it, _)| bytes.starts_with(it)) {
        Some((_, advice)) => advice,
        None if bytes.is_empty() => "it is empty; copy or export it again",
        None => "export the network to ONNX, for example with torch.onnx.export",
    };
    let message = format!("the file is not an ONNX model: {advice}");
    ImportError::new(ErrorKind::NotOnnx, message)
}

/// How far the last top-level field runs past the end of the file, if it does.
fn missing_bytes(mut rest: &[u8]) -> Option<u64> {
    while !rest.is_empty() {
        let (_, wire_type) = decode_key(&mut rest).ok()?;
        let Ok(number) = decode_varint(&mut rest) else {
            return rest.is_empty().then_some(1);
        };
        match wire_type {
            WireType::Varint => {}
            WireType::LengthDelimited if number > rest.len() as u64 => {
                return Some(number - rest.len() as u64);
            }
            WireType::LengthDelimited => rest = &rest[number as usize..],
            _ => return None,
        }
    }
    None
}
