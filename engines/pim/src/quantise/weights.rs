//! Rounds a convolution's weights, with its input's scales folded into them.

use kiln_pim_model::graph::{self, Slide, Table};
use rayon::prelude::*;

use super::covariance::Block;
use super::feedback::{self, Factor, RoundedFilter};
use super::network::{Conv, Grid, Precision};
use super::precision;

/// Rounding a weight the other way has a cost, so it must gain more than this share of a step.
const LEAST_GAIN: f64 = 0.1;

/// The real result is `factor * (sums - centre) + offset`.
pub(super) struct Rounded {
    pub conv: Conv,
    pub bound: Table<f64>,
    pub factor: Table<f64>,
    pub centre: Table<f64>,
    pub offset: Table<f64>,
    /// What rounding adds to each output channel's variance. It is 0 unless covariances were given.
    pub variances: Vec<f64>,
}

/// One output channel.
struct Filter {
    weights: Vec<i8>,
    factor: f64,
    variance: f64,
    /// For each tap, what the mean input adds to the real result, and to the integer sum.
    means: Vec<[f64; 2]>,
}

/// `input` is per channel. The offset corrects for the mean effect of the weights' rounding, for
/// which it takes the input's `means`, and for the input's offsets, which padding does not have.
/// With the input's covariances, each weight makes up for the errors of others.
pub(super) fn round(
    conv: &graph::Conv,
    slide: Slide,
    (input, means): (&Grid, &Table<f64>),
    weight_bits: u8,
    covariances: &[Block],
) -> Rounded {
    let size = conv.weights.len() / conv.bias.len();
    let (depth, per_group) = (
        slide.from.channels / conv.groups,
        conv.bias.len() / conv.groups,
    );
    let levels = (f64::from(i32::MAX) / (size as f64 * input.bound()))
        .floor()
        .min(precision::levels(weight_bits));
    let each = |table: &Table<f64>| table.expanded(&[slide.from.channels]);
    let (scales, offsets, means) = (each(&input.scale), each(&input.offset), each(means));
    let mean_steps = (0..scales.len()).map(|at| (means[at] - offsets[at]) / scales[at]);
    let mean_steps = Vec::from_iter(mean_steps.map(|it| it.clamp(-input.bound(), input.bound())));

    let factor = |block: &Block| {
        Factor::new(block, |position| {
            scales[block.group * depth + position % depth]
        })
    };
    let factors: Vec<Factor> = covariances.par_iter().map(factor).collect();

    let filter = |(output, weights): (usize, &[f32])| {
        let first = output / per_group * depth;
        let own_scales = scales[first..first + depth].iter().cycle();
        let folded = Vec::from_iter(
            weights
                .iter()
                .zip(own_scales)
                .map(|(&weight, scale)| f64::from(weight) * scale),
        );
        let largest = folded.iter().fold(0.0, |most: f64, it| it.abs().max(most));
        let widest = (largest / levels).max(f64::MIN_POSITIVE.sqrt());
        let own = Vec::from_iter(factors.iter().filter(|it| it.group == output / per_group));
        let RoundedFilter {
            weights,
            step: factor,
            variance,
        } = match own.is_empty() {
            false => feedback::round(&folded, &own, widest, levels),
            true => RoundedFilter {
                weights: round_kernels(
                    &Vec::from_iter(folded.iter().map(|it| it / widest)),
                    depth,
                    levels,
                ),
                step: widest,
                variance: 0.0,
            },
        };
        let mean = |(folded, rounded): (&[f64], &[i8])| {
            let channels = folded.iter().zip(rounded).zip(first..);
            channels.fold([0.0; 2], |[truth, sum], ((folded, &rounded), at)| {
                [
                    truth + folded * (mean_steps[at] + offsets[at] / scales[at]),
                    sum + f64::from(rounded) * mean_steps[at],
                ]
            })
        };
        let means = folded
            .chunks(depth)
            .zip(weights.chunks(depth))
            .map(mean)
            .collect();
        Filter {
            weights,
            factor,
            variance,
            means,
        }
    };
    let filters: Vec<Filter> = conv
        .weights
        .par_chunks(size)
        .enumerate()
        .map(filter)
        .collect();
    let table = |of: &dyn Fn(&Filter) -> f64| Table::per_channel(filters.iter().map(of).collect());
    let bias = Vec::from_iter(conv.bias.iter().map(|&it| f64::from(it)));
    Rounded {
        bound: table(&|it| {
            it.weights.iter().map(|&w| f64::from(w).abs()).sum::<f64>() * input.bound()
        }),
        factor: table(&|it| it.factor),
        centre: over_taps(slide, &vec![0.0; bias.len()], |tap, channel| {
            filters[channel].means[tap][1]
        }),
        offset: over_taps(slide, &bias, |tap, channel| filters[channel].means[tap][0]),
        variances: filters.iter().map(|it| it.variance).collect(),
        conv: Conv {
            precision: Precision {
                weight_bits,
                row_halvings: 0,
            },
            windows: conv.windows,
            groups: conv.groups,
            packed: Default::default(),
            weights: filters.into_iter().flat_map(|it| it.weights).collect(),
        },
    }
}

/// Rounds one filter, which has `depth` weights for each tap. Neighbouring pixels are alike, so each
/// channel's errors are made to cancel over its taps, by rounding the closest calls the other way.
fn round_kernels(exact: &[f64], depth: usize, levels: f64) -> Vec<i8> {
    let mut rounded = Vec::from_iter(exact.iter().map(|it| (it + 0.5_f64.copysign(*it)) as i8));
    for channel in (0..depth).filter(|_| exact.len() > depth) {
        let taps = (channel..exact.len()).step_by(depth);
        let total: f64 = taps
            .clone()
            .map(|at| exact[at] - f64::from(rounded[at]))
            .sum();
        let step = total.signum();
        for _ in 0..(total.abs() + 0.5 - LEAST_GAIN) as usize {
            let missing = |at: &usize| step * (exact[*at] - f64::from(rounded[*at]));
            let with_room = taps
                .clone()
                .filter(|&at| step * f64::from(rounded[at]) < levels);
            if let Some(at) = with_room.max_by(|a, b| missing(a).total_cmp(&missing(b))) {
                rounded[at] += step as i8;
            }
        }
    }
    rounded
}

/// For each output: its channel's `base`, plus `share` of each tap that falls inside the input.
pub(super) fn over_taps(
    slide: Slide,
    base: &[f64],
    share: impl Fn(usize, usize) -> f64,
) -> Table<f64> {
    // Most rows of the output have the same taps, and so do most columns.
    let kinds = |axis: usize, outputs: usize, inputs: usize| {
        let taps = |at| {
            let mut taps = slide.windows[axis].taps(at, inputs);
            let count = taps.len();
            taps.next().map_or(0..0, |(first, _)| first..first + count)
        };
        let mut all = Vec::from_iter((0..outputs).map(taps));
        all.truncate(if all.iter().all(|it| *it == all[0]) {
            1
        } else {
            outputs
        });
        all
    };
    let (rows, columns) = (
        kinds(0, slide.to.height, slide.from.height),
        kinds(1, slide.to.width, slide.from.width),
    );
    let mut sums = Vec::with_capacity(rows.len() * columns.len() * base.len());
    for (y, down) in rows.iter().enumerate() {
        for (x, across) in columns.iter().enumerate() {
            let same = match () {
                () if y > 0 && rows[y - 1] == *down => Some(columns.len()),
                () if x > 0 && columns[x - 1] == *across => Some(1),
                () => None,
            };
            if let Some(start) = same.map(|pixels| sums.len() - pixels * base.len()) {
                sums.extend_from_within(start..start + base.len());
                continue;
            }
            let taps = down
                .clone()
                .flat_map(|y| across.clone().map(move |x| y * slide.windows[1].kernel + x));
            let sum = |(channel, base): (usize, &f64)| {
                base + taps.clone().map(|tap| share(tap, channel)).sum::<f64>()
            };
            sums.extend(base.iter().enumerate().map(sum));
        }
    }
    Table::new(&[rows.len(), columns.len(), base.len()], sums)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_channels_errors_cancel_over_its_taps_and_stay_within_the_levels() {
        let exact = [0.4, 127.0, 1.45, 126.8, 2.3, -3.2];
        assert_eq!(round_kernels(&exact, 2, 127.0), [0, 127, 2, 127, 2, -3]);
        assert_eq!(round_kernels(&exact, 6, 127.0), [0, 127, 1, 127, 2, -3]);
    }
}
