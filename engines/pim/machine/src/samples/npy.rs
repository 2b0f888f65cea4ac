//! One `.npy` array, with a row for each sample.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use half::f16;
use kiln_npy::{Dtype, Header, HeaderError};
use zip::read::ZipFile;

use super::{ArrayError, Element, Port};

/// NumPy's own bound on a header that it will parse.
const MAX_HEADER_BYTES: u64 = 10_000;

pub(super) trait Source: Read {
    fn skip(&mut self, bytes: u64) -> io::Result<()>;
}

impl Source for BufReader<File> {
    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        self.seek_relative(bytes.try_into().unwrap_or(i64::MAX))
    }
}

impl Source for ZipFile<'_, BufReader<File>> {
    fn skip(&mut self, bytes: u64) -> io::Result<()> {
        io::copy(&mut self.take(bytes), &mut io::sink()).map(drop)
    }
}

pub(super) struct Array<'a> {
    header: Header,
    source: Box<dyn Source + 'a>,
    /// The sample that `source` is at.
    next: usize,
    /// In Fortran order every sample is spread over the whole array, so that is read at once.
    whole: Option<Vec<f32>>,
}

impl<'a> Array<'a> {
    pub(super) fn open(mut source: Box<dyn Source + 'a>) -> Result<Self, ArrayError> {
        Ok(Self {
            header: read_header(&mut source)?,
            source,
            next: 0,
            whole: None,
        })
    }

    pub(super) fn shape(&self) -> Vec<usize> {
        self.header.shape.iter().map(|&dim| dim as usize).collect()
    }

    pub(super) fn samples(&self, port: &Port) -> Result<usize, ArrayError> {
        count_samples(&self.shape(), port)
    }

    /// Reads samples that come after all that were read before. It takes their size from `budget`.
    pub(super) fn read(
        &mut self,
        port: &Port,
        wanted: Range<usize>,
        budget: &mut u64,
    ) -> Result<Vec<Vec<f32>>, ArrayError> {
        let size = port.elements();
        let rows = |values: &[f32]| {
            let checked =
                |(sample, row): (usize, &[f32])| check(row, sample, port).map(|()| row.to_vec());
            wanted
                .clone()
                .zip(values.chunks(size))
                .map(checked)
                .collect()
        };
        if self.header.fortran_order && self.whole.is_none() {
            let values = self.values(port, 0..self.samples(port)?, budget)?;
            self.whole = Some(from_fortran_order(&values, &self.shape()));
        }
        match &self.whole {
            Some(whole) => rows(&whole[wanted.start * size..]),
            None => rows(&self.values(port, wanted.clone(), budget)?),
        }
    }

    fn values(
        &mut self,
        port: &Port,
        wanted: Range<usize>,
        budget: &mut u64,
    ) -> Result<Vec<f32>, ArrayError> {
        let (dtype, samples, limit) = (self.header.dtype.clone(), wanted.len(), *budget);
        let bytes = |samples: usize, each: u64| {
            (samples as u64)
                .saturating_mul(port.elements() as u64)
                .saturating_mul(each)
        };
        let left = limit.checked_sub(bytes(samples, size_of::<f32>() as u64));
        *budget = left.ok_or(ArrayError::TooLarge { samples, limit })?;
        self.source
            .skip(bytes(wanted.start - self.next, dtype.item_bytes()))?;
        self.next = wanted.end;
        let source = BufReader::new((&mut self.source).take(bytes(samples, dtype.item_bytes())));
        read_floats(source, dtype, port.element, bytes(samples, 1))
    }
}

fn check(row: &[f32], sample: usize, port: &Port) -> Result<(), ArrayError> {
    if let Some(element) = row.iter().position(|value| !value.is_finite()) {
        return Err(ArrayError::NotFinite {
            element,
            sample,
            value: row[element],
        });
    }
    let Some(range @ [least, most]) = port.element.integer_range() else {
        return Ok(());
    };
    let fits = |value: &f32| value.fract() == 0.0 && (least..=most).contains(&(*value as i64));
    match row.iter().position(|value| !fits(value)) {
        None => Ok(()),
        Some(element) => Err(ArrayError::NotInRange {
            element,
            sample,
            value: row[element],
            port: port.name.to_owned(),
            range,
        }),
    }
}

fn read_header(source: impl Read) -> Result<Header, ArrayError> {
    use HeaderError::{Empty, Gzip, Io, NotNpy, Objects, Zip};
    match Header::read(source.take(MAX_HEADER_BYTES)) {
        Ok((header, _)) if header.dtype.scalar().is_some() => Ok(header),
        Ok(_) => Err(ArrayError::Records),
        Err(Io(error)) => Err(error.into()),
        Err(Empty | Zip | Gzip | NotNpy) => Err(ArrayError::NotNpy),
        Err(Objects) => Err(ArrayError::Objects),
        Err(_) => Err(ArrayError::DamagedHeader),
    }
}

/// Takes one sample with or without its batch axis, or a stack of either.
fn count_samples(shape: &[usize], port: &Port) -> Result<usize, ArrayError> {
    let row = port.row_shape();
    match shape {
        _ if shape.contains(&0) => Err(ArrayError::Empty),
        _ if shape == row => Ok(1),
        [count, rest @ ..] if rest == row || rest == port.shape => Ok(*count),
        _ => Err(ArrayError::Shape {
            shape: shape.to_vec(),
            port: port.name.to_owned(),
            row: row.to_vec(),
        }),
    }
}

fn read_floats(
    mut source: impl BufRead,
    dtype: Dtype,
    element: Element,
    count: u64,
) -> Result<Vec<f32>, ArrayError> {
    let scalar = dtype.scalar().ok_or(ArrayError::Records)?;
    let big_endian = scalar.big_endian;
    match (scalar.kind, scalar.bytes) {
        (b'f', 2) => convert(source, count, big_endian, |it| {
            f16::from_le_bytes(it).into()
        }),
        (b'f', 4) => convert(source, count, big_endian, f32::from_le_bytes),
        (b'f', 8) => convert(source, count, big_endian, |it| {
            f64::from_le_bytes(it) as f32
        }),
        (b'b', 1) if element != Element::Float => {
            convert(source, count, false, |[byte]| f32::from(byte != 0))
        }
        _ if element != Element::Float
            && let Some(integer) = dtype.integer() =>
        {
            let mut item = vec![0; dtype.item_bytes() as usize];
            let next = |_| {
                source.read_exact(&mut item)?;
                Ok(integer.decode(&item) as f32)
            };
            (0..count).map(next).collect()
        }
        (kind @ (b'i' | b'u'), bytes) => Err(ArrayError::Integers {
            signed: kind == b'i',
            bits: 8 * bytes,
        }),
        _ => Err(ArrayError::OtherType(dtype)),
    }
}

/// Memory grows with the data that arrives, and not with the `count` that a header claims.
fn convert<const N: usize>(
    mut source: impl BufRead,
    count: u64,
    big_endian: bool,
    from_le_bytes: impl Fn([u8; N]) -> f32,
) -> Result<Vec<f32>, ArrayError> {
    let next = |_| {
        let mut bytes = [0; N];
        source.read_exact(&mut bytes)?;
        if big_endian {
            bytes.reverse();
        }
        Ok(from_le_bytes(bytes))
    };
    (0..count).map(next).collect()
}

/// Reorders an array whose first axis runs fastest into one whose last does.
fn from_fortran_order(values: &[f32], shape: &[usize]) -> Vec<f32> {
    let source = |mut index: usize| {
        let mut at = 0;
        for &dim in shape.iter().rev() {
            at = at * dim + index % dim;
            index /= dim;
        }
        values[at]
    };
    (0..values.len()).map(source).collect()
}
