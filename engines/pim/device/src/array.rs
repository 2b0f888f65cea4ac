//! One group of crossbars, and what an `mvmul` does on it.
//!
//! An input is moved up by half its range, so that it is not negative, and is driven a few bits at
//! a time. Each drive gives a sum for each slice of each column, and each such sum is converted.
//! The rest is digital: shifting, adding, and taking off both offsets.

use kiln_pim_machine::bundle::Matrix;
use multiversion::multiversion;

use crate::adc::{Converter, Levels};
use crate::cells::{self, Slice};
use crate::drives::Drives;
use crate::hardware::Hardware;
use crate::noise::{self, RUN, Stream};
use crate::settings::{AdcRange, Mapping};

pub struct Array {
    /// Only the rows that hold a weight are driven.
    rows: Vec<usize>,
    /// Those after the last weight are not read.
    columns: usize,
    column_totals: Vec<i64>,
    slices: Vec<Slice>,
    cell_bits: u32,
    drive_bits: u32,
    /// What a weight is moved up by.
    weight_offset: f64,
    /// An ADC sees `span` times a sum of levels, and `floor` for each unit of drive.
    span: f32,
    floor: f32,
    /// The spacing of the sums that an ADC sees, if they lie on a grid.
    spacing: Option<f64>,
    converter: Option<Converter>,
    range: AdcRange,
    /// For all that are not calibrated. None if the converters lose nothing.
    fixed: Option<Levels>,
    /// By drive, and then by slice. Empty unless the ranges have been calibrated.
    calibrated: Vec<Levels>,
    /// Added to each column's result.
    corrections: Vec<f32>,
}

/// Buffers that every `mvmul` reuses.
#[derive(Default)]
pub struct Scratch {
    drives: Drives,
    sums: Vec<i32>,
    variances: Vec<i32>,
    currents: Vec<f32>,
    results: Vec<f32>,
}

/// Squares of results, added over the columns and averaged over the inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread {
    pub error: f64,
    /// Of the exact results, about each column's mean.
    pub signal: f64,
}

/// One drive of one slice, as its ADCs see it.
struct Read<'a> {
    drive: u32,
    slice: usize,
    total_drive: f32,
    currents: &'a [f32],
}

impl Array {
    /// Writes the matrix into cells, whose errors follow from `key`.
    pub fn program(hardware: Hardware, matrix: &Matrix, weight_bits: u8, key: u64) -> Self {
        let row = |index: usize| &matrix.weights[index * matrix.columns..][..matrix.columns];
        let ends = Vec::from_iter(
            (0..matrix.rows).map(|it| row(it).iter().rposition(|&weight| weight != 0)),
        );
        let rows = Vec::from_iter((0..matrix.rows).filter(|&it| ends[it].is_some()));
        let columns = ends.into_iter().flatten().max().map_or(0, |last| last + 1);
        let column = |column: usize| rows.iter().map(move |&it| row(it)[column]);
        let weights = Vec::from_iter((0..columns).flat_map(column));

        let (device, slicing) = (hardware.device, hardware.slicing(weight_bits));
        let smallest = device.cell.smallest_conductance();
        let is_offset = device.cell.mapping == Mapping::Offset;
        let floor = if is_offset {
            smallest * f64::from(slicing.top_level)
        } else {
            0.0
        };
        let (converter, range) = (
            Converter::new(hardware, weight_bits, rows.len()),
            device.adc.range.unwrap_or_default(),
        );
        Self {
            column_totals: (0..columns)
                .map(|it| column(it).map(i64::from).sum())
                .collect(),
            slices: match columns {
                0 => Vec::new(),
                _ => cells::program(hardware, &weights, rows.len(), weight_bits, key),
            },
            cell_bits: slicing.cell_bits,
            drive_bits: hardware.drive_bits(),
            weight_offset: if is_offset {
                f64::from(1 << (weight_bits - 1))
            } else {
                0.0
            },
            span: (1.0 - smallest) as f32,
            floor: floor as f32,
            spacing: (floor == 0.0).then_some(1.0 - smallest),
            converter,
            range,
            fixed: converter.map(|it| it.fixed(range)),
            calibrated: Vec::new(),
            corrections: vec![0.0; columns],
            rows,
            columns,
        }
    }

    /// Puts the product with `inputs` into the start of `results`. Read noise follows from `key`.
    pub fn multiply(
        &self,
        inputs: &[i32],
        bits: u8,
        key: u64,
        scratch: &mut Scratch,
        results: &mut [i64],
    ) {
        let mut sums = std::mem::take(&mut scratch.results);
        sums.clone_from(&self.corrections);
        // Each slice's sums are centred before they are added, which keeps the floats small.
        let top = f64::from((1_u32 << self.cell_bits) - 1);
        let centre = if self.weight_offset > 0.0 {
            (top / 2.0).ceil()
        } else {
            0.0
        };
        let mut centres = 0.0;
        self.read(inputs, bits, key, scratch, |read| {
            let shift = read.drive * self.drive_bits + read.slice as u32 * self.cell_bits;
            let (weight, total) = ((1_u64 << shift) as f64, f64::from(read.total_drive));
            centres += weight * centre * total;
            let factor = weight as f32 / self.span;
            let zero = read.total_drive * (self.floor + self.span * centre as f32);
            match self.levels(&read) {
                Some(levels) => add_converted(&mut sums, read.currents, levels, factor, zero),
                None => add(&mut sums, read.currents, factor, zero),
            }
        });
        let half = 1_i64 << (bits - 1);
        let driven: i64 = scratch.drives.inputs.iter().map(|&it| i64::from(it)).sum();
        let common = (centres - self.weight_offset * driven as f64) as i64;
        finish(results, &sums, &self.column_totals, common, half);
        scratch.results = sums;
    }

    fn levels(&self, read: &Read) -> Option<Levels> {
        let own = self
            .calibrated
            .get(read.drive as usize * self.slices.len() + read.slice);
        own.copied().or(self.fixed)
    }

    fn read(
        &self,
        inputs: &[i32],
        bits: u8,
        key: u64,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Read),
    ) {
        let Scratch {
            drives,
            sums,
            variances,
            currents,
            ..
        } = scratch;
        drives.cut(
            self.rows.iter().map(|&row| inputs[row]),
            bits,
            self.drive_bits,
        );
        let mut random = Stream::new(key);
        currents.resize(self.columns, 0.0);
        for (index, slice) in self
            .slices
            .iter()
            .enumerate()
            .filter(|_| !drives.each.is_empty())
        {
            let mut noise = slice
                .read_variance
                .as_ref()
                .map(|it| (it.sums(drives, variances), it.unit()));
            for (drive, sums) in drives.each.iter().zip(slice.levels.sums(drives, sums)) {
                let total_drive = drive.total as f32;
                to_currents(
                    currents,
                    sums,
                    slice.levels.unit() * self.span,
                    self.floor * total_drive,
                );
                if let Some((variances, unit)) = noise
                    .as_mut()
                    .and_then(|(each, unit)| Some((each.next()?, *unit)))
                {
                    for (currents, variances) in currents.chunks_mut(RUN).zip(variances.chunks(RUN))
                    {
                        add_noise(currents, variances, unit, random.normals());
                    }
                }
                visit(Read {
                    drive: drive.number,
                    slice: index,
                    total_drive,
                    currents,
                });
            }
        }
    }

    /// Sets the ADCs' ranges from typical inputs, if they are calibrated ones.
    pub fn calibrate(&mut self, vectors: &[Vec<i32>], bits: u8, key: u64) {
        let Some(converter) = self
            .converter
            .filter(|_| self.range == AdcRange::Calibrated)
        else {
            return;
        };
        let drives = u32::from(bits).div_ceil(self.drive_bits) as usize;
        let (mut seen, mut scratch) = (
            vec![Vec::new(); drives * self.slices.len()],
            Scratch::default(),
        );
        for (inputs, nth) in vectors.iter().zip(0..) {
            self.read(inputs, bits, noise::key([key, nth]), &mut scratch, |read| {
                seen[read.drive as usize * self.slices.len() + read.slice]
                    .extend_from_slice(read.currents);
            });
        }
        let levels = |sums: Vec<f32>| match sums.len() / self.columns {
            0 => converter.fixed(AdcRange::Max),
            vectors => converter.calibrated(&sums, vectors, self.spacing),
        };
        self.calibrated = seen.into_iter().map(levels).collect();
    }

    /// The lowest and highest level of each, by drive and then by slice.
    pub fn calibrated_ranges(&self) -> Vec<[f32; 2]> {
        self.calibrated
            .iter()
            .map(|it| [it.low, it.low + it.step * it.last])
            .collect()
    }

    /// Compares the array with the `exact` products of typical inputs. With `correct`, each
    /// column's mean error is taken off from then on.
    pub fn measure(
        &mut self,
        vectors: &[Vec<i32>],
        bits: u8,
        key: u64,
        exact: impl Fn(&[i32]) -> Vec<i64>,
        correct: bool,
    ) -> Spread {
        let (mut scratch, mut found) = (Scratch::default(), vec![0; self.columns]);
        // For each column, the sum and the sum of squares: of the errors, and of the exact results.
        let mut moments = vec![[[0.0_f64; 2]; 2]; self.columns];
        for (inputs, nth) in vectors.iter().zip(0..) {
            self.multiply(
                inputs,
                bits,
                noise::key([key, nth]),
                &mut scratch,
                &mut found,
            );
            for ((moments, found), right) in moments.iter_mut().zip(&found).zip(exact(inputs)) {
                for ([sum, squares], value) in moments.iter_mut().zip([found - right, right]) {
                    (*sum, *squares) = (*sum + value as f64, *squares + (value as f64).powi(2));
                }
            }
        }
        let count = vectors.len().max(1) as f64;
        let total = |part: usize, of: &dyn Fn(f64, f64) -> f64| -> f64 {
            moments
                .iter()
                .map(|it| of(it[part][0] / count, it[part][1] / count))
                .sum()
        };
        let variance = |mean: f64, square: f64| (square - mean * mean).max(0.0);
        let (scatter, bias) = (total(0, &variance), total(0, &|mean, _| mean * mean));
        // Means of few inputs are partly chance, and are shrunk by as much.
        let chance = scatter / (count - 1.0).max(1.0);
        let trusted = if correct && bias > chance {
            1.0 - chance / bias
        } else {
            0.0
        };
        for (correction, [[sum, _], _]) in self.corrections.iter_mut().zip(&moments) {
            *correction -= (trusted * sum / count) as f32;
        }
        Spread {
            error: scatter + (1.0 - trusted).powi(2) * bias,
            signal: total(1, &variance),
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn to_currents(currents: &mut [f32], sums: &[i32], unit: f32, floor: f32) {
    for (current, &sum) in currents.iter_mut().zip(sums) {
        *current = sum as f32 * unit + floor;
    }
}

/// The errors of a column's cells are independent, so one draw stands for their sum.
#[multiversion(targets("x86_64+avx2"))]
fn add_noise(currents: &mut [f32], variances: &[i32], unit: f32, normals: &[f32]) {
    for ((current, &variance), normal) in currents.iter_mut().zip(variances).zip(normals) {
        *current += (variance as f32 * unit).sqrt() * normal;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add(sums: &mut [f32], currents: &[f32], factor: f32, zero: f32) {
    for (sum, current) in sums.iter_mut().zip(currents) {
        *sum += (current - zero) * factor;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_converted(sums: &mut [f32], currents: &[f32], levels: Levels, factor: f32, zero: f32) {
    let Levels { low, step, last } = levels;
    let (inverse, start) = (step.recip(), low - zero);
    for (sum, current) in sums.iter_mut().zip(currents) {
        let code = ((current - low) * inverse)
            .clamp(0.0, last)
            .round_ties_even();
        *sum += (code * step + start) * factor;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn finish(results: &mut [i64], sums: &[f32], totals: &[i64], common: i64, half: i64) {
    for ((result, sum), total) in results.iter_mut().zip(sums).zip(totals) {
        *result = (i64::from(sum.round_ties_even() as i32))
            .wrapping_add(common)
            .wrapping_sub(half.wrapping_mul(*total));
    }
}
