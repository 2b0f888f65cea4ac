//! `sweep.csv`, `chips.csv` and `sweep.json`. Scripts rely on the columns' names.

use std::path::Path;
use std::{fs, io};

use kiln_report::inert_cell;
use serde_json::{Map, Value, json};

use crate::axis::{MATRIX, Setting};
use crate::chips::{Chip, FIGURES};
use crate::outcome::Figures;
use crate::page;
use crate::space::Design;
use crate::table::{Entry, Table};

type Row = Vec<(String, Value)>;

impl Table<'_> {
    /// Writes those three and `report.html`. The last two show `warnings`.
    pub fn write(&self, folder: &Path, warnings: &[String]) -> io::Result<()> {
        let points = Vec::from_iter(self.entries.iter().map(|it| self.point_row(it)));
        let chips = Vec::from_iter(self.chips.iter().map(|it| self.chip_row(it)));
        write_csv(&folder.join("sweep.csv"), &points)?;
        write_csv(&folder.join("chips.csv"), &chips)?;
        let objects = |rows: Vec<Row>| Vec::from_iter(rows.into_iter().map(Map::from_iter));
        let constraints = self
            .space
            .models
            .iter()
            .map(|it| (it.name.clone(), json!(it.constraints)));
        let json = json!({
            "summary": self.summary(),
            "has_power_figures": self.space.has_power_figures(),
            "energy_omits": self.energy_omits(),
            "front": self.space.objectives(),
            "constraints": Map::from_iter(constraints),
            "warnings": warnings,
            "points": objects(points),
            "chips": objects(chips),
        });
        fs::write(folder.join("sweep.json"), format!("{json:#}\n"))?;
        fs::write(folder.join("report.html"), page::render(self, warnings))
    }

    /// The columns that every sweep has for a chip.
    fn usual_columns(&self, design: Design) -> Row {
        let config = self.space.config(design);
        let at = |pointer: &str| config.pointer(pointer).cloned().unwrap_or_default();
        let in_matrix = |key: &str| at(&format!("{MATRIX}/{key}"));
        row([
            ("cores", at("/chip_config/core_cnt")),
            ("crossbars_per_core", in_matrix("xbar_array_count")),
            ("crossbar_rows", in_matrix("xbar_size/0")),
            ("crossbar_columns", in_matrix("xbar_size/1")),
            ("cell_bits", in_matrix("cell_precision")),
            ("adcs", in_matrix("adc_count")),
            ("rob_size", at("/chip_config/core_config/rob_size")),
            (
                "local_memory_bytes",
                at("/chip_config/core_config/local_memory_config/memory_size"),
            ),
        ])
    }

    /// Adds the ADCs' bits, and a column for each other key that is an axis.
    fn add_keys(&self, row: &mut Row, design: Design) {
        let stated = self.space.base.matrix().adc_resolution.map(u64::from);
        row.push((
            "adc_bits".into(),
            json!(self.space.device(design)["adc"]["bits"].as_u64().or(stated)),
        ));
        for (axis, setting) in self.space.axes.iter().zip(self.space.settings(design)) {
            let is_new =
                axis.name != "local_memory" && row.iter().all(|(name, _)| *name != axis.name);
            if let (true, Setting::Target(_, number) | Setting::Device(_, number)) =
                (is_new, setting)
            {
                row.push((axis.name.clone(), number.clone()));
            }
        }
    }

    fn point_row(&self, entry: &Entry) -> Row {
        let (space, point, figures) = (self.space, entry.point, entry.run.figures());
        let figure = |of: fn(&Figures) -> Value| figures.map(of).unwrap_or_default();
        let ((status, reason), usual) = (entry.run.status(), self.usual_columns(point.design));
        let rate = space.models[point.model].constraints.samples_per_second;
        let mut all = row([
            ("point", json!(entry.number)),
            ("model", json!(space.models[point.model].name)),
        ]);
        all.extend(usual);
        all.extend(row([
            ("stages", json!(space.stages(point.design))),
            ("status", json!(status)),
            ("pareto", json!(entry.on_front)),
            (
                "samples_per_second",
                figure(|it| json!(it.samples_per_second())),
            ),
            ("energy_pj", figure(|it| json!(it.energy_pj))),
            ("chip_crossbars", json!(space.crossbars(point.design))),
            ("used_crossbars", figure(|it| json!(it.resources.crossbars))),
            ("used_cores", figure(|it| json!(it.resources.cores))),
            ("used_stages", figure(|it| json!(it.resources.stages))),
            (
                "simulated_interval_ns",
                figure(|it| json!(it.simulated_interval_ns)),
            ),
            ("interval_ns", figure(|it| json!(it.interval_ns))),
            ("lower_bound_ns", figure(|it| json!(it.lower_bound_ns))),
            ("latency_ns", figure(|it| json!(it.latency_ns))),
            ("bit_exact", figure(|it| json!(it.bit_exact))),
            ("cosine", figure(|it| json!(it.cosine))),
            ("cached", json!(entry.run.cached)),
            ("job", json!(entry.run.job)),
            // One line for each row keeps the CSV fit for `grep` and `sort`.
            (
                "reason",
                json!(reason.map(|text| Vec::from_iter(text.lines().map(str::trim)).join("; "))),
            ),
            ("noc", json!(entry.noc)),
            (
                "simulated_latency_ns",
                figure(|it| json!(it.simulated_latency_ns)),
            ),
            ("proven_error", figure(|it| json!(it.proven_error))),
            ("objective", json!(space.objective(point).name())),
            ("weight_bits", json!(space.weight_bits(point))),
            ("chip", json!(space.chip_number(point.design))),
            ("area_mm2", figure(|it| json!(it.area_mm2))),
            ("watts", figure(|it| json!(it.watts))),
            (
                "watts_at_request_rate",
                json!(
                    figures.and_then(|it| rate.map_or(it.watts_at_request_rate, |rate| it
                        .watts_at(Some(rate))
                        .filter(|_| rate <= it.samples_per_second())))
                ),
            ),
            ("tops", figure(|it| json!(it.tops))),
            ("tops_per_watt", figure(|it| json!(it.tops_per_watt))),
            ("tops_per_mm2", figure(|it| json!(it.tops_per_mm2))),
            (
                "accuracy",
                figure(|it| json!(it.accuracy.as_ref().map(|it| it.value))),
            ),
            (
                "ideal_accuracy",
                figure(|it| json!(it.accuracy.as_ref().map(|it| it.ideal))),
            ),
            (
                "accuracy_measure",
                figure(|it| json!(it.accuracy.as_ref().map(|it| &it.measure))),
            ),
            ("meets", json!(entry.meets())),
            (
                "misses",
                json!(Vec::from_iter(entry.misses.iter().map(|it| it.noun())).join("; ")),
            ),
            ("report", json!(entry.report())),
        ]));
        self.add_keys(&mut all, point.design);
        all
    }

    fn chip_row(&self, chip: &Chip) -> Row {
        let mut all = row([("chip", json!(chip.number))]);
        all.extend(self.usual_columns(chip.design));
        self.add_keys(&mut all, chip.design);
        all.extend(row([
            ("area_mm2", json!(chip.area_mm2)),
            ("meets", json!(chip.is_suitable())),
            ("pareto", json!(chip.on_front)),
        ]));
        for (model, entry) in self.space.models.iter().zip(&chip.entries) {
            let entry = entry.map(|it| &self.entries[it]);
            all.push((
                format!("{} point", model.name),
                json!(entry.map(|it| it.number)),
            ));
            for (objective, name) in FIGURES {
                let value =
                    entry.and_then(|it| objective.value(it.run.figures()?, &model.constraints));
                all.push((format!("{} {name}", model.name), json!(value)));
            }
        }
        all
    }
}

fn row<const N: usize>(cells: [(&str, Value); N]) -> Row {
    cells
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn write_csv(path: &Path, rows: &[Row]) -> io::Result<()> {
    let mut csv = csv::Writer::from_path(path)?;
    for (nth, row) in rows.iter().enumerate() {
        if nth == 0 {
            csv.write_record(row.iter().map(|(name, _)| inert_cell(name)))?;
        }
        csv.write_record(row.iter().map(|(_, value)| match value {
            Value::Null => String::new(),
            Value::String(text) => inert_cell(text),
            other => other.to_string(),
        }))?;
    }
    csv.flush()
}
