//! The header of a `.npy` file, versions 1 to 3.
//!
//! The file may be anyone's, so the header's length, depth and sizes are all bounded. Any dtype
//! of a fixed size is taken, and is written back as it was read.

mod dtype;
mod error;
mod literal;

use std::io::Read;

pub use dtype::{Dtype, Integer, Scalar};
pub use error::{Damage, HeaderError};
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

/// The length of the header's text, and whether it is in UTF-8, from the bytes before it.
fn parse_prefix(prefix: &[u8]) -> Result<(u64, bool), HeaderError> {
    let Some(rest) = prefix.strip_prefix(MAGIC) else {
        return Err(match prefix {
            [] => HeaderError::Empty,
            [b'P', b'K', ..] => HeaderError::Zip,
            [0x1f, 0x8b, ..] => HeaderError::Gzip,
            _ => HeaderError::NotNpy,
        });
    };
    let (length, utf8) = match *rest {
        [1, 0, a, b] => (u16::from_le_bytes([a, b]).into(), false),
        [major @ (2 | 3), 0, a, b, c, d] => (u32::from_le_bytes([a, b, c, d]), major == 3),
        [major, minor, _, _, _, _] => return Err(HeaderError::Version { major, minor }),
        _ => return Err(HeaderError::TruncatedPrefix),
    };
    match u64::from(length) {
        length @ ..=MAX_HEADER_BYTES => Ok((length, utf8)),
        _ => Err(Damage::TooLong.into()),
    }
}

impl Header {
    /// Reads up to the data and no further, and returns the data's offset too. The header's
    /// [`data_bytes`](Self::data_bytes) is known to have a value.
    pub fn read(mut source: impl Read) -> Result<(Self, u64), HeaderError> {
        let mut read = |count| {
            let mut bytes = Vec::new();
            (source.by_ref().take(count).read_to_end(&mut bytes)).map(|_| bytes)
        };
        let mut prefix = read(8)?;
        // The length takes two bytes in version 1, and four in the others.
        prefix.extend(read(if prefix.ends_with(&[1, 0]) { 2 } else { 4 })?);
        let (length, utf8) = parse_prefix(&prefix)?;
        let text = read(length)?;
        let (size, needed) = (
            (prefix.len() + text.len()) as u64,
            prefix.len() as u64 + length,
        );
        if size < needed {
            return Err(HeaderError::Truncated { size, needed });
        }
        let header = Self::parse(&text, utf8)?;
        header.data_bytes().ok_or(Damage::HugeShape)?;
        Ok((header, size))
    }

    fn parse(text: &[u8], utf8: bool) -> Result<Self, HeaderError> {
        let entries = literal::dictionary(text)?;
        let find = |key: &'static str| {
            let entry = entries.iter().rfind(|entry| entry.key == key.as_bytes());
            entry.ok_or(Damage::MissingKey(key))
        };
        let Literal::Bool(fortran_order) = find("fortran_order")?.value else {
            return Err(Damage::Order.into());
        };
        let shape = find("shape")?.value.dimensions();
        Ok(Self {
            dtype: Dtype::parse(find("descr")?, utf8)?,
            fortran_order,
            shape: shape.ok_or(Damage::Shape)?,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_written_as_numpy_writes_it_and_read_up_to_its_data() {
        let header = Header {
            dtype: Dtype::float(4),
            fortran_order: false,
            shape: vec![2, 3],
        };
        let text = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }";
        let saved = [
            b"\x93NUMPY\x01\0v\0",
            format!("{text:117}\ndata").as_bytes(),
        ]
        .concat();
        assert_eq!(header.to_bytes(), saved[..128]);
        let mut rest = saved.as_slice();
        assert_eq!(Header::read(&mut rest).unwrap(), (header, 128));
        assert_eq!(rest, b"data");
    }
}
