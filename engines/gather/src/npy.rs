//! The header of a `.npy` file, versions 1 to 3.

mod dtype;
mod literal;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::{Error, Result};
pub use dtype::Dtype;
pub(crate) use dtype::Integer;
use literal::Literal;

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// NumPy starts the data at a multiple of this.
const DATA_ALIGNMENT: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub dtype: Dtype,
    pub fortran_order: bool,
    pub shape: Vec<u64>,
}

/// An open file that is known to hold all the data that its header promises.
#[derive(Debug)]
pub struct NpyFile {
    pub(crate) file: File,
    pub(crate) name: String,
    pub(crate) header: Header,
    pub(crate) data_offset: u64,
}

impl NpyFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_as(path, &path.display().to_string())
    }

    /// Errors call the file `name`.
    pub fn open_as(path: &Path, name: &str) -> Result<Self> {
        let unopened = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                Error::invalid(name, "there is no such file; check the path")
            }
            io::ErrorKind::PermissionDenied => {
                Error::invalid(name, "it may not be read; check its permissions")
            }
            _ => Error::read(name, 0, error),
        };
        // Opening a pipe would wait for its writer.
        if !path.metadata().map_err(unopened)?.is_file() {
            let problem = "this is a folder, a pipe or a device; name a .npy file";
            return Err(Error::invalid(name, problem));
        }
        let file = File::open(path).map_err(unopened)?;
        let size = file.metadata().map_err(unopened)?.len();
        let read = |offset: u64, count: u64| {
            let mut bytes = vec![0; count.min(size.saturating_sub(offset)) as usize];
            let read = file.read_exact_at(&mut bytes, offset);
            read.map_err(|error| Error::read(name, offset, error))?;
            Ok::<_, Error>(bytes)
        };
        let invalid = |problem| Error::invalid(name, problem);

        let (start, length, utf8) = locate_text(&read(0, 12)?).map_err(invalid)?;
        let data_offset = start + length;
        ensure_size(size, data_offset).map_err(invalid)?;
        let header = Header::parse(&read(start, length)?, utf8).map_err(invalid)?;
        let bytes = header
            .data_bytes()
            .ok_or_else(|| damaged("its shape is too large"));
        ensure_size(size, data_offset + bytes.map_err(invalid)?).map_err(invalid)?;
        Ok(Self {
            file,
            name: name.to_owned(),
            header,
            data_offset,
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }
}

fn damaged(why: &str) -> String {
    format!("the .npy header is damaged ({why}); save the array again")
}

fn ensure_size(size: u64, needed: u64) -> Result<(), String> {
    if size >= needed {
        return Ok(());
    }
    Err(format!(
        "it is truncated: it has {size} bytes and its header calls for {needed}; copy or save it again"
    ))
}

/// Where the header's text starts, its length, and whether it is in UTF-8.
fn locate_text(start: &[u8]) -> Result<(u64, u64, bool), String> {
    let Some(rest) = start.strip_prefix(MAGIC) else {
        return Err(match start {
            [] => "the file is empty; save the array with numpy.save",
            [b'P', b'K', ..] => {
                "this is a zip archive, such as a .npz or .pt file; save the one array with numpy.save"
            }
            [0x1f, 0x8b, ..] => "the file is compressed; unpack it with gunzip",
            _ => "this is not a .npy file; save the array with numpy.save",
        }
        .to_owned());
    };
    let (start, length, utf8) = match *rest {
        [1, 0, a, b, ..] => (10, u16::from_le_bytes([a, b]).into(), false),
        [major @ (2 | 3), 0, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]), major == 3),
        [major, minor, _, _, _, _] => {
            return Err(format!(
                "it has .npy version {major}.{minor}; save it as version 1.0, 2.0 or 3.0"
            ));
        }
        _ => return Err("it is truncated inside its header; copy or save it again".to_owned()),
    };
    match u64::from(length) {
        length @ ..=MAX_HEADER_BYTES => Ok((start, length, utf8)),
        _ => Err(damaged("it is over 16 MiB long")),
    }
}

impl Header {
    fn parse(text: &[u8], utf8: bool) -> Result<Self, String> {
        let entries = literal::dictionary(text).map_err(|why| damaged(&why))?;
        let find = |key: &str| {
            let entry = entries.iter().rfind(|entry| entry.key == key.as_bytes());
            entry.ok_or_else(|| damaged(&format!("it has no {key}")))
        };
        let Literal::Bool(fortran_order) = find("fortran_order")?.value else {
            return Err(damaged("fortran_order is not True or False"));
        };
        let shape = find("shape")?.value.dimensions();
        Ok(Self {
            dtype: Dtype::parse(find("descr")?, utf8)?,
            fortran_order,
            shape: shape.ok_or_else(|| damaged("its shape is not a tuple of sizes"))?,
        })
    }

    /// The size of the array, unless NumPy could not address it. As there, a dimension of 0 does
    /// not excuse the others, so no product of dimensions overflows once this has succeeded.
    pub fn data_bytes(&self) -> Option<u64> {
        let mut factors = self.shape.iter().copied().chain([self.dtype.item_bytes()]);
        let span = (factors.clone()).try_fold(1_u64, |bytes, n| bytes.checked_mul(n.max(1)));
        let span = span.filter(|&span| isize::try_from(span).is_ok())?;
        Some(if factors.any(|n| n == 0) { 0 } else { span })
    }

    /// All of a file that comes before its data.
    pub fn to_bytes(&self) -> Vec<u8> {
        let sizes: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        let comma = if sizes.len() == 1 { "," } else { "" };
        let order = if self.fortran_order { "True" } else { "False" };
        let rest = format!(
            ", 'fortran_order': {order}, 'shape': ({}{comma}), }}",
            sizes.join(", ")
        );
        let text = [b"{'descr': ", self.dtype.literal(), rest.as_bytes()].concat();
        let (version, width) = match text.len() + DATA_ALIGNMENT {
            _ if self.dtype.is_utf8() => (3, 4),
            ..=0xffff => (1, 2),
            _ => (2, 4),
        };
        let start = MAGIC.len() + 2 + width;
        let end = (start + text.len() + 1).next_multiple_of(DATA_ALIGNMENT);
        let length = (end - start).to_le_bytes();
        let mut bytes = [MAGIC, &[version, 0], &length[..width], &text].concat();
        bytes.resize(end - 1, b' ');
        bytes.push(b'\n');
        bytes
    }
}
