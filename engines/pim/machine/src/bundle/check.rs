//! Checks that a bundle's parts agree with each other, whatever the chip.

use super::{Bundle, Region};

impl Bundle {
    /// Says what is inconsistent, if anything is.
    pub fn check(&self) -> Result<(), String> {
        self.check_matrices()?;
        let mut spans = vec![(0, self.constants.len() as u64, "the constants".to_owned())];
        for region in self.inputs.iter().chain(&self.outputs) {
            let name = format!("region `{}`", region.name);
            check_region(region).map_err(|problem| format!("{name} {problem}"))?;
            let end = region.address.saturating_add(region.elements() as u64);
            spans.push((region.address, end, name));
        }
        spans.sort();
        let size = self.global_memory_bytes;
        spans.push((size, size, format!("the end of global memory at {size}")));
        match spans.windows(2).find(|pair| pair[0].1 > pair[1].0) {
            Some(pair) => Err(format!("{} would run into {}", pair[0].2, pair[1].2)),
            None => Ok(()),
        }
    }

    fn check_matrices(&self) -> Result<(), String> {
        if self.matrices.len() != self.program.cores.len() {
            let (lists, cores) = (self.matrices.len(), self.program.cores.len());
            return Err(format!("there are weights for {lists} cores, not {cores}"));
        }
        for (core, matrices) in self.program.cores.iter().zip(&self.matrices) {
            let (id, groups) = (core.core.0, core.groups.len());
            if matrices.len() != groups {
                let count = matrices.len();
                return Err(format!(
                    "core {id} has {groups} groups but {count} matrices"
                ));
            }
            for (group, matrix) in matrices.iter().enumerate() {
                if matrix.rows.checked_mul(matrix.columns) != Some(matrix.weights.len()) {
                    return Err(format!(
                        "the weights do not fill group {group} of core {id}"
                    ));
                }
            }
        }
        Ok(())
    }
}

fn check_region(region: &Region) -> Result<(), String> {
    let count = |dims: &[usize]| dims.iter().try_fold(1_usize, |a, &b| a.checked_mul(b));
    let (stored, shape) = (&region.stored_shape, &region.shape);
    let is_usable = |scale: &f32| scale.is_finite() && *scale > 0.0;
    if count(stored) != count(shape) || matches!(count(stored), None | Some(0)) {
        Err(format!("cannot store the shape {shape:?} as {stored:?}"))
    } else if region.scales.len() != stored[2] || !region.scales.iter().all(is_usable) {
        Err(format!(
            "needs a positive scale for each of {} channels",
            stored[2]
        ))
    } else if let Some(axes) = &region.softmax_axes
        && shape.get(axes.clone()).is_none()
    {
        Err(format!("has a Softmax over axes {axes:?} of {shape:?}"))
    } else {
        Ok(())
    }
}
