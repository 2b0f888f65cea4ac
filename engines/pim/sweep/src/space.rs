//! The points of a sweep, and the chip that each one stands for.

use kiln_pim_machine::target::{Loaded, Target, TargetError, TargetFile};
use serde::Serialize;
use serde_json::Value;

/// Every combination of a model and one value from each axis.
#[derive(Clone, Debug)]
pub struct Space {
    /// Their names.
    pub models: Vec<String>,
    /// Supplies all that the axes leave alone.
    pub base: Target,
    pub axes: Axes,
    /// Whether every point is to have a generated mesh.
    pub mesh: bool,
}

/// Where a point's NoC table comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Noc {
    /// It is the base's own.
    Target,
    Mesh,
}

/// What a point's search makes as small as it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Objective {
    Throughput,
    Latency,
    Energy,
}

impl Objective {
    pub fn name(self) -> &'static str {
        match self {
            Self::Throughput => "throughput",
            Self::Latency => "latency",
            Self::Energy => "energy",
        }
    }
}

/// The values to try. An empty axis keeps the base's value.
#[derive(Clone, Debug, Default)]
pub struct Axes {
    pub cores: Vec<u32>,
    pub crossbars_per_core: Vec<u32>,
    /// Rows and columns of cells.
    pub crossbar_size: Vec<[u32; 2]>,
    pub cell_bits: Vec<u32>,
    pub adcs: Vec<u32>,
    pub rob_size: Vec<u32>,
    pub local_memory_bytes: Vec<u64>,
    /// `None` leaves the count to the search, and so does an empty axis.
    pub stages: Vec<Option<u32>>,
    /// An empty axis means throughput.
    pub objective: Vec<Objective>,
}

/// One value from each axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Design {
    pub cores: u32,
    pub crossbars_per_core: u32,
    pub crossbar_size: [u32; 2],
    pub cell_bits: u32,
    pub adcs: u32,
    pub rob_size: u32,
    pub local_memory_bytes: u64,
    pub stages: Option<u32>,
    pub objective: Objective,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    /// An index into [`Space::models`].
    pub model: usize,
    pub design: Design,
}

/// Parses a pimsim-nn config to sweep over, without its NoC file.
pub fn read_base(config: TargetFile) -> Result<Loaded, TargetError> {
    let no_links = TargetFile {
        name: config.name,
        bytes: br#"{"latency": {}}"#,
    };
    Target::parse(config, no_links)
}

impl Design {
    fn of(target: &Target) -> Self {
        let core = &target.chip.core_config;
        Self {
            cores: target.chip.core_cnt,
            crossbars_per_core: core.matrix_config.xbar_array_count,
            crossbar_size: core.matrix_config.xbar_size,
            cell_bits: core.matrix_config.cell_precision,
            adcs: core.matrix_config.adc_count,
            rob_size: core.rob_size,
            local_memory_bytes: target.local_memory_bytes(),
            stages: None,
            objective: Objective::Throughput,
        }
    }

    /// How many the chip has, used or not.
    pub fn crossbars(&self) -> u64 {
        u64::from(self.cores) * u64::from(self.crossbars_per_core)
    }
}

impl Space {
    /// Model by model, with each later axis turning faster than the one before it.
    pub fn points(&self) -> Vec<Point> {
        let axes = &self.axes;
        let mut all = vec![Design::of(&self.base)];
        vary(&mut all, &axes.cores, |at| &mut at.cores);
        vary(&mut all, &axes.crossbars_per_core, |at| {
            &mut at.crossbars_per_core
        });
        vary(&mut all, &axes.crossbar_size, |at| &mut at.crossbar_size);
        vary(&mut all, &axes.cell_bits, |at| &mut at.cell_bits);
        vary(&mut all, &axes.adcs, |at| &mut at.adcs);
        vary(&mut all, &axes.rob_size, |at| &mut at.rob_size);
        vary(&mut all, &axes.local_memory_bytes, |at| {
            &mut at.local_memory_bytes
        });
        vary(&mut all, &axes.stages, |at| &mut at.stages);
        vary(&mut all, &axes.objective, |at| &mut at.objective);
        (0..self.models.len())
            .flat_map(|model| all.iter().map(move |&design| Point { model, design }))
            .collect()
    }

    pub(crate) fn minds_latency(&self) -> bool {
        self.axes.objective.contains(&Objective::Latency)
    }

    /// The base's table describes a chip of the base's cores, and no other.
    pub fn noc(&self, design: &Design) -> Noc {
        if self.mesh || design.cores != self.base.chip.core_cnt {
            Noc::Mesh
        } else {
            Noc::Target
        }
    }

    /// The design's pimsim-nn config, with every key spelled out. It depends on the base and the
    /// design alone, so it is the same in every sweep that has this design.
    pub fn config(&self, design: &Design) -> Value {
        let mut target = self.base.clone();
        target.chip.core_cnt = design.cores;
        let core = &mut target.chip.core_config;
        core.rob_size = design.rob_size;
        core.local_memory_config.memory_size = Some(design.local_memory_bytes);
        let matrix = &mut core.matrix_config;
        if matrix.xbar_size[0] != design.crossbar_size[0] {
            // The DACs follow the rows, since there cannot be more of them.
            let rows_per_dac = (matrix.xbar_size[0] / matrix.dac_count).max(1);
            matrix.dac_count = (design.crossbar_size[0] / rows_per_dac).max(1);
        }
        matrix.xbar_array_count = design.crossbars_per_core;
        matrix.xbar_size = design.crossbar_size;
        matrix.cell_precision = design.cell_bits;
        matrix.adc_count = design.adcs;
        target.config_json()
    }
}

/// Replaces each design by one for each value, if there are any.
fn vary<T: Copy>(designs: &mut Vec<Design>, values: &[T], field: fn(&mut Design) -> &mut T) {
    if values.is_empty() {
        return;
    }
    let variants = |mut design: Design| {
        values.iter().map(move |&value| {
            *field(&mut design) = value;
            design
        })
    };
    *designs = designs.iter().copied().flat_map(variants).collect();
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use kiln_pim_machine::target::Mesh;

    use super::*;

    fn space(axes: Axes) -> Space {
        Space {
            models: vec!["a".into(), "b".into()],
            base: Target::builtin("mesh64").unwrap(),
            axes,
            mesh: false,
        }
    }

    #[test]
    fn every_combination_comes_once_and_its_config_describes_it() {
        let space = space(Axes {
            cores: vec![4, 7],
            crossbars_per_core: vec![8, 16],
            crossbar_size: vec![[64, 32], [256, 256]],
            cell_bits: vec![2, 4],
            adcs: vec![1, 8],
            rob_size: vec![2, 3],
            local_memory_bytes: vec![4096, 8192],
            stages: vec![None, Some(2), Some(3)],
            objective: Vec::new(),
        });
        let points = space.points();
        assert_eq!(points.len(), 2 * 128 * 3);
        assert_eq!(HashSet::<&Point>::from_iter(&points).len(), points.len());
        for Point { design, .. } in points.into_iter().step_by(3) {
            let loaded = Target::from_json(&space.config(&design), Mesh::default()).unwrap();
            assert_eq!(Design::of(&loaded.target), design);
            assert_eq!(loaded.warnings, [""; 0]);
            let matrix = loaded.target.chip.core_config.matrix_config;
            assert_eq!(matrix.dac_count, design.crossbar_size[0]);
        }
    }

    #[test]
    fn naming_the_bases_own_values_gives_the_same_config_as_leaving_them_out() {
        let silent = space(Axes::default());
        let spelled = space(Axes {
            cores: vec![64, 16],
            crossbar_size: vec![[128, 128]],
            local_memory_bytes: vec![1 << 20],
            ..Axes::default()
        });
        let first = |space: &Space| space.config(&space.points()[0].design).to_string();
        assert_eq!(first(&silent), first(&spelled));
    }
}
