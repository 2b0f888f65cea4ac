//! Arrays that hold masked logits: some hugely negative values among ordinary ones.
//!
//! The masked ones would set the scale of the rest, and hide any error in them.

use kiln_pim_model::MASK_THRESHOLD;

/// The masked values are at least this many times the size of the others.
const GAP: f32 = 20.0;

pub(crate) fn is_visible(value: f32) -> bool {
    value > MASK_THRESHOLD
}

/// `rows` has the array for each sample.
pub(crate) fn has_masked(rows: &[Vec<f32>]) -> bool {
    let values = rows.iter().flatten().copied();
    let largest = values
        .clone()
        .filter(|&it| is_visible(it))
        .map(f32::abs)
        .reduce(f32::max);
    let nearest = values.filter(|&it| !is_visible(it)).reduce(f32::max);
    (largest.zip(nearest)).is_some_and(|(largest, nearest)| GAP * largest < -nearest)
}
