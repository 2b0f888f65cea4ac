//! The points of a sweep, and the chip that each one stands for.

use kiln_pim_device::Device;
use kiln_pim_machine::target::{Loaded, Target, TargetError, TargetFile};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::axis::{Axis, AxisError, MATRIX, Objective, Setting};
use crate::goals::{Constraints, FrontObjective};

/// Every combination of a model and one value from each axis.
#[derive(Clone, Debug)]
pub struct Space {
    pub models: Vec<Model>,
    /// These supply all that the axes leave alone.
    pub base: Target,
    pub device: Device,
    /// None is empty, and those of the chip come before those of the compiler.
    pub axes: Vec<Axis>,
    /// Whether every point is to have a generated mesh.
    pub mesh: bool,
    /// Empty for the usual ones.
    pub front: Vec<FrontObjective>,
    /// The most points to compile.
    pub budget: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub name: String,
    /// These two hold unless they are axes.
    pub objective: Objective,
    pub weight_bits: Option<u32>,
    pub has_samples: bool,
    pub constraints: Constraints,
}

/// Where a point's NoC table comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Noc {
    /// It is the base's own.
    Target,
    Mesh,
}

/// One value from each axis, numbered from 0 with each later axis turning faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Design(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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

impl Space {
    /// Finds what would be ignored, or could not be judged.
    pub fn check(&self) -> Result<(), AxisError> {
        for (nth, axis) in self.axes.iter().enumerate() {
            let pointer = axis.values[0].pointer();
            if let Some(other) = self.axes[..nth]
                .iter()
                .find(|it| pointer.is_some() && it.values[0].pointer() == pointer)
            {
                return Err(AxisError::Twice(other.name.clone(), axis.name.clone()));
            }
        }
        let asked = |model: &Model, of: &[FrontObjective]| {
            let limited = model.constraints.limits().map(|(objective, _)| objective);
            limited
                .chain(self.front.iter().copied())
                .find(|it| of.contains(it))
        };
        for model in &self.models {
            if let Some(it) = asked(model, &[FrontObjective::Energy, FrontObjective::Power])
                .filter(|_| !self.has_power_figures())
            {
                let problem = format!(
                    "the sweep asks for {}, and the target's crossbars have no power figures",
                    it.noun()
                );
                return Err(AxisError::Unmeasured(problem));
            }
            if asked(model, &[FrontObjective::Accuracy]).is_some() && !model.has_samples {
                let problem = format!(
                    "the sweep asks for accuracy, and {} has no samples; give it `evaluate` or `verify`",
                    model.name
                );
                return Err(AxisError::Unmeasured(problem));
            }
        }
        Ok(())
    }

    pub fn has_power_figures(&self) -> bool {
        let is_power = |pointer: &str| {
            pointer.ends_with("xbar_read_power") || pointer.ends_with("adc_dynamic_power")
        };
        self.base.has_power_figures()
            || self
                .axes
                .iter()
                .any(|it| it.values[0].pointer().is_some_and(is_power))
    }

    /// What the fronts weigh.
    pub(crate) fn objectives(&self) -> Vec<FrontObjective> {
        let is_known = |it: &FrontObjective| match it {
            FrontObjective::Energy => self.has_power_figures(),
            FrontObjective::Accuracy => self.models.iter().any(|it| it.has_samples),
            _ => true,
        };
        match self.front.is_empty() {
            true => FrontObjective::USUAL.into_iter().filter(is_known).collect(),
            false => self.front.clone(),
        }
    }

    pub(crate) fn sizes(&self) -> Vec<usize> {
        self.axes.iter().map(|it| it.values.len()).collect()
    }

    pub(crate) fn designs(&self) -> u64 {
        self.sizes().into_iter().map(|it| it as u64).product()
    }

    /// Model by model.
    pub fn points(&self, designs: &[Design]) -> Vec<Point> {
        let of_model = |model| designs.iter().map(move |&design| Point { model, design });
        (0..self.models.len()).flat_map(of_model).collect()
    }

    /// From 1. It does not depend on which points are compiled.
    pub fn number(&self, point: Point) -> u64 {
        point.model as u64 * self.designs() + point.design.0 + 1
    }

    /// From 1. Designs that differ only in the compiler's options share it.
    pub(crate) fn chip_number(&self, design: Design) -> u64 {
        let options = self.axes.iter().filter(|it| !it.values[0].is_hardware());
        design.0 / options.map(|it| it.values.len() as u64).product::<u64>() + 1
    }

    /// The index of its value on each axis.
    pub(crate) fn levels(&self, Design(mut rest): Design) -> Vec<usize> {
        let mut levels = vec![0; self.axes.len()];
        for (level, axis) in levels.iter_mut().zip(&self.axes).rev() {
            let size = axis.values.len() as u64;
            (*level, rest) = ((rest % size) as usize, rest / size);
        }
        levels
    }

    pub(crate) fn design(&self, levels: &[usize]) -> Design {
        Design(
            levels
                .iter()
                .zip(self.sizes())
                .fold(0, |number, (&level, size)| {
                    number * size as u64 + level as u64
                }),
        )
    }

    pub fn settings(&self, design: Design) -> impl Iterator<Item = &Setting> {
        self.axes
            .iter()
            .zip(self.levels(design))
            .map(|(axis, level)| &axis.values[level])
    }

    pub fn stages(&self, design: Design) -> Option<u32> {
        self.settings(design).find_map(|it| {
            if let Setting::Stages(count) = it {
                *count
            } else {
                None
            }
        })
    }

    /// None chooses them for each layer.
    pub fn weight_bits(&self, point: Point) -> Option<u32> {
        let own = self.settings(point.design).find_map(|it| {
            if let Setting::WeightBits(bits) = it {
                Some(*bits)
            } else {
                None
            }
        });
        own.unwrap_or(self.models[point.model].weight_bits)
    }

    pub fn objective(&self, point: Point) -> Objective {
        let own = self.settings(point.design).find_map(|it| {
            if let Setting::Objective(it) = it {
                Some(*it)
            } else {
                None
            }
        });
        own.unwrap_or(self.models[point.model].objective)
    }

    fn cores(&self) -> Vec<Value> {
        let mut axes = self
            .axes
            .iter()
            .filter(|it| it.values[0].pointer() == Some("/chip_config/core_cnt"));
        let number = |it: &Setting| {
            if let Setting::Target(_, count) = it {
                Some(count.clone())
            } else {
                None
            }
        };
        axes.next().map_or(vec![json!(self.base.cores())], |axis| {
            axis.values.iter().filter_map(number).collect()
        })
    }

    /// Whether any point has that NoC.
    pub fn has(&self, noc: Noc) -> bool {
        self.cores().iter().any(|cores| self.noc_for(cores) == noc)
    }

    pub fn noc(&self, design: Design) -> Noc {
        self.noc_for(&self.config(design)["chip_config"]["core_cnt"])
    }

    /// The base's table describes a chip of the base's cores, and no other.
    fn noc_for(&self, cores: &Value) -> Noc {
        if self.mesh || *cores != self.base.cores() {
            Noc::Mesh
        } else {
            Noc::Target
        }
    }

    /// How many the chip has, used or not.
    pub fn crossbars(&self, design: Design) -> u64 {
        let config = self.config(design);
        let count = |pointer: &str| config.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        count("/chip_config/core_cnt").saturating_mul(count(&format!("{MATRIX}/xbar_array_count")))
    }

    fn base_config(&self) -> Value {
        let mut config = self.base.config_json();
        config["chip_config"]["network_config"]["layout"] =
            json!(self.base.chip.network_config.layout);
        config["chip_config"]["core_config"]["local_memory_config"]["memory_size"] =
            json!(self.base.local_memory_bytes());
        config
    }

    /// The design's pimsim-nn config, with every key spelled out. It depends on the base and the
    /// design alone, so it is the same in every sweep that has this design.
    pub fn config(&self, design: Design) -> Value {
        let (mut config, base) = (self.base_config(), self.base.matrix());
        let mut set_matrix = |key: &str, value| set(&mut config, &format!("{MATRIX}/{key}"), value);
        for setting in self.settings(design) {
            match setting {
                Setting::CrossbarSize(size @ [rows, _]) => {
                    set_matrix("xbar_size", json!(size));
                    // The DACs follow the rows, since there cannot be more of them.
                    if *rows != base.xbar_size[0] {
                        set_matrix(
                            "dac_count",
                            json!((rows / (base.xbar_size[0] / base.dac_count).max(1)).max(1)),
                        );
                    }
                }
                Setting::Target(pointer, bits) if pointer.ends_with("dac_resolution") => {
                    let more = bits.as_f64().unwrap_or_default().min(32.0)
                        - f64::from(base.dac_resolution);
                    set_matrix(
                        "dac_dynamic_power",
                        json!(base.power.dac_dynamic_power * more.exp2()),
                    );
                }
                _ => {}
            }
        }
        for setting in self.settings(design) {
            if let Setting::Target(pointer, number) = setting {
                set(&mut config, pointer, number.clone());
            }
        }
        config
    }

    /// The keys of the design's device.
    pub fn device(&self, design: Design) -> Value {
        let mut device = json!(self.device);
        for setting in self.settings(design) {
            if let Setting::Device(pointer, number) = setting {
                set(&mut device, pointer, number.clone());
            }
        }
        device
    }

    /// How its chip differs from the base, in words. Like its config, that is the same in every sweep.
    pub fn changes(&self, design: Design) -> Vec<String> {
        let (config, device) = (self.base_config(), json!(self.device));
        let differs = |setting: &Setting| match setting {
            Setting::Target(pointer, number) => config.pointer(pointer) != Some(number),
            Setting::Device(pointer, number) => device.pointer(pointer) != Some(number),
            Setting::CrossbarSize(size) => *size != self.base.matrix().xbar_size,
            _ => false,
        };
        let changed = self
            .axes
            .iter()
            .zip(self.settings(design))
            .filter(|(_, it)| differs(it));
        changed
            .map(|(axis, value)| format!("{} = {value}", axis.name))
            .collect()
    }
}

fn set(whole: &mut Value, pointer: &str, value: Value) {
    *pointer
        .split('/')
        .skip(1)
        .fold(whole, |part, key| &mut part[key]) = value;
}

#[cfg(test)]
pub(crate) mod tests {
    use std::collections::HashSet;

    use kiln_pim_machine::target::Mesh;

    use super::*;

    pub(crate) fn space(models: &[&str], keys: &[(&str, &[f64])]) -> Space {
        let model = |name: &&str| Model {
            name: (*name).into(),
            objective: Objective::Throughput,
            weight_bits: Some(8),
            has_samples: false,
            constraints: Constraints::default(),
        };
        Space {
            models: models.iter().map(model).collect(),
            base: Target::builtin("mesh64").unwrap(),
            device: Device::default(),
            axes: keys
                .iter()
                .map(|(key, values)| Axis::of_key(key, key, values).unwrap())
                .collect(),
            mesh: false,
            front: Vec::new(),
            budget: None,
        }
    }

    fn sizes(values: &[[u32; 2]]) -> Axis {
        Axis {
            name: "crossbar_size".into(),
            values: values.iter().copied().map(Setting::CrossbarSize).collect(),
        }
    }

    #[test]
    fn every_combination_comes_once_and_its_config_describes_it() {
        let mut space = space(
            &["a"],
            &[
                ("core_cnt", &[4.0, 7.0]),
                ("dac_resolution", &[1.0, 4.0]),
                ("adc.bits", &[5.0, 6.0, 7.0]),
            ],
        );
        space.axes.push(sizes(&[[64, 32], [256, 256]]));
        let mut seen = HashSet::new();
        for design in (0..space.designs()).map(Design) {
            assert_eq!(space.design(&space.levels(design)), design);
            let loaded = Target::from_json(&space.config(design), Mesh::default()).unwrap();
            assert_eq!(loaded.warnings, [""; 0]);
            let (matrix, bits) = (
                loaded.target.matrix(),
                space.device(design)["adc"]["bits"].as_u64(),
            );
            assert_eq!(matrix.dac_count, matrix.xbar_size[0]);
            let power =
                matrix.power.dac_dynamic_power / space.base.matrix().power.dac_dynamic_power;
            assert_eq!(power, if matrix.dac_resolution == 4 { 8.0 } else { 1.0 });
            seen.insert((
                loaded.target.cores(),
                matrix.dac_resolution,
                bits,
                matrix.xbar_size,
            ));
        }
        assert_eq!(seen.len(), 24);
        assert_eq!(
            space.changes(Design(1)),
            ["core_cnt = 4", "adc.bits = 5", "crossbar_size = 256 x 256"]
        );
    }

    #[test]
    fn naming_the_bases_own_values_gives_the_same_config_as_leaving_them_out() {
        let silent = space(&["a"], &[]);
        let keys: [(_, &[f64]); 3] = [
            ("core_cnt", &[64.0, 16.0]),
            ("local_memory_config.memory_size", &[1_048_576.0]),
            ("xbar_latency", &[30.0]),
        ];
        let mut spelled = space(&["a"], &keys);
        spelled.axes.push(sizes(&[[128, 128]]));
        let first = |space: &Space| {
            (
                space.config(Design(0)).to_string(),
                space.changes(Design(0)),
            )
        };
        assert_eq!(first(&silent), first(&spelled));
    }
}
