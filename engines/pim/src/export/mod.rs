//! Views of the winner for other tools, and for people who study the compiler.

mod dataflow;
mod ir;

use kiln_pim_model::graph::Graph;
use serde::Serialize;
use serde_json::{Value, json};

use crate::report::{Timeline, Winner};
use crate::request::Options;

/// The name and content of each file that the options ask for.
pub(crate) fn files(
    graph: Option<&Graph>,
    winner: &Winner,
    timeline: &Timeline,
    options: &Options,
) -> Vec<(&'static str, String)> {
    let mut files = vec![("timeline.perfetto.json", trace(timeline).to_string())];
    if options.critical_cycle {
        files.push(("critical_cycle.json", json(&critical_cycle(winner))));
    }
    if options.dataflow {
        let dataflow = dataflow::Dataflow::of(winner);
        files.extend([
            ("dataflow.json", json(&dataflow)),
            ("dataflow.dot", dataflow.to_dot()),
        ]);
    }
    if options.dump_ir {
        files.extend(ir::dumps(graph, winner));
    }
    files
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only string keys") + "\n"
}

/// Chrome's trace format, with a process for each stage and a thread for each core.
fn trace(timeline: &Timeline) -> Value {
    let mut events = Vec::new();
    for lanes in timeline.stages() {
        // Perfetto reserves id 0.
        let (stage, pid) = (lanes[0].stage, lanes[0].stage + 1);
        events.push(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": format!("stage {stage:03}")}}));
        for lane in lanes {
            let tid = timeline.lanes.len() + 1 + lane.core.index();
            events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": format!("core {}", lane.core.0)}}));
            // Whole ns, so that rounding cannot make neighbours overlap.
            let spans = lane
                .spans
                .iter()
                .map(|span| (span, span.time.start.round(), span.time.end.round()));
            events.extend(spans.filter(|(_, start, end)| start < end).map(|(span, start, end)| {
                json!({"ph": "X", "name": span.label, "cat": span.activity, "pid": pid, "tid": tid, "ts": start / 1e3, "dur": (end - start) / 1e3})
            }));
        }
    }
    json!({"displayTimeUnit": "ns", "traceEvents": events})
}

fn critical_cycle(winner: &Winner) -> Value {
    let stages = winner.schedule.stage_of_core();
    let legs = winner.cost.critical_cycle.iter().map(|leg| {
        let core = &winner.realised.cores[leg.core];
        let mut work: Vec<&str> = core.steps[leg.steps.clone()].iter().map(|&step| winner.describe(step).1).collect();
        work.dedup();
        json!({"core": core.id, "stage": stages[leg.core], "ns": winner.chip.ns(leg.cycles), "first_step": leg.steps.start, "steps": leg.steps.len(), "work": work})
    });
    json!({"interval_ns": winner.chip.ns(winner.cost.interval), "samples": winner.cost.critical_samples, "legs": legs.collect::<Vec<_>>()})
}
