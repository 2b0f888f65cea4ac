//! An array's element type. Of a record, only the size is worked out.

use std::fmt;

use crate::literal::{Entry, Literal};
use crate::{Damage, HeaderError};

/// NumPy writes the codes, and loads the names too. Other writers use them.
const NAMED_TYPES: [(&str, &str); 14] = [
    ("bool", "?"),
    ("int8", "i1"),
    ("int16", "i2"),
    ("int32", "i4"),
    ("int64", "i8"),
    ("uint8", "u1"),
    ("uint16", "u2"),
    ("uint32", "u4"),
    ("uint64", "u8"),
    ("float16", "f2"),
    ("float32", "f4"),
    ("float64", "f8"),
    ("complex64", "c8"),
    ("complex128", "c16"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dtype {
    /// The header's `descr`, as it was written.
    literal: Vec<u8>,
    /// Otherwise it is in Latin-1.
    utf8: bool,
    item_bytes: u64,
    /// Unless it is a record.
    scalar: Option<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// NumPy's letter, such as `f` for a float.
    pub kind: u8,
    pub bytes: u64,
    pub big_endian: bool,
}

/// How to decode the elements of an index.
#[derive(Clone, Copy, Debug)]
pub struct Integer {
    pub bytes: usize,
    signed: bool,
    big_endian: bool,
}

impl Dtype {
    pub(crate) fn parse(descr: &Entry, utf8: bool) -> Result<Self, HeaderError> {
        Ok(Self {
            literal: descr.text.to_vec(),
            utf8: utf8 && !descr.text.is_ascii(),
            item_bytes: size_of_descr(&descr.value)?,
            scalar: match descr.value {
                Literal::Text(code) => Some(Scalar::parse(code)?),
                _ => None,
            },
        })
    }

    pub fn byte() -> Self {
        Self::little_endian("|u1", b'u', 1)
    }

    /// A little-endian float of this many bytes.
    pub fn float(bytes: u64) -> Self {
        Self::little_endian(&format!("<f{bytes}"), b'f', bytes)
    }

    fn little_endian(code: &str, kind: u8, bytes: u64) -> Self {
        Self {
            literal: format!("'{code}'").into(),
            utf8: false,
            item_bytes: bytes,
            scalar: Some(Scalar {
                kind,
                bytes,
                big_endian: false,
            }),
        }
    }

    /// None for a record.
    pub fn scalar(&self) -> Option<Scalar> {
        self.scalar
    }

    pub fn item_bytes(&self) -> u64 {
        self.item_bytes
    }

    pub(crate) fn literal(&self) -> &[u8] {
        &self.literal
    }

    pub(crate) fn is_utf8(&self) -> bool {
        self.utf8
    }

    pub fn is_bool(&self) -> bool {
        self.scalar.is_some_and(|scalar| scalar.kind == b'b')
    }

    pub fn integer(&self) -> Option<Integer> {
        let scalar = self.scalar?;
        matches!((scalar.kind, scalar.bytes), (b'i' | b'u', 1 | 2 | 4 | 8)).then_some(Integer {
            bytes: scalar.bytes as usize,
            signed: scalar.kind == b'i',
            big_endian: scalar.big_endian,
        })
    }
}

/// NumPy's code, such as `<f4`, or the size of a record.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar {
            Some(_) => f.pad(String::from_utf8_lossy(&self.literal).trim_matches(['\'', '"'])),
            None => write!(f, "records of {} bytes", self.item_bytes),
        }
    }
}

/// A type is a code, a list of `(name, type)` or `(name, type, shape)`, or a `(type, shape)`.
fn size_of_descr(descr: &Literal) -> Result<u64, HeaderError> {
    let malformed = || HeaderError::from(Damage::Descr);
    let repeated = |parts: &[Literal]| {
        let (item, shape) = match parts {
            [item] => (item, Vec::new()),
            [item, Literal::Size(count)] => (item, vec![*count]),
            [item, shape] => (item, shape.dimensions().ok_or_else(malformed)?),
            _ => return Err(malformed()),
        };
        let bytes = shape
            .into_iter()
            .try_fold(size_of_descr(item)?, u64::checked_mul);
        bytes.ok_or_else(malformed)
    };
    match descr {
        Literal::Text(code) => Ok(Scalar::parse(code)?.bytes),
        Literal::Tuple(parts) => repeated(parts),
        Literal::List(fields) => fields.iter().try_fold(0_u64, |sum, field| match field {
            Literal::Tuple(parts) if !parts.is_empty() => {
                (sum.checked_add(repeated(&parts[1..])?)).ok_or_else(malformed)
            }
            _ => Err(malformed()),
        }),
        _ => Err(malformed()),
    }
}

impl Scalar {
    fn parse(code: &[u8]) -> Result<Self, HeaderError> {
        let unknown = || HeaderError::UnknownDtype {
            code: format!("{:.40}", String::from_utf8_lossy(code)),
        };
        let named = NAMED_TYPES.iter().find(|(name, _)| name.as_bytes() == code);
        let code = named.map_or(code, |(_, code)| code.as_bytes());
        let (order, rest) = match code {
            [order @ (b'<' | b'>' | b'|' | b'='), rest @ ..] => (*order, rest),
            _ => (b'=', code),
        };
        let (kind, count, unit) = match rest {
            [b'O', ..] => return Err(HeaderError::Objects),
            [b'?'] => (b'b', &b"1"[..], 1),
            [kind @ (b'm' | b'M'), b'8', b'[', .., b']'] => (*kind, &b"8"[..], 1),
            [b'U', count @ ..] => (b'U', count, 4),
            [kind, count @ ..] if b"biufcmMSaV".contains(kind) => (*kind, count, 1),
            _ => return Err(unknown()),
        };
        let count = String::from_utf8_lossy(count).parse::<u32>();
        Ok(Self {
            kind,
            bytes: u64::from(count.map_err(|_| unknown())?) * unit,
            big_endian: order == b'>' || (order != b'<' && cfg!(target_endian = "big")),
        })
    }
}

impl Integer {
    pub fn decode(self, item: &[u8]) -> i128 {
        let shift_in = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        let value = match self.big_endian {
            true => item.iter().fold(0, shift_in),
            false => item.iter().rfold(0, shift_in),
        };
        let spare = 64 - 8 * self.bytes;
        match self.signed {
            true => ((value << spare).cast_signed() >> spare).into(),
            false => value.into(),
        }
    }
}
