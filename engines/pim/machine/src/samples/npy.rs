//! One `.npy` array, with a row for each sample.

use std::io::{self, BufRead, Read, Write};

use npyz::{DType, NpyFile, Order, TypeChar, WriterBuilder};

use super::Port;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own bound on a header that it will parse.
const MAX_HEADER_BYTES: u64 = 10_000;

/// Reads the samples of `port`, and takes their size in bytes from `budget`.
pub fn read(source: impl BufRead, port: &Port, budget: &mut u64) -> Result<Vec<Vec<f32>>, String> {
    let file = open(source)?;
    let shape: Vec<usize> = file.shape().iter().map(|&dim| dim as usize).collect();
    let samples = count_samples(&shape, port)?;
    let Some(left) = budget.checked_sub(file.len() * size_of::<f32>() as u64) else {
        return Err(format!(
            "{samples} samples are over the limit of {budget} bytes; use fewer, or raise `sample_bytes`"
        ));
    };
    *budget = left;

    let order = file.order();
    let mut values = floats(file)?;
    if order == Order::Fortran {
        values = from_fortran_order(&values, &shape);
    }
    let size = values.len() / samples;
    if let Some(at) = values.iter().position(|value| !value.is_finite()) {
        return Err(format!(
            "element {} of sample {} is {}; every value must be a finite float32",
            at % size,
            at / size,
            values[at]
        ));
    }
    Ok(values.chunks(size).map(<[f32]>::to_vec).collect())
}

pub fn write<'a>(
    sink: impl Write,
    port: &Port,
    rows: impl ExactSizeIterator<Item = &'a [f32]>,
) -> io::Result<()> {
    let shape = [&[rows.len()], port.row_shape()].concat();
    let shape: Vec<u64> = shape.into_iter().map(|dim| dim as u64).collect();
    let options = npyz::WriteOptions::new().default_dtype().shape(&shape);
    let mut writer = options.writer(sink).begin_nd()?;
    writer.extend(rows.flatten().copied())?;
    writer.finish()
}

fn open(mut source: impl BufRead) -> Result<NpyFile<impl Read>, String> {
    let mut start = Vec::new();
    let read = source
        .by_ref()
        .take(MAX_HEADER_BYTES)
        .read_to_end(&mut start);
    read.map_err(cut_short)?;
    if !start.starts_with(MAGIC) {
        return Err("this is not a NumPy file; save the samples with numpy.save".to_owned());
    }
    let damaged = || "the .npy header is truncated or damaged; save the array again".to_owned();
    let header = header_text(&start).ok_or_else(damaged)?;
    // npyz parses any Python literal and multiplies the dimensions unchecked, so a header must
    // first be seen to be flat and to hold only modest numbers.
    if header.matches(['(', '[', '{']).count() > 2 {
        return Err("the array holds records; save a plain array of float32".to_owned());
    }
    let words = header.split(|c: char| !c.is_ascii_alphanumeric());
    let numbers = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let span = numbers.map(|word| word.parse().unwrap_or(u64::MAX).max(1));
    if span.fold(1, u64::saturating_mul) > 1 << 56 {
        return Err(damaged());
    }
    NpyFile::new(io::Cursor::new(start).chain(source)).map_err(|_| damaged())
}

fn header_text(start: &[u8]) -> Option<&str> {
    let (length, rest) = match *start.get(MAGIC.len()..)? {
        [1, _, low, high, ref rest @ ..] | [2 | 3, _, low, high, 0, 0, ref rest @ ..] => {
            (u16::from_le_bytes([low, high]), rest)
        }
        _ => return None,
    };
    str::from_utf8(rest.get(..length.into())?).ok()
}

/// Takes one sample with or without its batch axis, or a stack of either.
fn count_samples(shape: &[usize], port: &Port) -> Result<usize, String> {
    let row = port.row_shape();
    match shape {
        _ if shape.contains(&0) => Err("the array is empty; give at least one sample".to_owned()),
        _ if shape == row => Ok(1),
        [count, rest @ ..] if rest == row || rest == port.shape => Ok(*count),
        _ => {
            let tail = &shape[shape.len().saturating_sub(row.len())..];
            let sorted = |dims: &[usize]| {
                let mut dims = dims.to_vec();
                dims.sort_unstable();
                dims
            };
            let advice = if tail != row && sorted(tail) == sorted(row) {
                "put its axes in that order with numpy.transpose"
            } else {
                "save the samples in that shape"
            };
            let wanted: String = row.iter().map(|dim| format!(", {dim}")).collect();
            Err(format!(
                "the array has the shape {shape:?}, but input `{}` needs [samples{wanted}]; {advice}",
                port.name
            ))
        }
    }
}

fn floats(file: NpyFile<impl Read>) -> Result<Vec<f32>, String> {
    fn convert<T: npyz::Deserialize>(
        file: NpyFile<impl Read>,
        to_f32: impl Fn(T) -> f32,
    ) -> io::Result<Vec<f32>> {
        let values = file.data().map_err(io::Error::other)?;
        values.map(|value| value.map(&to_f32)).collect()
    }
    let dtype = file.dtype();
    let kind = match &dtype {
        DType::Plain(plain) => Some((plain.type_char(), plain.size_field())),
        _ => None,
    };
    let values = match kind {
        Some((TypeChar::Float, 2)) => convert(file, half::f16::to_f32),
        Some((TypeChar::Float, 4)) => convert(file, |value: f32| value),
        Some((TypeChar::Float, 8)) => convert(file, |value: f64| value as f32),
        Some((kind @ (TypeChar::Int | TypeChar::Uint), bytes)) => {
            let sign = if kind == TypeChar::Uint { "u" } else { "" };
            return Err(format!(
                "the array holds {sign}int{}; normalise it as the model expects and save it as float32",
                8 * bytes
            ));
        }
        _ => {
            let name = dtype.descr();
            return Err(format!(
                "the array holds the type {name}; save it as float32"
            ));
        }
    };
    values.map_err(cut_short)
}

fn cut_short(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the array is truncated; save it again".to_owned(),
        _ => format!("the array cannot be read: {error}"),
    }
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
