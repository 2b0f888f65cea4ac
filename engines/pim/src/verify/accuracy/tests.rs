//! Made-up outputs, good and bad, against the default limit.

use super::*;
use crate::request::DEFAULT_MAX_ERROR;

/// Nearly normal, with a deviation of 1, and the same for the same arguments.
fn noise(stream: u64, sample: usize, element: usize) -> f32 {
    let mut state = (stream << 48) ^ ((sample as u64) << 24) ^ element as u64;
    let mut uniform = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed >> 40) as f32 / (1 << 24) as f32
    };
    (0..12).map(|_| uniform()).sum::<f32>() - 6.0
}

/// The worst part, if it fails. The program makes `program(true value, sample, element)`.
fn failing(
    dims: &[usize],
    samples: usize,
    model: impl Fn(usize, usize) -> f32,
    program: impl Fn(f32, usize, usize) -> f32,
) -> Option<Part> {
    let rows = |value: &dyn Fn(usize, usize) -> f32| -> Vec<Vec<f32>> {
        let row = |sample| {
            (0..dims.iter().product())
                .map(|at| value(sample, at))
                .collect()
        };
        (0..samples).map(row).collect()
    };
    let truth = &rows(&model);
    let found = &rows(&|sample, at| program(model(sample, at), sample, at));
    let scale = Scale::default();
    let worst = worst(
        Comparison {
            dims,
            found,
            truth,
            scale,
        }
        .findings(),
    )?;
    (worst.proven > DEFAULT_MAX_ERROR).then_some(worst.part)
}

fn rounded(step: f32) -> impl Fn(f32, usize, usize) -> f32 {
    move |value, _, _| (value / step).round() * step
}

#[test]
fn an_error_within_the_limit_passes_however_few_the_samples_and_many_the_channels() {
    for samples in [1, 2, 3, 4, 8, 64] {
        for channels in [5, 10, 1000] {
            for seed in 0..10 {
                let model = |sample, at| 2.0 * noise(seed, 0, at) + noise(seed + 20, sample, at);
                let program = |value, sample, at| value + 0.2 * noise(seed + 40, sample, at);
                let part = failing(&[1, channels], samples, model, program);
                assert_eq!(part, None, "{samples} x {channels}, seed {seed}");
            }
        }
    }
}

#[test]
fn a_few_samples_that_are_nearly_alike_pass() {
    let model = |sample, at| 3.0 + noise(8, 0, at) + 1e-4 * noise(9, sample, at);
    for channels in [1, 10] {
        assert_eq!(failing(&[1, channels], 4, model, rounded(0.05)), None);
    }
}

#[test]
fn channels_that_are_constant_or_hardly_ever_excited_pass() {
    let model = |sample, at| match at {
        0 => 0.0,
        1 => 1.234,
        2 if sample == 5 => 0.004,
        2 => 0.0,
        _ => noise(1, sample, at),
    };
    for samples in [8, 200] {
        assert_eq!(failing(&[1, 8], samples, model, rounded(0.03)), None);
    }
}

#[test]
fn a_lost_channel_fails_along_any_axis() {
    let model = |sample, at| noise(2, sample, at) * if at % 5 == 4 { 0.2 } else { 200.0 };
    let lost = |axis| Some(Part::Channel { axis, index: 4 });
    assert_eq!(failing(&[1, 5], 16, model, rounded(5.0)), lost(1));
    assert_eq!(failing(&[1, 100, 5], 1, model, rounded(5.0)), lost(2));
}

#[test]
fn a_program_that_ignores_its_input_fails() {
    let model = |sample, at| 30.0 * noise(3, 0, at) + noise(4, sample + 1, at);
    let constant = |_, _, at| 30.0 * noise(3, 0, at);
    assert!(failing(&[1, 1000], 8, model, constant).is_some());
}

#[test]
fn one_sample_is_judged_as_a_whole() {
    let model = |sample, at| noise(5, sample, at);
    let unrelated = |_, sample, at| noise(6, sample, at);
    assert_eq!(failing(&[1, 10], 1, model, unrelated), Some(Part::Whole));
    assert_eq!(failing(&[1, 1], 1, |_, _| 3.0, rounded(0.07)), None);
    assert_eq!(
        failing(&[1, 1], 1, |_, _| 3.0, rounded(7.0)),
        Some(Part::Whole)
    );
}

#[test]
fn some_of_many_classes_may_be_quiet_but_not_one_value_in_three() {
    let with_every = |nth: usize| {
        let model = |sample, at: usize| {
            noise(7, sample, at) * if at.is_multiple_of(nth) { 0.01 } else { 3.0 }
        };
        failing(&[1, 300], 64, model, rounded(0.1))
    };
    assert_eq!(with_every(10), None);
    assert!(with_every(3).is_some());
}
