//! What became of each point, as rows for CSV and JSON, and summed up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use kiln_report::inert_cell;
use serde::Serialize;
use serde_json::json;

use crate::space::{Noc, Point, Space};
use crate::{page, pareto};

/// A warning names this many of the points that gave it.
const POINTS_NAMED: usize = 5;

/// One point's compilation.
#[derive(Clone, Debug)]
pub struct Run {
    /// The id by which its program can be fetched.
    pub job: String,
    pub cached: bool,
    pub verdict: Verdict,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Compiled(Figures),
    /// The compiler's answer is no: the model does not fit, say.
    Refused(String),
    /// There is no answer, or a wrong one.
    Failed(String),
}

/// The part of the compiler's summary that a sweep reports.
#[derive(Clone, Debug)]
pub struct Figures {
    pub interval_ns: f64,
    pub simulated_interval_ns: f64,
    pub lower_bound_ns: f64,
    pub latency_ns: f64,
    pub simulated_latency_ns: f64,
    pub energy_pj: Option<f64>,
    pub energy_omits: Option<Vec<String>>,
    pub resources: Used,
    pub verification: Option<Accuracy>,
}

#[derive(Clone, Copy, Debug)]
pub struct Used {
    pub stages: u32,
    pub cores: u32,
    pub crossbars: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    pub bit_exact: bool,
    pub cosine: Option<f64>,
    pub proven_error: Option<f64>,
}

impl Figures {
    pub(crate) fn samples_per_second(&self) -> f64 {
        1e9 / self.simulated_interval_ns
    }
}

pub(crate) struct Entry {
    /// From 1.
    pub number: usize,
    pub point: Point,
    pub run: Run,
    pub on_front: bool,
}

impl Entry {
    pub(crate) fn figures(&self) -> Option<&Figures> {
        match &self.run.verdict {
            Verdict::Compiled(figures) => Some(figures),
            _ => None,
        }
    }

    /// Its status, and the reason unless it compiled.
    pub(crate) fn status(&self) -> (&'static str, Option<&str>) {
        match &self.run.verdict {
            Verdict::Compiled(_) => ("compiled", None),
            Verdict::Refused(reason) => ("refused", Some(reason)),
            Verdict::Failed(reason) => ("failed", Some(reason)),
        }
    }

    /// What the front minimises. Either all points have an energy or none has.
    fn costs(&self, space: &Space) -> Option<[f64; 4]> {
        let (figures, crossbars) = (self.figures()?, self.point.design.crossbars() as f64);
        Some([
            figures.simulated_interval_ns,
            figures.energy_pj.unwrap_or(0.0),
            crossbars,
            if space.minds_latency() {
                figures.simulated_latency_ns
            } else {
                0.0
            },
        ])
    }
}

pub struct Table<'a> {
    pub(crate) space: &'a Space,
    pub(crate) entries: Vec<Entry>,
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
}

impl<'a> Table<'a> {
    /// `runs` go with [`Space::points`], in order. `None` if their numbers differ.
    pub fn new(space: &'a Space, runs: Vec<Run>) -> Option<Self> {
        let points = Some(space.points()).filter(|points| points.len() == runs.len())?;
        let entry = |(number, (point, run))| Entry {
            number,
            point,
            run,
            on_front: false,
        };
        let mut entries: Vec<_> = (1..).zip(points.into_iter().zip(runs)).map(entry).collect();
        for model in entries.chunk_by_mut(|a, b| a.point.model == b.point.model) {
            let (costs, compiled): (Vec<_>, Vec<_>) = model
                .iter_mut()
                .filter_map(|entry| Some((entry.costs(space)?, entry)))
                .unzip();
            for (entry, on_front) in compiled.into_iter().zip(pareto::front(&costs)) {
                entry.on_front = on_front;
            }
        }
        Some(Self { space, entries })
    }

    /// Each model's name and entries.
    pub(crate) fn by_model(&self) -> impl Iterator<Item = (&str, &[Entry])> {
        let groups = self.entries.chunk_by(|a, b| a.point.model == b.point.model);
        self.space.models.iter().map(String::as_str).zip(groups)
    }

    pub fn summary(&self) -> Summary {
        let count = |test: fn(&Entry) -> bool| self.entries.iter().filter(|at| test(at)).count();
        Summary {
            points: self.entries.len(),
            compiled: count(|at| matches!(at.run.verdict, Verdict::Compiled(_))),
            refused: count(|at| matches!(at.run.verdict, Verdict::Refused(_))),
            failed: count(|at| matches!(at.run.verdict, Verdict::Failed(_))),
            cache_hits: count(|at| at.run.cached),
            on_front: count(|at| at.on_front),
            generated_meshes: (self.entries.iter())
                .filter(|at| self.space.noc(&at.point.design) == Noc::Mesh)
                .count(),
        }
    }

    /// What the energy of any point leaves out.
    pub(crate) fn energy_omits(&self) -> BTreeSet<&str> {
        let figures = self.entries.iter().filter_map(Entry::figures);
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
            first.status().1?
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
            .filter(|(_, entries)| entries.iter().all(|entry| entry.figures().is_none()))
            .map(|(model, _)| format!("no point of {model} compiled; each row gives its reason"));
        shared.chain(uncompiled).collect()
    }

    /// Writes `sweep.csv`, `sweep.json` and `report.html`. The last two show `warnings`.
    pub fn write(&self, folder: &Path, warnings: &[String]) -> io::Result<()> {
        let rows: Vec<_> = self.entries.iter().map(|entry| self.row(entry)).collect();
        let mut csv = csv::Writer::from_path(folder.join("sweep.csv"))?;
        for row in &rows {
            let (model, reason) = (inert_cell(row.model), row.reason.as_deref().map(inert_cell));
            csv.serialize(Row {
                model: &model,
                reason,
                ..row.clone()
            })?;
        }
        csv.flush()?;
        let json = json!({
            "summary": self.summary(),
            "has_power_figures": self.space.base.has_power_figures(),
            "energy_omits": self.energy_omits(),
            "warnings": warnings,
            "points": rows,
        });
        fs::write(folder.join("sweep.json"), format!("{json:#}\n"))?;
        fs::write(folder.join("report.html"), page::render(self, warnings))
    }

    fn row<'b>(&'b self, entry: &'b Entry) -> Row<'b> {
        let (design, figures) = (&entry.point.design, entry.figures());
        let accuracy = figures.and_then(|figures| figures.verification);
        let (status, reason) = entry.status();
        Row {
            point: entry.number,
            model: &self.space.models[entry.point.model],
            cores: design.cores,
            crossbars_per_core: design.crossbars_per_core,
            crossbar_rows: design.crossbar_size[0],
            crossbar_columns: design.crossbar_size[1],
            cell_bits: design.cell_bits,
            adcs: design.adcs,
            rob_size: design.rob_size,
            local_memory_bytes: design.local_memory_bytes,
            stages: design.stages,
            noc: self.space.noc(design),
            status,
            pareto: entry.on_front,
            samples_per_second: figures.map(Figures::samples_per_second),
            energy_pj: figures.and_then(|figures| figures.energy_pj),
            chip_crossbars: design.crossbars(),
            used_crossbars: figures.map(|figures| figures.resources.crossbars),
            used_cores: figures.map(|figures| figures.resources.cores),
            used_stages: figures.map(|figures| figures.resources.stages),
            simulated_interval_ns: figures.map(|figures| figures.simulated_interval_ns),
            interval_ns: figures.map(|figures| figures.interval_ns),
            lower_bound_ns: figures.map(|figures| figures.lower_bound_ns),
            latency_ns: figures.map(|figures| figures.latency_ns),
            bit_exact: accuracy.map(|accuracy| accuracy.bit_exact),
            cosine: accuracy.and_then(|accuracy| accuracy.cosine),
            cached: entry.run.cached,
            job: &entry.run.job,
            // One line for each row keeps the CSV fit for `grep` and `sort`.
            reason: reason.map(|text| text.lines().map(str::trim).collect::<Vec<_>>().join("; ")),
            simulated_latency_ns: figures.map(|figures| figures.simulated_latency_ns),
            proven_error: accuracy.and_then(|accuracy| accuracy.proven_error),
            objective: design.objective.name(),
        }
    }
}

/// The columns of the CSV, and the keys of a point in the JSON. Scripts rely on these names.
#[derive(Clone, Serialize)]
struct Row<'a> {
    point: usize,
    model: &'a str,
    cores: u32,
    crossbars_per_core: u32,
    crossbar_rows: u32,
    crossbar_columns: u32,
    cell_bits: u32,
    adcs: u32,
    rob_size: u32,
    local_memory_bytes: u64,
    stages: Option<u32>,
    status: &'static str,
    pareto: bool,
    samples_per_second: Option<f64>,
    energy_pj: Option<f64>,
    chip_crossbars: u64,
    used_crossbars: Option<u64>,
    used_cores: Option<u32>,
    used_stages: Option<u32>,
    simulated_interval_ns: Option<f64>,
    interval_ns: Option<f64>,
    lower_bound_ns: Option<f64>,
    latency_ns: Option<f64>,
    bit_exact: Option<bool>,
    cosine: Option<f64>,
    cached: bool,
    job: &'a str,
    reason: Option<String>,
    noc: Noc,
    simulated_latency_ns: Option<f64>,
    proven_error: Option<f64>,
    objective: &'static str,
}

#[cfg(test)]
mod tests;
