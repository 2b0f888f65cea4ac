//! One `.npy` array, with a row for each sample.

use std::io::{self, BufRead, Read, Write};

use half::f16;
use kiln_npy::{Dtype, Header, HeaderError};

use super::{ArrayError, Port};

/// NumPy's own bound on a header that it will parse.
const MAX_HEADER_BYTES: u64 = 10_000;

/// Reads the samples of `port`, and takes their size in bytes from `budget`.
pub(crate) fn read(
    mut source: impl BufRead,
    port: &Port,
    budget: &mut u64,
) -> Result<Vec<Vec<f32>>, ArrayError> {
    let header = read_header(&mut source)?;
    let shape: Vec<usize> = header.shape.iter().map(|&dim| dim as usize).collect();
    let samples = count_samples(&shape, port)?;
    let (count, limit) = (header.shape.iter().product::<u64>(), *budget);
    let left = limit.checked_sub(count.saturating_mul(size_of::<f32>() as u64));
    *budget = left.ok_or(ArrayError::TooLarge { samples, limit })?;

    let mut values = read_floats(source, header.dtype, count)?;
    if header.fortran_order {
        values = from_fortran_order(&values, &shape);
    }
    let size = values.len() / samples;
    if let Some(at) = values.iter().position(|value| !value.is_finite()) {
        return Err(ArrayError::NotFinite {
            element: at % size,
            sample: at / size,
            value: values[at],
        });
    }
    Ok(values.chunks(size).map(<[f32]>::to_vec).collect())
}

pub(crate) fn write<'a>(
    mut sink: impl Write,
    port: &Port,
    mut rows: impl ExactSizeIterator<Item = &'a [f32]>,
) -> io::Result<()> {
    let shape = [&[rows.len()], port.row_shape()].concat();
    let header = Header {
        dtype: Dtype::float(4),
        fortran_order: false,
        shape: shape.into_iter().map(|dim| dim as u64).collect(),
    };
    sink.write_all(&header.to_bytes())?;
    rows.try_for_each(|row| {
        sink.write_all(&Vec::from_iter(row.iter().flat_map(|it| it.to_le_bytes())))
    })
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

fn read_floats(source: impl BufRead, dtype: Dtype, count: u64) -> Result<Vec<f32>, ArrayError> {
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
