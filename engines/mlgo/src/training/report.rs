//! The files that a training delivers.

use std::path::Path;
use std::{fs, io};

use kiln_report::figures::count;
use kiln_report::{Chart, Column, Series, Shape, Tone, card};
use maud::{Markup, html};
use serde_json::json;

use super::Training;
use crate::policy;
use crate::report::{PAGE, REPORT};

impl Training {
    /// Writes the best policy and the report.
    pub fn write(&self, folder: &Path, clang: &str, seed: u64) -> io::Result<()> {
        let Some((best, policy)) = &self.best else {
            return Ok(());
        };
        let rounds = self.all_names().enumerate().map(|(round, name)| {
            json!({ "policy": name, "training": self.saving(round, false), "held_out": self.saving(round, true) })
        });
        let report = json!({
            "clang": clang,
            "seed": seed,
            "best": best,
            "examples": self.examples.len(),
            "compiles": self.compiles,
            "savings": Vec::from_iter(rounds),
            "projects": self.projects,
        });
        fs::write(folder.join(policy::FILE), policy)?;
        fs::write(folder.join(REPORT), format!("{report:#}\n"))?;
        let title = "Inlining policy";
        let page = kiln_report::page(title, "", self.page(title, clang, *best));
        fs::write(folder.join(PAGE), page)
    }

    fn page(&self, title: &str, clang: &str, best: usize) -> Markup {
        let percent = |share: f64| format!("{:.2}%", 100.0 * share);
        let saved = |held_out| self.saving(best, held_out).map_or("none".into(), percent);
        html! {
            h1 { (title) }
            p.note { "The policy is that of " (self.names[best - 1]) ", with " (clang) ". Savings are against the heuristic." }
            dl {
                (card("Held-out projects", saved(true), "saved on average"))
                (card("Training projects", saved(false), "saved on average"))
                (card("Examples", count(self.examples.len() as u64), format!("from {} runs of clang", count(self.compiles))))
            }
            div.charts { (self.chart()) }
            div.wide { table {
                tr { th.text { "Project" } th.text { "Used for" } th.text { "Measured" } th { "Modules" } th { "Default size" } th { "Size" } th { "Saved" } }
                @for project in &self.projects { tr {
                    td.text { (project.name) }
                    td.text { @if project.held_out { "judging" } @else { "training" } }
                    td.text { @if project.linked { "linked" } @else { "objects" } }
                    td { (project.modules) } td { (count(project.sizes[0])) } td { (count(project.sizes[best])) }
                    td { (percent(project.saving(best))) }
                } }
            } }
        }
    }

    fn chart(&self) -> Markup {
        let rounds = || 0..=self.names.len();
        let column = |name: &str| Column {
            name: name.to_owned(),
            ..Column::default()
        };
        let series = |name, tone, held_out| Series {
            name,
            tone,
            values: rounds()
                .map(|round| Some(100.0 * self.saving(round, held_out)?.max(0.0)))
                .collect(),
        };
        let chart = Chart {
            title: "Size saved, or 0 for a growth",
            shape: Shape::Lines,
            columns: &Vec::from_iter(self.all_names().map(column)),
            series: vec![
                series("training", Tone::Main, false),
                series("held out", Tone::Good, true),
            ],
            words: |percent| format!("{percent:.1}%"),
            least_top: 1.0,
        };
        chart.draw()
    }
}
