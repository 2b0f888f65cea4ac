//! Error-compensating rounding, as in GPTQ (Frantar et al., ICLR 2023).
//!
//! Errors `e` in a filter's weights give its output the variance `e' C e`, where `C` is the inputs'
//! covariance. With `C = L L'` that is the squared length of `L' e`, whose entry `k` depends only on
//! the errors from `k` on. So the weights are rounded from the last to the first, each to the level
//! that brings its own entry nearest to 0.

use multiversion::multiversion;

use super::covariance::Block;

/// Every input's variance is raised by this share of the mean one.
const DAMPING: f32 = 0.01;
/// The shares of a filter's largest weight that its top level is tried at.
const CLIPS: [f64; 6] = [1.0, 0.86, 0.74, 0.63, 0.53, 0.44];

/// A block's covariance, factored.
pub(super) struct Factor {
    pub group: usize,
    /// Those that vary most come last, so that the others can make up for them.
    positions: Vec<usize>,
    lower: Vec<f32>,
}

impl Factor {
    /// `scale` gives the step of the input at a position in a filter.
    pub(super) fn new(block: &Block, scale: impl Fn(usize) -> f64) -> Self {
        let size = block.positions.len();
        let steps = Vec::from_iter(block.positions.iter().map(|&it| scale(it)));
        let covariance =
            |a: usize, b: usize| (f64::from(block.covariance(a, b)) / (steps[a] * steps[b])) as f32;
        let mut order = Vec::from_iter(0..size);
        order.sort_by(|&a, &b| covariance(a, a).total_cmp(&covariance(b, b)));
        let mut lower = Vec::from_iter(
            order
                .iter()
                .flat_map(|&a| order.iter().map(move |&b| covariance(a, b))),
        );
        // What few patches show of how inputs go together is largely chance.
        let doubt = 0.25 * size as f32 / block.count as f32;
        let mean = (0..size).map(|it| covariance(it, it).max(0.0)).sum::<f32>() / size as f32;
        for variance in lower.iter_mut().step_by(size + 1) {
            *variance = variance.max(0.0) * (1.0 + doubt) + (DAMPING * mean).max(1e-3);
        }
        cholesky(&mut lower, size);
        Self {
            group: block.group,
            positions: order.iter().map(|&it| block.positions[it]).collect(),
            lower,
        }
    }
}

/// Leaves the factor in the lower triangle.
#[multiversion(targets("x86_64+avx2"))]
fn cholesky(matrix: &mut [f32], size: usize) {
    let mut column = vec![0.0; size];
    for k in 0..size {
        let pivot = matrix[k * size + k].max(1e-6).sqrt();
        matrix[k * size + k] = pivot;
        for (j, row) in matrix.chunks_mut(size).enumerate().skip(k + 1) {
            let own = row[k] / pivot;
            (row[k], column[j]) = (own, own);
            row[k + 1..=j]
                .iter_mut()
                .zip(&column[k + 1..])
                .for_each(|(it, other)| *it -= own * other);
        }
    }
}

pub(super) struct RoundedFilter {
    pub weights: Vec<i8>,
    /// What a weight of 1 stands for.
    pub step: f64,
    /// What the rounding adds to the variance of the filter's output.
    pub variance: f64,
}

/// `factors` cover the filter, and `widest` is the step that clips nothing.
pub(super) fn round(exact: &[f64], factors: &[&Factor], widest: f64, levels: f64) -> RoundedFilter {
    let with_step = |step: f64| {
        let mut weights = vec![0; exact.len()];
        let variances = factors
            .iter()
            .map(|it| round_block(exact, it, step, levels as f32, &mut weights));
        let variance = f64::from(variances.sum::<f32>()) * step * step;
        RoundedFilter {
            weights,
            step,
            variance,
        }
    };
    let mut best = with_step(widest);
    for clip in &CLIPS[1..] {
        match with_step(widest * clip) {
            next if next.variance < best.variance => best = next,
            _ => break,
        }
    }
    best
}

#[multiversion(targets("x86_64+avx2"))]
fn round_block(exact: &[f64], factor: &Factor, step: f64, levels: f32, weights: &mut [i8]) -> f32 {
    let size = factor.positions.len();
    let (mut entries, mut variance) = (vec![0.0_f32; size], 0.0);
    for (k, row) in factor.lower.chunks(size).enumerate().rev() {
        let wanted = (exact[factor.positions[k]] / step) as f32;
        let level = (wanted - entries[k] / row[k])
            .round_ties_even()
            .clamp(-levels, levels);
        weights[factor.positions[k]] = level as i8;
        entries
            .iter_mut()
            .zip(&row[..=k])
            .for_each(|(entry, it)| *entry += it * (level - wanted));
        variance += entries[k] * entries[k];
    }
    variance
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_that_go_together_share_their_rounding_error() {
        let mut lower = vec![1.0, 0.98, 0.98, 1.0];
        cholesky(&mut lower, 2);
        let factor = Factor {
            group: 0,
            positions: vec![0, 1],
            lower,
        };
        let mut weights = [0; 2];
        let variance = round_block(&[2.4, 1.4], &factor, 1.0, 7.0, &mut weights);
        assert_eq!(weights, [3, 1]);
        assert!((variance - (0.36 + 0.16 - 2.0 * 0.98 * 0.24)).abs() < 1e-5);
    }
}
