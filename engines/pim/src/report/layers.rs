//! The table of layers: where each lies, what it takes and what it loses.

use kiln_pim_device::Spread;
use kiln_report::figures::plural;
use kiln_report::inert_cell;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Winner;
use crate::lower::parts_of;
use crate::mapping::Part;
use crate::quantise::network::{Network, NodeId};
use crate::tile::Tiling;
use crate::verify::LayerAccuracy;

/// A node of the model, with the steps that were fused into it. These are the CSV's columns.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct LayerRow {
    pub name: String,
    pub op: String,
    pub segment: Option<usize>,
    pub mapping: String,
    pub input_bits: u8,
    pub weight_bits: Option<u8>,
    /// Those of a crossbar that it fills.
    pub rows: Option<usize>,
    pub crossbars: usize,
    /// How often its matrices are on the chip, on average.
    pub replicas: Option<f64>,
    pub macs: u64,
    /// Summed over the cores, without moving data or waiting.
    pub time_ns: f64,
    pub energy_pj: Option<f64>,
    /// Of its output in exact arithmetic, over its spread, with the errors of earlier layers.
    pub error: Option<f64>,
    /// Of its own mvmuls on the device, over their spread.
    pub device_error: Option<f64>,
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Layers {
    #[serde(rename = "layers")]
    pub rows: Vec<LayerRow>,
    /// The layer of each group, by segment and by the core's position in the program.
    layer_of_groups: Vec<Vec<Vec<usize>>>,
}

impl Layers {
    pub(crate) fn of(winner: &Winner) -> Self {
        let (network, chip, tiling) = (winner.network, winner.chip, &*winner.schedule.tiling);
        let (mut rows, mut by_name) = (Vec::<LayerRow>::new(), FxHashMap::default());
        let mut row_of = Vec::new();
        for node in &network.nodes {
            let index = *by_name.entry(&node.name).or_insert(rows.len());
            let row = LayerRow {
                name: node.name.clone(),
                op: node.op.name().into(),
                mapping: "vector unit".into(),
                input_bits: node
                    .inputs
                    .first()
                    .map_or(0, |it| network.element(it).bits()),
                energy_pj: chip.target.has_power_figures().then_some(0.0),
                ..LayerRow::default()
            };
            match rows.get_mut(index) {
                None => rows.push(row),
                Some(known) if known.macs == 0 && network.macs(node) > 0 => *known = row,
                Some(_) => {}
            }
            rows[index].macs += network.macs(node);
            row_of.push(index);
        }
        for task in &tiling.tasks {
            let row = &mut rows[row_of[task.node.index()]];
            row.time_ns += chip.ns(task.cycles as f64);
            row.energy_pj = row.energy_pj.map(|pj| pj + task.energy_pj);
        }

        let mut cores = Vec::from_iter(&winner.realised.cores);
        cores.sort_by_key(|core| core.id);
        let held = Vec::from_iter(cores.into_iter().map(|core| parts_of(tiling, core)));
        let row_for = |part: &Part| row_of[part.outputs[0].0.index()];
        let mut once = vec![0; rows.len()];
        let mut is_counted = vec![false; tiling.parts.len()];
        for &id in held.iter().flatten() {
            let (part, index) = (&tiling.parts[id], row_for(&tiling.parts[id]));
            rows[index].crossbars += part.crossbars();
            if !std::mem::replace(&mut is_counted[id.index()], true) {
                once[index] += part.groups[..part.chunks().len()].iter().sum::<usize>();
            }
            rows[index].replicas = Some(rows[index].crossbars as f64 / once[index] as f64);
        }
        for (node, (words, part)) in mappings(tiling) {
            let leader = &network.nodes[node].name;
            for &(member, _) in part.outputs.iter().rev() {
                let row = &mut rows[row_of[member.index()]];
                row.mapping = if member == node {
                    words.clone()
                } else {
                    format!("on the crossbars of {leader}")
                };
                (row.weight_bits, row.rows) = (
                    Some(part.precision.weight_bits),
                    Some(chip.rows_for(part.precision)),
                );
            }
        }
        let of_core = |parts: &Vec<_>| {
            let parts = parts.iter().map(|&id| &tiling.parts[id]);
            parts
                .flat_map(|part: &Part| vec![row_for(part); part.groups.len()])
                .collect()
        };
        Self {
            layer_of_groups: vec![held.iter().map(of_core).collect()],
            rows,
        }
    }

    /// Adds those of the next segment.
    pub(crate) fn append(&mut self, mut more: Self, segment: usize) {
        more.layer_of_groups
            .iter_mut()
            .flatten()
            .flatten()
            .for_each(|it| *it += self.rows.len());
        self.layer_of_groups.extend(more.layer_of_groups);
        self.rows.extend(more.rows.into_iter().map(|it| LayerRow {
            segment: Some(segment),
            ..it
        }));
    }

    pub(crate) fn add_errors(&mut self, network: &Network, measured: &[LayerAccuracy]) {
        let of_value =
            FxHashMap::from_iter(measured.iter().map(|it| (&it.name, it.relative_error)));
        let of_node = network
            .nodes
            .iter()
            .filter_map(|it| Some((&it.name, *of_value.get(&network.values[it.output].name)?)));
        let of_node = FxHashMap::from_iter(of_node);
        self.rows
            .iter_mut()
            .for_each(|row| row.error = of_node.get(&row.name).copied());
    }

    pub(crate) fn add_device_errors(&mut self, groups: impl Iterator<Item = ([usize; 3], Spread)>) {
        let mut totals = vec![Spread::default(); self.rows.len()];
        for ([segment, core, group], Spread { error, signal }) in groups {
            let total = &mut totals[self.layer_of_groups[segment][core][group]];
            (total.error, total.signal) = (total.error + error, total.signal + signal);
        }
        for (row, total) in self.rows.iter_mut().zip(totals) {
            row.device_error = (total.signal > 0.0).then(|| (total.error / total.signal).sqrt());
        }
    }

    pub(crate) fn csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in &self.rows {
            let row = LayerRow {
                name: inert_cell(&row.name),
                ..row.clone()
            };
            writer
                .serialize(row)
                .expect("a row is flat, and goes into memory");
        }
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
    }
}

/// How each layer lies on crossbars, in words, with one of its parts. It is found by its first node.
pub(super) fn mappings(tiling: &Tiling) -> impl Iterator<Item = (NodeId, (String, &Part))> {
    let layers = tiling
        .parts
        .chunk_by(|a, b| a.outputs[0].0 == b.outputs[0].0);
    layers.map(|parts| {
        let block = &parts[0].block;
        let slices = parts.iter().filter(|it| it.chunk_range.start == 0).count();
        let words = format!(
            "{} x {} x {} inputs a step, in {}",
            block.rows.positions.len(),
            block.columns.positions.len(),
            block.depth,
            plural(block.chunks.len() * slices, "group"),
        );
        (parts[0].outputs[0].0, (words, &parts[0]))
    })
}
