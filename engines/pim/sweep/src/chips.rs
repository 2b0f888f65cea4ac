//! Chips judged by all the models at once.

use std::collections::BTreeMap;

use crate::goals::FrontObjective;
use crate::pareto;
use crate::space::{Design, Space};
use crate::table::Entry;

pub(crate) struct Chip {
    pub number: u64,
    /// One of its designs.
    pub design: Design,
    /// None if nothing compiled for it.
    pub area_mm2: Option<f64>,
    /// For each model, the index of the entry that stands for it, if one meets its constraints.
    pub entries: Vec<Option<usize>>,
    pub on_front: bool,
}

impl Chip {
    pub(crate) fn is_suitable(&self) -> bool {
        self.entries.iter().all(Option::is_some)
    }
}

/// The smallest first. Of a model's programs for one chip, the best in the front's first
/// objective stands for it, and the next objectives settle ties.
pub(crate) fn judge(space: &Space, entries: &[Entry]) -> Vec<Chip> {
    let mut chips = BTreeMap::new();
    for (index, entry) in entries.iter().enumerate() {
        let (design, number) = (entry.point.design, space.chip_number(entry.point.design));
        let new = || Chip {
            number,
            design,
            area_mm2: None,
            entries: vec![None; space.models.len()],
            on_front: false,
        };
        let chip = chips.entry(number).or_insert_with(new);
        chip.area_mm2 = chip.area_mm2.or(entry.run.figures().map(|it| it.area_mm2));
        let chosen = &mut chip.entries[entry.point.model];
        if entry.meets() && chosen.is_none_or(|other| entry.costs < entries[other].costs) {
            *chosen = Some(index);
        }
    }
    let mut chips = Vec::from_iter(chips.into_values());
    let all_costs = |chip: &Chip| {
        Vec::from_iter(
            chip.entries
                .iter()
                .flatten()
                .flat_map(|&it| entries[it].costs.clone()),
        )
    };
    let (costs, suitable): (Vec<_>, Vec<_>) = chips
        .iter_mut()
        .filter(|it| it.is_suitable())
        .map(|it| (all_costs(it), it))
        .unzip();
    for (chip, on_front) in suitable.into_iter().zip(pareto::front(&costs)) {
        chip.on_front = on_front;
    }
    let area = |chip: &Chip| chip.area_mm2.unwrap_or(f64::MAX);
    chips.sort_by(|a, b| {
        area(a)
            .total_cmp(&area(b))
            .then(b.on_front.cmp(&a.on_front))
    });
    chips
}

/// The figures that are given for each model on a chip.
pub(crate) const FIGURES: [(FrontObjective, &str); 5] = [
    (FrontObjective::Throughput, "samples_per_second"),
    (FrontObjective::Latency, "simulated_latency_ns"),
    (FrontObjective::Energy, "energy_pj"),
    (FrontObjective::Power, "watts"),
    (FrontObjective::Accuracy, "accuracy"),
];
