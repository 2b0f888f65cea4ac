//! The sums of a matrix's columns under each drive.
//!
//! The matrix is in fixed point, since integer arithmetic is fast and the same on any
//! processor. A drive of 1 bit only picks rows, so those are added, which is several times as fast
//! as multiplying.

use kiln_pim_model::Panels;
use multiversion::multiversion;

use crate::drives::Drives;

/// Rows are added in 8 or 16 bits, in runs that cannot overflow. Shorter runs would not pay.
const SHORTEST_RUN: usize = 16;
/// Each drive's sums start at a multiple of this, which is the widest line.
const PITCH: usize = 128;

/// The part of a row that is added at once.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line<T, const WIDTH: usize>([T; WIDTH]);

struct Rows<T, const WIDTH: usize> {
    /// By panel of columns, and then by row.
    lines: Vec<Line<T, WIDTH>>,
    totals: Vec<i32>,
    run: usize,
}

impl<T: Copy + Default + Into<i32>, const WIDTH: usize> Rows<T, WIDTH> {
    fn new(values: &[f32], rows: usize, run: usize, fixed: impl Fn(f32) -> T) -> Self {
        let panels = (values.len() / rows).div_ceil(WIDTH);
        let mut lines = vec![Line([T::default(); WIDTH]); panels * rows];
        let mut totals = vec![0; panels * WIDTH];
        for (column, values) in values.chunks(rows).enumerate() {
            for (line, &value) in lines[column / WIDTH * rows..].iter_mut().zip(values) {
                line.0[column % WIDTH] = fixed(value);
                totals[column] += line.0[column % WIDTH].into();
            }
        }
        Self { lines, totals, run }
    }
}

enum Form {
    Bytes(Rows<i8, 128>),
    Words(Rows<i16, 64>),
    Panels(Panels<i16>),
}

pub(crate) struct FixedMatrix {
    form: Form,
    columns: usize,
    /// What 1 stands for. It is a power of two, so whole numbers are held exactly.
    unit: f32,
    /// What a drive's value is raised to, and shifted down by to fit 16 signed bits.
    power: u32,
    shift: u32,
}

impl FixedMatrix {
    /// `values` go column by column, and may be rounded to steps of `tolerance`. They are to be
    /// multiplied by drives of `drive_bits`, raised to `power`.
    pub(crate) fn new(
        values: &[f32],
        rows: usize,
        tolerance: f64,
        drive_bits: u32,
        power: u32,
    ) -> Self {
        let largest = f64::from(values.iter().fold(1e-6_f32, |most, it| it.abs().max(most)));
        let (columns, shift) = (values.len() / rows, (drive_bits * power).saturating_sub(15));
        let reach = rows as f64 * f64::from((1 << drive_bits) - 1).powi(power as i32);
        let room = (f64::from(i32::MAX) / reach - 1.0).clamp(1.0, i16::MAX.into());
        let finest = libm::exp2(libm::log2(largest / room).ceil());
        let coarsest = libm::exp2(libm::log2(tolerance).floor()).max(finest);
        let [bytes, words] = [i8::MAX.into(), i16::MAX.into()]
            .map(|most: f64| (most / (largest / coarsest).ceil()) as usize);
        let adds_rows = drive_bits == 1 && words >= SHORTEST_RUN;
        let unit = if adds_rows { coarsest } else { finest } as f32;
        let fixed = |it: f32| (it / unit + 0.5_f32.copysign(it)) as i16;
        let form = match adds_rows {
            true if bytes >= SHORTEST_RUN => {
                Form::Bytes(Rows::new(values, rows, bytes, |it| fixed(it) as i8))
            }
            true => Form::Words(Rows::new(values, rows, words, fixed)),
            false => Form::Panels(Panels::new(values, rows, fixed)),
        };
        Self {
            form,
            columns,
            unit: unit * (1 << shift) as f32,
            power,
            shift,
        }
    }

    /// What 1 stands for in a sum.
    pub(crate) fn unit(&self) -> f32 {
        self.unit
    }

    /// Each drive's sums, which lie in `buffer`.
    pub(crate) fn sums<'a>(
        &self,
        drives: &Drives,
        buffer: &'a mut Vec<i32>,
    ) -> impl Iterator<Item = &'a [i32]> + use<'a> {
        let (columns, pitch) = (self.columns, self.columns.next_multiple_of(PITCH));
        buffer.resize(drives.each.len() * pitch, 0);
        match &self.form {
            Form::Bytes(rows) => add_rows(rows, drives, buffer, pitch, i8::wrapping_add),
            Form::Words(rows) => add_rows(rows, drives, buffer, pitch, i16::wrapping_add),
            Form::Panels(panels) => {
                let mut left = vec![0; drives.each.len() * panels.pitch()];
                for (row, drive) in left.chunks_mut(panels.pitch()).zip(&drives.each) {
                    let values = drives
                        .values(drive.number)
                        .map(|it| (it.pow(self.power) >> self.shift) as i16);
                    row.iter_mut()
                        .zip(values)
                        .for_each(|(to, value)| *to = value);
                }
                panels.multiply(&left, buffer, pitch);
            }
        }
        buffer.chunks(pitch).map(move |sums| &sums[..columns])
    }
}

/// Nothing wraps: saying so only lets the loops vectorise in builds that check for overflow.
#[multiversion(targets("x86_64+avx512f+avx512bw", "x86_64+avx2"))]
fn add_rows<T: Copy + Default + Into<i32>, const WIDTH: usize, F: Fn(T, T) -> T>(
    matrix: &Rows<T, WIDTH>,
    drives: &Drives,
    sums: &mut [i32],
    pitch: usize,
    add: F,
) {
    let Rows { lines, totals, run } = matrix;
    let (panels, totals) = (
        lines.chunks(drives.inputs.len()),
        totals.as_chunks::<WIDTH>().0,
    );
    let sums = sums.as_chunks_mut::<WIDTH>().0;
    for (index, (panel, total)) in panels.zip(totals).enumerate() {
        for (nth, drive) in drives.each.iter().enumerate() {
            let wide = &mut sums[nth * pitch / WIDTH + index];
            *wide = [0; WIDTH];
            for rows in drives.listed[drive.listed.clone()].chunks(*run) {
                let mut narrow = [T::default(); WIDTH];
                for &row in rows {
                    narrow
                        .iter_mut()
                        .zip(&panel[row as usize].0)
                        .for_each(|(sum, it)| *sum = add(*sum, *it));
                }
                wide.iter_mut()
                    .zip(narrow)
                    .for_each(|(sum, it)| *sum = sum.wrapping_add(it.into()));
            }
            if drive.is_inverted {
                wide.iter_mut()
                    .zip(total)
                    .for_each(|(sum, all)| *sum = all.wrapping_sub(*sum));
            }
        }
    }
}
