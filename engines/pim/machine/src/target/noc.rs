//! The network on chip: what one flit costs between any two endpoints.

use std::io::{self, Write};

use serde_json::Value;

use super::config::ChipConfig;
use super::{Remark, spelling};
use crate::isa::CoreId;

/// In ns or pJ. Sums of far larger ones would overflow a count of cycles.
const MAX_FIGURE: f64 = 1e6;
const TABLES: [&str; 2] = ["latency", "energy"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Endpoint {
    Core(CoreId),
    Memory,
}

impl From<CoreId> for Endpoint {
    fn from(core: CoreId) -> Self {
        Self::Core(core)
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Core(core) => write!(f, "core {}", core.0),
            Self::Memory => f.write_str("global memory"),
        }
    }
}

/// The cost of one flit, in one direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub latency_ns: f64,
    pub energy_pj: f64,
}

/// The figures from which a mesh's table is generated.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mesh {
    /// A flit between cores takes `base_ns + hop_ns * hops`. Both are 2 by default.
    pub base_ns: f64,
    pub hop_ns: f64,
    /// A flit between any core and global memory: 15 by default.
    pub memory_ns: f64,
    /// The energy of any flit: 46 by default.
    pub flit_pj: f64,
}

impl Default for Mesh {
    fn default() -> Self {
        Self {
            base_ns: 2.0,
            hop_ns: 2.0,
            memory_ns: 15.0,
            flit_pj: 46.0,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Noc {
    cores: u32,
    links: Links,
}

#[derive(Clone, Debug, PartialEq)]
enum Links {
    /// Computed on demand, since a table grows with the square of the core count.
    Mesh { mesh: Mesh, columns: u32 },
    /// For each source, its links by ascending destination. Memory comes after the cores.
    Table(Vec<Vec<(u32, Link)>>),
}

impl Noc {
    /// A mesh whose cores are numbered row by row, `columns` to a row.
    pub fn mesh(cores: u32, columns: u32, mesh: Mesh) -> Self {
        let columns = columns.max(1);
        let links = Links::Mesh { mesh, columns };
        Self { cores, links }
    }

    /// `None` when the table lacks the pair, for which pimsim-nn would charge nothing.
    pub fn link(&self, from: impl Into<Endpoint>, to: impl Into<Endpoint>) -> Option<Link> {
        self.between(self.slot(from.into())?, self.slot(to.into())?)
    }

    /// Whether it was generated, and not read from a file.
    pub fn is_generated(&self) -> bool {
        matches!(self.links, Links::Mesh { .. })
    }

    /// Whether every link between two endpoints has an energy.
    pub(super) fn has_energy(&self) -> bool {
        match &self.links {
            Links::Mesh { mesh, .. } => mesh.flit_pj > 0.0,
            Links::Table(rows) => (0..).zip(rows).all(|(from, row)| {
                (row.iter()).all(|&(to, link)| to == from || link.energy_pj > 0.0)
            }),
        }
    }

    fn slot(&self, endpoint: Endpoint) -> Option<u32> {
        match endpoint {
            Endpoint::Core(core) => (core.0 < self.cores).then_some(core.0),
            Endpoint::Memory => Some(self.cores),
        }
    }

    fn between(&self, from: u32, to: u32) -> Option<Link> {
        match &self.links {
            Links::Mesh { .. } if from == to && from == self.cores => None,
            Links::Mesh { mesh, columns } => {
                let hops = (from / columns).abs_diff(to / columns)
                    + (from % columns).abs_diff(to % columns);
                let latency_ns = if from.max(to) == self.cores {
                    mesh.memory_ns
                } else {
                    mesh.base_ns + mesh.hop_ns * f64::from(hops)
                };
                let energy_pj = mesh.flit_pj;
                Some(Link {
                    latency_ns,
                    energy_pj,
                })
            }
            Links::Table(rows) => {
                let row = &rows[from as usize];
                // In a full row a link is at its own index, or just before if the source is left out.
                let mut likely = [to, to.saturating_sub(1)]
                    .into_iter()
                    .filter_map(|index| row.get(index as usize));
                if let Some((_, link)) = likely.find(|(destination, _)| *destination == to) {
                    return Some(*link);
                }
                let found = row.binary_search_by_key(&to, |(to, _)| *to).ok()?;
                Some(row[found].1)
            }
        }
    }

    /// Reads a NoC file. Ids that the chip lacks are ignored, so a larger chip's table serves.
    pub(super) fn parse(file: &Value, chip: &ChipConfig) -> Result<Self, Remark> {
        let keys = file
            .as_object()
            .into_iter()
            .flat_map(|object| object.keys());
        for key in keys.filter(|key| !TABLES.contains(&key.as_str())) {
            if let Some(meant) = spelling::closest_key(key, TABLES.into_iter()) {
                return Err(Remark::new(key, spelling::advice(meant)));
            }
        }
        let Some(latency) = file.get("latency") else {
            let advice = r#"is missing; a NoC file reads {"latency": {"SRC": {"DST": ns}}}"#;
            return Err(Remark::new("latency", advice));
        };
        let mut rows = vec![Vec::new(); chip.core_cnt as usize + 1];
        for_each_pair("latency", latency, chip, |from, to, latency_ns| {
            let energy_pj = 0.0;
            rows[from as usize].push((
                to,
                Link {
                    latency_ns,
                    energy_pj,
                },
            ));
        })?;
        for row in &mut rows {
            row.sort_by_key(|(to, _)| *to);
        }
        if let Some(energy) = file.get("energy") {
            for_each_pair("energy", energy, chip, |from, to, energy_pj| {
                let row = &mut rows[from as usize];
                if let Ok(found) = row.binary_search_by_key(&to, |(to, _)| *to) {
                    row[found].1.energy_pj = energy_pj;
                }
            })?;
        }
        Ok(Self {
            cores: chip.core_cnt,
            links: Links::Table(rows),
        })
    }

    /// A pair at a time, since the file grows with the square of the core count.
    pub(super) fn write_json(&self, memory_id: i32, out: &mut impl Write) -> io::Result<()> {
        let id = |slot: u32| match slot == self.cores {
            true => i64::from(memory_id),
            false => i64::from(slot),
        };
        let comma = |index: usize| if index == 0 { "" } else { "," };
        let mut table = |opening: &str, figure: fn(Link) -> f64, closing: &str| {
            out.write_all(opening.as_bytes())?;
            for from in 0..=self.cores {
                write!(out, r#"{}"{}":{{"#, comma(from as usize), id(from))?;
                let links = (0..=self.cores).filter_map(|to| Some((to, self.between(from, to)?)));
                for (index, (to, link)) in links.enumerate() {
                    write!(out, r#"{}"{}":{:?}"#, comma(index), id(to), figure(link))?;
                }
                out.write_all(b"}")?;
            }
            out.write_all(closing.as_bytes())
        };
        table(r#"{"energy":{"#, |link| link.energy_pj, "},")?;
        table(r#""latency":{"#, |link| link.latency_ns, "}}")
    }
}

fn for_each_pair(
    name: &str,
    table: &Value,
    chip: &ChipConfig,
    mut visit: impl FnMut(u32, u32, f64),
) -> Result<(), Remark> {
    let slot = |path: &str, id: &str| match id.trim().parse::<i32>() {
        Ok(id) if id == chip.global_memory_switch_id => Ok(Some(chip.core_cnt)),
        Ok(id) => Ok(u32::try_from(id).ok().filter(|id| *id < chip.core_cnt)),
        Err(_) => Err(Remark::new(
            &format!("{path}.{id}"),
            r#"is not an id; write ids as decimal numbers, such as "3" or "-10""#,
        )),
    };
    let not_keyed = |path: &str, given| Remark::expected(path, given, "an object keyed by id");
    for (source, row) in table.as_object().ok_or_else(|| not_keyed(name, table))? {
        let from = slot(name, source)?;
        let path = format!("{name}.{source}");
        for (destination, figure) in row.as_object().ok_or_else(|| not_keyed(&path, row))? {
            let in_range = |value: &f64| (0.0..=MAX_FIGURE).contains(value);
            let Some(value) = super::number_in(figure).filter(in_range) else {
                let path = format!("{path}.{destination}");
                return Err(Remark::expected(
                    &path,
                    figure,
                    "a number from 0 to 1,000,000, or leave out a pair that has no link",
                ));
            };
            if let (Some(from), Some(to)) = (from, slot(&path, destination)?) {
                visit(from, to, value);
            }
        }
    }
    Ok(())
}
