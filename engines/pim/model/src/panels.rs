//! The product of two matrices of floats or of 16-bit integers, as fast as the processor allows.
//!
//! Libraries pack the second matrix anew for each product, and have no exact product of 16 bits.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m256i, __m512i};
use std::marker::PhantomData;

use bytemuck::{Pod, cast};
#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};

/// The columns that are computed together.
const WIDTH: usize = 32;

/// A float, or two neighbouring integers, whose products a processor adds in one instruction.
type Word = [u8; 4];

/// What a product is taken of.
pub trait Number: Pod {
    type Sum: Pod;

    /// `sum` plus the product of two words.
    fn step(sum: Word, a: Word, b: Word) -> Word;
    #[cfg(target_arch = "x86_64")]
    fn step_256(simd: V3, sums: [Word; 8], a: Word, b: [Word; 8]) -> [Word; 8];
    #[cfg(target_arch = "x86_64")]
    fn step_512(simd: V4, sums: [Word; 16], a: Word, b: [Word; 16]) -> [Word; 16];
}

impl Number for i16 {
    type Sum = i32;

    #[inline(always)]
    fn step(sum: Word, a: Word, b: Word) -> Word {
        let [a, b] = [a, b].map(|it| cast::<_, [i16; 2]>(it).map(i32::from));
        cast(
            cast::<_, i32>(sum)
                .wrapping_add(a[0] * b[0])
                .wrapping_add(a[1] * b[1]),
        )
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn step_256(simd: V3, sums: [Word; 8], a: Word, b: [Word; 8]) -> [Word; 8] {
        let products = simd
            .avx2
            ._mm256_madd_epi16(simd.avx._mm256_set1_epi32(cast(a)), cast(b));
        cast(simd.avx2._mm256_add_epi32(cast(sums), products))
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn step_512(simd: V4, sums: [Word; 16], a: Word, b: [Word; 16]) -> [Word; 16] {
        let a = simd.avx512f._mm512_set1_epi32(cast(a));
        let products = simd.avx512bw._mm512_madd_epi16(a, cast(b));
        cast(simd.avx512f._mm512_add_epi32(cast(sums), products))
    }
}

impl Number for f32 {
    type Sum = f32;

    #[inline(always)]
    fn step(sum: Word, a: Word, b: Word) -> Word {
        cast(cast::<_, f32>(sum) + cast::<_, f32>(a) * cast::<_, f32>(b))
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn step_256(simd: V3, sums: [Word; 8], a: Word, b: [Word; 8]) -> [Word; 8] {
        cast(
            simd.fma
                ._mm256_fmadd_ps(simd.avx._mm256_set1_ps(cast(a)), cast(b), cast(sums)),
        )
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn step_512(simd: V4, sums: [Word; 16], a: Word, b: [Word; 16]) -> [Word; 16] {
        cast(simd.avx512f._mm512_fmadd_ps(
            simd.avx512f._mm512_set1_ps(cast(a)),
            cast(b),
            cast(sums),
        ))
    }
}

/// A word of each of a panel's rows. A vector that straddles two cache lines loads slowly.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Line([Word; WIDTH]);

/// A matrix, ready to be the second operand: panels of [`WIDTH`] of its rows, each word by word.
#[derive(Clone, Debug)]
pub struct Panels<T> {
    lines: Vec<Line>,
    rows: usize,
    words: usize,
    number: PhantomData<T>,
}

impl<T: Number> Panels<T> {
    const IN_WORD: usize = size_of::<Word>() / size_of::<T>();

    /// `values` has rows of `len`.
    pub fn new<S: Copy>(values: &[S], len: usize, convert: impl Fn(S) -> T) -> Self {
        let (rows, words) = (values.len() / len, len.div_ceil(Self::IN_WORD));
        let mut lines = Vec::with_capacity(rows.div_ceil(WIDTH) * words);
        for panel in values.chunks(WIDTH * len) {
            for first in (0..len).step_by(Self::IN_WORD) {
                let mut line = Line([[0; 4]; WIDTH]);
                for (word, row) in line.0.iter_mut().zip(panel.chunks_exact(len)) {
                    for (bytes, &value) in word.chunks_exact_mut(size_of::<T>()).zip(&row[first..])
                    {
                        bytes.copy_from_slice(bytemuck::bytes_of(&convert(value)));
                    }
                }
                lines.push(line);
            }
        }
        Self {
            lines,
            rows,
            words,
            number: PhantomData,
        }
    }

    /// The length of the first operand's rows, which are padded to whole words.
    pub fn pitch(&self) -> usize {
        Self::IN_WORD * self.words
    }

    /// Puts row `i` of `left` times its own row `j` into `output[i * stride + j]`.
    pub fn multiply(&self, left: &[T], output: &mut [T::Sum], stride: usize) {
        let (left, output) = (bytemuck::cast_slice(left), bytemuck::cast_slice_mut(output));
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = V4::try_new() {
            return self.multiply_512(simd, left, output, stride);
        } else if let Some(simd) = V3::try_new() {
            return self.multiply_256(simd, left, output, stride);
        }
        self.by_tiles::<_, WIDTH, 1>(left, output, stride, T::step);
    }

    #[cfg(target_arch = "x86_64")]
    fn multiply_512(&self, simd: V4, left: &[Word], output: &mut [Word], stride: usize) {
        let step = |sums: __m512i, a, b: __m512i| cast(T::step_512(simd, cast(sums), a, cast(b)));
        simd.vectorize(
            #[inline(always)]
            || self.by_tiles::<_, 2, 6>(left, output, stride, step),
        );
    }

    #[cfg(target_arch = "x86_64")]
    fn multiply_256(&self, simd: V3, left: &[Word], output: &mut [Word], stride: usize) {
        let step = |sums: __m256i, a, b: __m256i| cast(T::step_256(simd, cast(sums), a, cast(b)));
        simd.vectorize(
            #[inline(always)]
            || self.by_tiles::<_, 4, 2>(left, output, stride, step),
        );
    }

    /// `step` adds a word's products with some columns to their sums. `N` such vectors make up a
    /// panel's width, and the sums of `ROWS` rows stay in registers.
    #[inline(always)]
    fn by_tiles<V: Pod, const N: usize, const ROWS: usize>(
        &self,
        left: &[Word],
        output: &mut [Word],
        stride: usize,
        step: impl Fn(V, Word, V) -> V,
    ) {
        let count = left.len() / self.words;
        for (panel, column) in self.lines.chunks(self.words).zip((0..).step_by(WIDTH)) {
            let kept = WIDTH.min(self.rows - column);
            for first in (0..count).step_by(ROWS) {
                let row = |nth: usize| &left[(first + nth).min(count - 1) * self.words..];
                let sums = tile::<V, N, ROWS>(std::array::from_fn(row), panel, &step);
                for (sums, row) in sums.into_iter().zip(first..count) {
                    let sums: [Word; WIDTH] = cast(sums);
                    let to = &mut output[row * stride + column..][..kept];
                    match <&mut [Word; WIDTH]>::try_from(&mut *to) {
                        Ok(whole) => *whole = sums,
                        Err(_) => to.copy_from_slice(&sums[..kept]),
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn tile<V: Pod, const N: usize, const ROWS: usize>(
    mut rows: [&[Word]; ROWS],
    panel: &[Line],
    step: impl Fn(V, Word, V) -> V,
) -> [[V; N]; ROWS] {
    for row in &mut rows {
        *row = &row[..panel.len()];
    }
    let mut sums = [[V::zeroed(); N]; ROWS];
    for (at, line) in panel.iter().enumerate() {
        let weights: [V; N] = cast(line.0);
        for row in 0..ROWS {
            for nth in 0..N {
                sums[row][nth] = step(sums[row][nth], rows[row][at], weights[nth]);
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    /// Of sizes that fill no tile and no word.
    fn check<T: Number + From<i16>>(sum: fn(i32) -> T::Sum) {
        let (m, n, k) = (7, 37, 5);
        let a = |i: usize, at: usize| (i * 9001 + at * 77) as i16;
        let b = |j: usize, at: usize| (j * 31 + at * 57) as i8 / 2;
        let product = |i, j| {
            (0..k)
                .map(|at| i32::from(a(i, at)) * i32::from(b(j, at)))
                .sum()
        };
        let expected =
            Vec::from_iter((0..m * n).map(|at| cast::<_, Word>(sum(product(at / n, at % n)))));

        let right = Vec::from_iter((0..n * k).map(|at| i16::from(b(at / k, at % k))));
        let panels = Panels::new(&right, k, T::from);
        let pitch = panels.pitch();
        let left = Vec::from_iter((0..m * pitch).map(|at| T::from(a(at / pitch, at % pitch))));
        let words = bytemuck::cast_slice(&left);
        let by = |path: &dyn Fn(&mut [Word])| {
            let mut output = vec![T::Sum::zeroed(); m * n];
            path(bytemuck::cast_slice_mut(&mut output));
            assert_eq!(bytemuck::cast_slice::<_, Word>(&output), expected);
        };
        by(&|output| panels.multiply(&left, bytemuck::cast_slice_mut(output), n));
        by(&|output| panels.by_tiles::<_, WIDTH, 1>(words, output, n, T::step));
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = V3::try_new() {
            by(&|output| panels.multiply_256(simd, words, output, n));
        }
    }

    #[test]
    fn every_path_gives_the_plain_product() {
        check::<i16>(|sum| sum);
        check::<f32>(|sum| sum as f32);
    }
}
