//! The course of a training: what each round's policy did to each project, and the report on it.

use std::path::Path;
use std::{fs, io};

use kiln_report::figures::count;
use kiln_report::{Chart, Column, Series, Shape, Tone, card};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::report::{PAGE, REPORT};
use crate::{Examples, Policy, policy};

/// The last round's policy is also measured with each of these added to its scores in C++.
pub const SHIFTS: [f64; 2] = [-0.4, 0.4];

/// What a round passes on to the next.
#[derive(Default, Serialize, Deserialize)]
pub struct Training {
    pub projects: Vec<Project>,
    pub examples: Examples,
    /// Of the policies that have been measured, such as `round 3`.
    names: Vec<String>,
    /// The best of them so far, counted from 1, with its file.
    best: Option<(usize, Vec<u8>)>,
    pub compiles: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    pub name: String,
    pub held_out: bool,
    pub modules: usize,
    /// Whether its sizes are those of linked programs, and not of objects.
    pub linked: bool,
    /// With the heuristic, and then with each policy.
    pub sizes: Vec<u64>,
}

impl Project {
    fn saving(&self, round: usize) -> f64 {
        1.0 - self.sizes[round].max(1) as f64 / self.sizes[0].max(1) as f64
    }
}

impl Training {
    pub fn new(projects: Vec<Project>) -> Self {
        Self {
            projects,
            ..Self::default()
        }
    }

    /// The mean share by which a policy shrank the held-out projects, or the others.
    pub fn saving(&self, round: usize, held_out: bool) -> Option<f64> {
        let projects = self.projects.iter().filter(|it| it.held_out == held_out);
        let savings = Vec::from_iter(projects.map(|project| project.saving(round)));
        (!savings.is_empty()).then(|| savings.iter().sum::<f64>() / savings.len() as f64)
    }

    /// Its number and its name.
    pub fn best(&self) -> Option<(usize, &str)> {
        self.best
            .as_ref()
            .map(|&(number, _)| (number, &*self.names[number - 1]))
    }

    /// Notes each project's size with one more policy. The best is that for which the two means add
    /// up to most, since the few held-out projects alone would choose by chance.
    pub fn add(&mut self, name: String, policy: &Policy, sizes: Vec<u64>) {
        (self.projects.iter_mut().zip(sizes)).for_each(|(project, size)| project.sizes.push(size));
        self.names.push(name);
        let merit = |number| {
            [true, false]
                .iter()
                .filter_map(|&kind| self.saving(number, kind))
                .sum::<f64>()
        };
        if self
            .best()
            .is_none_or(|(best, _)| merit(self.names.len()) > merit(best))
        {
            self.best = Some((self.names.len(), policy.bytes().to_vec()));
        }
    }

    /// Of the heuristic, and then of each policy.
    fn all_names(&self) -> impl Iterator<Item = &str> {
        ["heuristic"]
            .into_iter()
            .chain(self.names.iter().map(String::as_str))
    }

    /// The latest one, for a log.
    pub fn describe_latest(&self) -> String {
        let (round, kinds) = (self.names.len(), [(false, "training"), (true, "held-out")]);
        let savings = kinds.into_iter().filter_map(|(held_out, kind)| {
            Some(format!(
                "{:.2}% of the {kind} projects",
                100.0 * self.saving(round, held_out)?
            ))
        });
        let name = self.all_names().last().unwrap_or_default();
        format!(
            "the policy of {name} saves {}",
            Vec::from_iter(savings).join(" and ")
        )
    }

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
