//! The bytes that pass between cores in each period.

use std::collections::BTreeMap;

use kiln_pim_machine::isa::CoreId;
use serde::Serialize;

use crate::realise::{Global, Step};
use crate::report::Winner;
use crate::schedule::Route;

#[derive(Serialize)]
pub(crate) struct Dataflow<'a> {
    cores: Vec<CoreNode<'a>>,
    transfers: Vec<Transfer>,
}

#[derive(Serialize)]
struct CoreNode<'a> {
    core: CoreId,
    stage: usize,
    busy_ns: f64,
    nodes: Vec<&'a str>,
}

/// From a core to itself, these are spills.
#[derive(Serialize)]
struct Transfer {
    from: CoreId,
    to: CoreId,
    route: Route,
    bytes: usize,
}

impl<'a> Dataflow<'a> {
    pub(crate) fn of(winner: &Winner<'a>) -> Self {
        let Winner {
            realised, schedule, ..
        } = *winner;
        let steps = || {
            realised
                .cores
                .iter()
                .flat_map(|core| core.steps.iter().map(|&step| (core.id, step)))
        };
        let storer = |(core, step)| {
            if let Step::Store {
                to: Global::Slot(slot),
                ..
            } = step
            {
                Some((slot, core))
            } else {
                None
            }
        };
        let storers: BTreeMap<_, _> = steps().filter_map(storer).collect();
        let mut traffic: BTreeMap<_, usize> = BTreeMap::new();
        for (to, step) in steps() {
            let (tile, from, route) = match step {
                Step::Load {
                    tile,
                    from: Global::Slot(slot),
                    ..
                } => (tile, storers[&slot], Route::Global),
                Step::Recv { tile, from, .. } => (tile, realised.cores[from].id, Route::Direct),
                _ => continue,
            };
            *traffic.entry((from, to, route)).or_default() += schedule.tiling.tile(tile).bytes;
        }

        let core = |(index, stage): (usize, usize)| {
            let runs = realised.cores[index]
                .steps
                .iter()
                .filter(|step| matches!(step, Step::Run(_)));
            let mut nodes: Vec<&str> = runs.map(|&step| winner.describe(step).1).collect();
            nodes.sort_unstable();
            nodes.dedup();
            CoreNode {
                core: realised.cores[index].id,
                stage,
                busy_ns: winner.chip.ns(winner.cost.busy[index] as f64),
                nodes,
            }
        };
        Self {
            cores: schedule
                .stage_of_core()
                .into_iter()
                .enumerate()
                .map(core)
                .collect(),
            transfers: traffic
                .into_iter()
                .map(|((from, to, route), bytes)| Transfer {
                    from,
                    to,
                    route,
                    bytes,
                })
                .collect(),
        }
    }

    /// Transfers through global memory are dashed.
    pub(crate) fn to_dot(&self) -> String {
        let mut lines = vec![
            "digraph pipeline {".to_owned(),
            "  node [shape=box];".to_owned(),
        ];
        for cores in self.cores.chunk_by(|a, b| a.stage == b.stage) {
            lines.push(format!(
                "  subgraph cluster_{0} {{ label=\"stage {0}\";",
                cores[0].stage
            ));
            for CoreNode { core, nodes, .. } in cores {
                let names = nodes
                    .iter()
                    .map(|name| name.replace('\\', "\\\\").replace('"', "\\\""));
                lines.push(format!(
                    "    core{0} [label=\"core {0}\\n{1}\"];",
                    core.0,
                    names.collect::<Vec<_>>().join("\\n")
                ));
            }
            lines.push("  }".to_owned());
        }
        for Transfer {
            from,
            to,
            route,
            bytes,
        } in &self.transfers
        {
            let style = if *route == Route::Global {
                "dashed"
            } else {
                "solid"
            };
            lines.push(format!(
                "  core{} -> core{} [label=\"{bytes} B\", style={style}];",
                from.0, to.0
            ));
        }
        lines.join("\n") + "\n}\n"
    }
}
