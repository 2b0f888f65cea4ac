//! Checks that a bundle's parts agree with each other, whatever the chip.

use std::ops::Range;

use super::{Bundle, Region};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Inconsistency {
    #[error("there are weights for {lists} cores, not {cores}")]
    CoreCount { lists: usize, cores: usize },
    #[error("core {core} has {groups} groups but {matrices} matrices")]
    MatrixCount {
        core: u32,
        groups: usize,
        matrices: usize,
    },
    #[error("the weights do not fill group {group} of core {core}")]
    MatrixSize { core: u32, group: usize },
    #[error("region `{region}` cannot store the shape {shape:?} as {stored:?}")]
    StoredShape {
        region: String,
        shape: Vec<usize>,
        stored: [usize; 3],
    },
    #[error("region `{region}` needs a positive scale for each of {channels} channels")]
    Scales { region: String, channels: usize },
    #[error("region `{region}` has a Softmax over axes {axes:?} of {shape:?}")]
    SoftmaxAxes {
        region: String,
        axes: Range<usize>,
        shape: Vec<usize>,
    },
    /// Two parts of global memory, by name.
    #[error("{lower} would run into {upper}")]
    Overlap { lower: String, upper: String },
}

impl Bundle {
    /// Says what is inconsistent, if anything is.
    pub fn check(&self) -> Result<(), Inconsistency> {
        self.check_matrices()?;
        let mut spans = vec![(0, self.constants.len() as u64, "the constants".to_owned())];
        for region in self.inputs.iter().chain(&self.outputs) {
            check_region(region)?;
            let end = region.address.saturating_add(region.elements() as u64);
            spans.push((region.address, end, format!("region `{}`", region.name)));
        }
        spans.sort();
        let size = self.global_memory_bytes;
        spans.push((size, size, format!("the end of global memory at {size}")));
        match spans.windows(2).find(|pair| pair[0].1 > pair[1].0) {
            Some(pair) => Err(Inconsistency::Overlap {
                lower: pair[0].2.clone(),
                upper: pair[1].2.clone(),
            }),
            None => Ok(()),
        }
    }

    fn check_matrices(&self) -> Result<(), Inconsistency> {
        if self.matrices.len() != self.program.cores.len() {
            let (lists, cores) = (self.matrices.len(), self.program.cores.len());
            return Err(Inconsistency::CoreCount { lists, cores });
        }
        for (core, matrices) in self.program.cores.iter().zip(&self.matrices) {
            let (core, groups) = (core.core.0, core.groups.len());
            if matrices.len() != groups {
                return Err(Inconsistency::MatrixCount {
                    core,
                    groups,
                    matrices: matrices.len(),
                });
            }
            for (group, matrix) in matrices.iter().enumerate() {
                if matrix.rows.checked_mul(matrix.columns) != Some(matrix.weights.len()) {
                    return Err(Inconsistency::MatrixSize { core, group });
                }
            }
        }
        Ok(())
    }
}

fn check_region(region: &Region) -> Result<(), Inconsistency> {
    let count = |dims: &[usize]| dims.iter().try_fold(1_usize, |a, &b| a.checked_mul(b));
    let (name, stored, shape) = (
        region.name.clone(),
        region.stored_shape,
        region.shape.clone(),
    );
    let is_usable = |scale: &f32| scale.is_finite() && *scale > 0.0;
    if count(&stored) != count(&shape) || matches!(count(&stored), None | Some(0)) {
        Err(Inconsistency::StoredShape {
            region: name,
            shape,
            stored,
        })
    } else if region.scales.len() != stored[2] || !region.scales.iter().all(is_usable) {
        Err(Inconsistency::Scales {
            region: name,
            channels: stored[2],
        })
    } else if let Some(axes) = region.softmax_axes.clone()
        && shape.get(axes.clone()).is_none()
    {
        Err(Inconsistency::SoftmaxAxes {
            region: name,
            axes,
            shape,
        })
    } else {
        Ok(())
    }
}
