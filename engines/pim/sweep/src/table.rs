//! What became of each point, judged and summed up.

use std::collections::{BTreeMap, BTreeSet};

use kiln_report::figures::three_digits;
use serde::Serialize;

use crate::chips::{self, Chip};
use crate::goals::FrontObjective;
use crate::outcome::{Run, Verdict};
use crate::pareto;
use crate::space::{Design, Model, Noc, Point, Space};

/// A warning names this many of the points that gave it.
const POINTS_NAMED: usize = 5;
/// This many points have their report among the sweep's files.
const REPORTS: usize = 200;

pub(crate) struct Entry {
    pub number: u64,
    pub point: Point,
    pub run: Run,
    pub noc: Noc,
    /// What the front minimises. It is empty unless the point compiled.
    pub costs: Vec<f64>,
    /// The constraints that it does not meet.
    pub misses: Vec<FrontObjective>,
    pub on_front: bool,
    pub has_report: bool,
}

impl Entry {
    pub(crate) fn meets(&self) -> bool {
        self.run.figures().is_some() && self.misses.is_empty()
    }

    /// Its path among the sweep's files.
    pub(crate) fn report(&self) -> Option<String> {
        self.has_report
            .then(|| format!("points/{}.html", self.number))
    }
}

pub struct Table<'a> {
    pub(crate) space: &'a Space,
    pub(crate) entries: Vec<Entry>,
    pub(crate) chips: Vec<Chip>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub points: usize,
    pub compiled: usize,
    pub refused: usize,
    pub failed: usize,
    pub cache_hits: usize,
    /// Over all the models' fronts.
    pub on_front: usize,
    /// The points that have a generated mesh in place of the target's NoC table.
    pub generated_meshes: usize,
    /// All that the axes make.
    pub space_points: u64,
    /// Those that were tried, and those on which every model meets its constraints.
    pub chips: usize,
    pub suitable_chips: usize,
    /// The one of those with the least area, in words.
    pub smallest_chip: Option<String>,
}

impl<'a> Table<'a> {
    pub fn new(space: &'a Space, mut runs: Vec<(Point, Run)>) -> Self {
        runs.sort_by_key(|&(point, _)| point);
        let objectives = space.objectives();
        let entry = |(point, run): (Point, Run)| {
            let (figures, constraints) = (run.figures(), &space.models[point.model].constraints);
            let excesses = figures.into_iter().flat_map(|it| constraints.excesses(it));
            Entry {
                number: space.number(point),
                noc: space.noc(point.design),
                costs: objectives
                    .iter()
                    .filter_map(|it| Some(it.cost(figures?, constraints)))
                    .collect(),
                misses: excesses
                    .filter(|&(_, excess)| excess > 0.0)
                    .map(|(objective, _)| objective)
                    .collect(),
                on_front: false,
                has_report: false,
                point,
                run,
            }
        };
        let mut entries = Vec::from_iter(runs.into_iter().map(entry));
        for model in entries.chunk_by_mut(|a, b| a.point.model == b.point.model) {
            let (costs, meeting): (Vec<_>, Vec<_>) = model
                .iter_mut()
                .filter(|it| it.meets())
                .map(|it| (it.costs.clone(), it))
                .unzip();
            for (entry, on_front) in meeting.into_iter().zip(pareto::front(&costs)) {
                entry.on_front = on_front;
            }
        }
        let chips = chips::judge(space, &entries);
        let of_chips = chips
            .iter()
            .filter(|it| it.on_front)
            .flat_map(|it| it.entries.iter().flatten().copied());
        let mut compiled =
            Vec::from_iter((0..entries.len()).filter(|&it| entries[it].run.figures().is_some()));
        compiled.sort_by_key(|&it| (!entries[it].on_front, !entries[it].meets()));
        let mut shown = BTreeSet::new();
        for index in of_chips.take(REPORTS / 2).chain(compiled) {
            if shown.len() < REPORTS && shown.insert(index) {
                entries[index].has_report = true;
            }
        }
        Self {
            space,
            entries,
            chips,
        }
    }

    /// The jobs whose reports the page links to, each with the path that it expects.
    pub fn reports(&self) -> impl Iterator<Item = (&str, String)> {
        self.entries
            .iter()
            .filter_map(|it| Some((&*it.run.job, it.report()?)))
    }

    pub(crate) fn by_model(&self) -> impl Iterator<Item = (&Model, &[Entry])> {
        let groups = self.entries.chunk_by(|a, b| a.point.model == b.point.model);
        self.space.models.iter().zip(groups)
    }

    /// The values that a design has on the axes that have several: those of the chip, or all.
    pub(crate) fn varied(&self, design: Design, chip_only: bool) -> Vec<(&str, String)> {
        let all = self.space.axes.iter().zip(self.space.settings(design));
        let varied = all
            .filter(|(axis, value)| axis.values.len() > 1 && (value.is_hardware() || !chip_only));
        varied
            .map(|(axis, value)| (&*axis.name, value.to_string()))
            .collect()
    }

    pub(crate) fn in_words(&self, design: Design, chip_only: bool) -> String {
        Vec::from_iter(
            self.varied(design, chip_only)
                .iter()
                .map(|(name, value)| format!("{name} = {value}")),
        )
        .join(", ")
    }

    pub fn summary(&self) -> Summary {
        let count = |test: fn(&Entry) -> bool| self.entries.iter().filter(|at| test(at)).count();
        let suitable = || self.chips.iter().filter(|it| it.is_suitable());
        let in_words = |chip: &Chip| {
            let area = format!("{} mm2", three_digits(chip.area_mm2.unwrap_or_default()));
            match self.in_words(chip.design, true).as_str() {
                "" => area,
                values => format!("{area}, with {values}"),
            }
        };
        Summary {
            points: self.entries.len(),
            compiled: count(|at| matches!(at.run.verdict, Verdict::Compiled(_))),
            refused: count(|at| matches!(at.run.verdict, Verdict::Refused(_))),
            failed: count(|at| matches!(at.run.verdict, Verdict::Failed(_))),
            cache_hits: count(|at| at.run.cached),
            on_front: count(|at| at.on_front),
            generated_meshes: count(|at| at.noc == Noc::Mesh),
            space_points: self.space.designs() * self.space.models.len() as u64,
            chips: self.chips.len(),
            suitable_chips: suitable().count(),
            smallest_chip: suitable().next().map(in_words),
        }
    }

    /// What the energy of any point leaves out.
    pub(crate) fn energy_omits(&self) -> BTreeSet<&str> {
        let figures = self.entries.iter().filter_map(|it| it.run.figures());
        let omitted = figures.flat_map(|it| it.energy_omits.iter().flatten());
        omitted.map(String::as_str).collect()
    }

    /// Why the sweep has no answer, or only part of one.
    pub fn failure(&self) -> Option<String> {
        let Summary {
            points,
            compiled,
            failed,
            ..
        } = self.summary();
        let is_failed = |at: &&Entry| matches!(at.run.verdict, Verdict::Failed(_));
        let (problem, first) = match self.entries.iter().find(is_failed) {
            Some(first) => (
                format!("{failed} of {points} points failed, and the table has the rest"),
                first,
            ),
            None if compiled == 0 => (
                "every point was refused, and the table has each one's reason".to_owned(),
                self.entries.first()?,
            ),
            None => return None,
        };
        Some(format!(
            "{problem}; point {}: {}",
            first.number,
            first.run.status().1?
        ))
    }

    /// Each thing that points warned of, once, and each model that no point compiled.
    pub fn warnings(&self) -> Vec<String> {
        let mut sources = BTreeMap::<&str, Vec<String>>::new();
        for entry in &self.entries {
            for warning in &entry.run.warnings {
                let numbers = sources.entry(warning).or_default();
                numbers.push(entry.number.to_string());
            }
        }
        let shared = sources.into_iter().map(|(warning, numbers)| {
            let named = numbers[..numbers.len().min(POINTS_NAMED)].join(", ");
            match numbers.len() {
                1 => format!("point {named}: {warning}"),
                ..=POINTS_NAMED => format!("points {named}: {warning}"),
                all => format!("points {named} and {} more: {warning}", all - POINTS_NAMED),
            }
        });
        let uncompiled = self
            .by_model()
            .filter(|(_, entries)| entries.iter().all(|entry| entry.run.figures().is_none()))
            .map(|(model, _)| {
                format!(
                    "no point of {} compiled; each row gives its reason",
                    model.name
                )
            });
        shared.chain(uncompiled).collect()
    }
}

#[cfg(test)]
mod tests;
