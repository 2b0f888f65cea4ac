//! What the matrix and vector instructions compute.
//!
//! Operands are read whole before the result is written, so they may overlap it. Results are exact,
//! in 64 bits, and must then fit their width. The wrapping operations here cannot wrap: they only
//! keep overflow checks out of loops that the compiler should vectorise.

use multiversion::multiversion;

use super::Violation;
use super::local::LocalMemory;
use crate::bundle::Matrix;
use crate::isa::{VectorOp, Widths};

/// One, in the Q16.16 of `vsigm` and `vtanh`.
const FIXED_ONE: f64 = 65536.0;
/// With no more rows than this, sums of 8-bit products fit in 32 bits.
const NARROW_ROWS: usize = 1 << 16;

/// The values of an instruction's `rd`, `rs1` and `rs2`.
pub(crate) type Operands = [i32; 3];

/// Buffers that every instruction reuses.
#[derive(Default)]
pub(crate) struct Alu {
    first: Vec<i32>,
    second: Vec<i32>,
    results: Vec<i64>,
    /// Whether a result that does not fit its width is clamped, and no error.
    saturates: bool,
}

impl Matrix {
    /// The exact product with inputs of so many bits.
    pub fn times(&self, inputs: &[i32], bits: u8) -> Vec<i64> {
        if bits <= 8 && self.rows <= NARROW_ROWS {
            return narrow_product(inputs, self)
                .into_iter()
                .map(i64::from)
                .collect();
        }
        wide_product(inputs, self)
    }
}

impl Alu {
    pub(crate) fn new(saturates: bool) -> Self {
        Self {
            saturates,
            ..Self::default()
        }
    }

    pub(crate) fn mvmul(
        &mut self,
        memory: &mut LocalMemory,
        [rd, rs1, _]: Operands,
        widths: Widths,
        (rows, relu): (usize, bool),
        multiply: impl FnOnce(&[i32]) -> Vec<i64>,
    ) -> Result<(), Violation> {
        self.first.clear();
        load(memory, rs1.into(), rows, widths.ibiw, &mut self.first)?;
        self.results = multiply(&self.first);
        if relu {
            self.results.iter_mut().for_each(|sum| *sum = (*sum).max(0));
        }
        self.finish(memory, rd, widths.obiw)
    }

    pub(crate) fn vector(
        &mut self,
        memory: &mut LocalMemory,
        [rd, rs1, rs2]: Operands,
        widths: Widths,
        op: VectorOp,
        len: usize,
    ) -> Result<(), Violation> {
        use VectorOp::*;
        self.first.clear();
        self.second.clear();
        if matches!(op, Vavg | Vmv) {
            // With a stride of 0, nothing else would bound the length.
            memory.range(0, len as u64 * widths.input_bytes())?;
            let stride = i64::from(rs2) * widths.input_bytes() as i64;
            for index in 0..len as i64 {
                let address = i64::from(rs1).saturating_add(index.saturating_mul(stride));
                load(memory, address, 1, widths.ibiw, &mut self.first)?;
            }
        } else {
            load(memory, rs1.into(), len, widths.ibiw, &mut self.first)?;
        }
        if op.reads_two_vectors() {
            load(memory, rs2.into(), len, widths.ibiw, &mut self.second)?;
        }
        if matches!(op, Vvsll | Vvsra)
            && let Some(element) = self.second.iter().position(|it| !(0..64).contains(it))
        {
            let amount = self.second[element];
            return Err(Violation::Shift { element, amount });
        }
        self.results.clear();
        compute(op, &self.first, &self.second, rs2.into(), &mut self.results);
        let bits = match op {
            Vvadd | Vvsub | Vvmax | Vrelu | Vmv => widths.ibiw,
            _ => widths.obiw,
        };
        self.finish(memory, rd, bits)
    }

    fn finish(&mut self, memory: &mut LocalMemory, rd: i32, bits: u8) -> Result<(), Violation> {
        match store(memory, rd, bits, &self.results) {
            Err(Violation::Overflow { .. }) if self.saturates => {
                let half = 1 << (bits - 1);
                self.results
                    .iter_mut()
                    .for_each(|it| *it = (*it).clamp(-half, half - 1));
                store(memory, rd, bits, &self.results)
            }
            stored => stored,
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn compute(op: VectorOp, first: &[i32], second: &[i32], cap: i64, results: &mut Vec<i64>) {
    let values = first.iter().map(|&a| i64::from(a));
    let pairs = values.clone().zip(second.iter().map(|&b| i64::from(b)));
    let fixed = |f: fn(f64) -> f64| move |a| (f(a as f64 / FIXED_ONE) * FIXED_ONE).round() as i64;
    match op {
        VectorOp::Vvadd => results.extend(pairs.map(|(a, b)| a.wrapping_add(b))),
        VectorOp::Vvsub => results.extend(pairs.map(|(a, b)| a.wrapping_sub(b))),
        VectorOp::Vvmul => results.extend(pairs.map(|(a, b)| a.wrapping_mul(b))),
        VectorOp::Vvmax => results.extend(pairs.map(|(a, b)| a.max(b))),
        // Any shift beyond 32 overflows just as 32 does.
        VectorOp::Vvsll => results.extend(pairs.map(|(a, b)| a << b.min(32))),
        VectorOp::Vvsra => results.extend(pairs.map(|(a, b)| a.wrapping_shr(b as u32))),
        VectorOp::Vvdmul => {
            let sum: i128 = pairs.map(|(a, b)| i128::from(a * b)).sum();
            results.push(sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64);
        }
        VectorOp::Vavg => results.push(values.sum::<i64>().div_euclid(first.len() as i64)),
        VectorOp::Vrelu => results.extend(values.map(|a| a.max(0))),
        VectorOp::Vtanh => results.extend(values.map(fixed(f64::tanh))),
        VectorOp::Vsigm => results.extend(values.map(fixed(|x| 1.0 / (1.0 + (-x).exp())))),
        VectorOp::Vmv => results.extend(values),
        VectorOp::Vrsu => results.extend(values.map(|a| a.min(cap))),
        VectorOp::Vrsl => results.extend(values.map(|a| a.max(cap))),
    }
}

/// The product for 8-bit inputs. It skips zeros, which a Relu makes common, and takes the other
/// rows four at a time so that the sums are loaded and stored less often.
#[multiversion(targets("x86_64+avx2"))]
fn narrow_product(inputs: &[i32], matrix: &Matrix) -> Vec<i32> {
    let mut sums = vec![0_i32; matrix.columns];
    let rows = inputs.iter().zip(matrix.weights.chunks(matrix.columns));
    let mut rows = rows
        .filter(|(input, _)| **input != 0)
        .map(|(&input, row)| (input as i16, row));
    while let Some(a) = rows.next() {
        let [b, c, d] = std::array::from_fn(|_| rows.next().unwrap_or((0, a.1)));
        let times = |input: i16, weight: &i8| i32::from(input.wrapping_mul((*weight).into()));
        let weights = a.1.iter().zip(b.1).zip(c.1.iter().zip(d.1));
        for (sum, ((wa, wb), (wc, wd))) in sums.iter_mut().zip(weights) {
            let (ab, cd) = (
                times(a.0, wa).wrapping_add(times(b.0, wb)),
                times(c.0, wc).wrapping_add(times(d.0, wd)),
            );
            *sum = sum.wrapping_add(ab).wrapping_add(cd);
        }
    }
    sums
}

#[multiversion(targets("x86_64+avx2"))]
fn wide_product(inputs: &[i32], matrix: &Matrix) -> Vec<i64> {
    let mut sums = vec![0_i64; matrix.columns];
    for (&input, row) in inputs.iter().zip(matrix.weights.chunks(matrix.columns)) {
        for (sum, &weight) in sums.iter_mut().zip(row) {
            *sum = sum.saturating_add(i64::from(input) * i64::from(weight));
        }
    }
    sums
}

/// Appends `len` elements of `bits` each to `into`.
fn load(
    memory: &LocalMemory,
    address: i64,
    len: usize,
    bits: u8,
    into: &mut Vec<i32>,
) -> Result<(), Violation> {
    fn decode<const N: usize>(bytes: &[u8], into: &mut Vec<i32>) {
        into.extend(bytes.as_chunks::<N>().0.iter().map(|element| {
            let mut word = [0; 4];
            word[4 - N..].copy_from_slice(element);
            i32::from_le_bytes(word) >> (32 - 8 * N)
        }));
    }
    let (size, start) = (bits.div_ceil(8), into.len());
    let bytes = memory.read(address, len as u64 * u64::from(size))?;
    match size {
        1 => decode::<1>(bytes, into),
        2 => decode::<2>(bytes, into),
        3 => decode::<3>(bytes, into),
        _ => decode::<4>(bytes, into),
    }
    match bits % 8 {
        0 => Ok(()),
        _ => check_width(into[start..].iter().map(|&value| value.into()), bits),
    }
}

fn store(
    memory: &mut LocalMemory,
    address: i32,
    bits: u8,
    values: &[i64],
) -> Result<(), Violation> {
    fn encode<const N: usize>(values: &[i64], bytes: &mut [u8]) {
        for (element, value) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(values) {
            element.copy_from_slice(&value.to_le_bytes()[..N]);
        }
    }
    check_width(values.iter().copied(), bits)?;
    let size = bits.div_ceil(8);
    let bytes = memory.write(address.into(), values.len() as u64 * u64::from(size))?;
    match size {
        1 => encode::<1>(values, bytes),
        2 => encode::<2>(values, bytes),
        3 => encode::<3>(values, bytes),
        _ => encode::<4>(values, bytes),
    }
    Ok(())
}

fn check_width(values: impl Iterator<Item = i64> + Clone, bits: u8) -> Result<(), Violation> {
    // Moved up by half the range, a value that fits has no bit above its width.
    let half = 1_i64 << (bits - 1);
    let excess = |value: i64| value.wrapping_add(half).wrapping_shr(bits.into());
    if values.clone().fold(0, |any, value| any | excess(value)) == 0 {
        return Ok(());
    }
    let mut culprits = values.enumerate().filter(|(_, value)| excess(*value) != 0);
    culprits.next().map_or(Ok(()), |(element, value)| {
        Err(Violation::Overflow {
            element,
            value,
            bits,
        })
    })
}
