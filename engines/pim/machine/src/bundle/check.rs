//! Checks that a bundle's parts agree with each other, whatever the chip.

use super::{Bundle, Interface, Output, OutputSource, Region};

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
    #[error("region `{0}` must have 8, 16 or 32 bits")]
    Bits(String),
    #[error("the strides of region `{0}` do not give each element of its shape a place of its own")]
    Strides(String),
    #[error(
        "region `{0}` needs a positive scale and an offset for each entry of its `scale_shape`"
    )]
    Scales(String),
    #[error("region `{0}` holds no input of the model, or one of another size")]
    Input(String),
    #[error("output `{0}` does not have the size that its source and its steps give")]
    Output(String),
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
            let end = region.address.saturating_add(region.bytes() as u64);
            spans.push((region.address, end, format!("region `{}`", region.name)));
        }
        check_interface(&self.interface, &self.inputs, &self.outputs)?;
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

pub(super) fn check_interface(
    interface: &Interface,
    inputs: &[Region],
    outputs: &[Region],
) -> Result<(), Inconsistency> {
    if let Some(input) = (interface.inputs.iter()).find(|it| count(&it.shape).is_none()) {
        return Err(Inconsistency::Input(input.name.clone()));
    }
    for region in inputs {
        let is_fed = match interface.inputs.iter().find(|it| it.name == region.name) {
            Some(input) => count(&input.shape) == Some(region.elements()),
            None => interface.prefix.is_some(),
        };
        if !is_fed {
            return Err(Inconsistency::Input(region.name.clone()));
        }
    }
    let size = |output: &Output| {
        let source = match &output.source {
            OutputSource::Region(index) => outputs.get(*index)?.elements(),
            OutputSource::Constant(values) => values.len(),
        };
        (output.steps.iter()).try_fold(source, |size, step| step.result_size(size))
    };
    match interface
        .outputs
        .iter()
        .find(|it| size(it).is_none() || size(it) != count(&it.shape))
    {
        Some(output) => Err(Inconsistency::Output(output.name.clone())),
        None => Ok(()),
    }
}

/// The elements of an array that is not empty, and that 32-bit addresses can reach.
pub(super) fn count(dims: &[usize]) -> Option<usize> {
    let count = dims.iter().try_fold(1_usize, |a, &b| a.checked_mul(b))?;
    (1..=u32::MAX as usize).contains(&count).then_some(count)
}

fn check_region(region: &Region) -> Result<(), Inconsistency> {
    let name = region.name.clone();
    if ![8, 16, 32].contains(&region.bits) {
        return Err(Inconsistency::Bits(name));
    }
    let axes = region.strides.iter().zip(&region.shape);
    let mut axes = Vec::from_iter(axes.filter(|(_, size)| **size > 1));
    axes.sort_unstable();
    let is_dense = || {
        let next = |inner, &(&stride, size)| (stride == inner).then_some(inner * size);
        axes.iter().try_fold(1, next).is_some()
    };
    let rank = region.shape.len();
    if count(&region.shape).is_none() || region.strides.len() != rank || !is_dense() {
        return Err(Inconsistency::Strides(name));
    }
    let mut sizes = region.scale_shape.iter().zip(&region.shape);
    let entries = count(&region.scale_shape);
    let has_scales = region.scale_shape.len() == rank
        && sizes.all(|(scales, size)| scales == size || *scales == 1)
        && [region.scales.len(), region.offsets.len()].map(Some) == [entries; 2]
        && region.scales.iter().all(|it| it.is_finite() && *it > 0.0)
        && region.offsets.iter().all(|it| it.is_finite());
    has_scales.then_some(()).ok_or(Inconsistency::Scales(name))
}
