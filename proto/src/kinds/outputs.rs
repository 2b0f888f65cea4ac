//! The names that each kind's result may have, so that a client can check their places first.

use crate::v1::job_spec::Kind;
use crate::v1::{JobSpec, PipelineSpec};

const OUTPUTS: [&str; 2] = ["outputs.npy", "outputs.npz"];
const TRACE: [&str; 4] = [
    "trace.tfrecord",
    "performance.csv",
    "report.json",
    "report.html",
];

impl JobSpec {
    /// Jobs with the same producer are reruns of each other, and replace each other's files.
    pub fn producer(&self) -> String {
        match &self.kind {
            Some(Kind::Tool(tool)) => format!("tool {}", tool.tool),
            _ => self.kind_name().unwrap_or_default().to_owned(),
        }
    }

    /// The files, and folders of files, that it may deliver.
    pub fn outputs(&self) -> Vec<&str> {
        match &self.kind {
            Some(Kind::Gather(_)) => vec!["rows.npy"],
            Some(Kind::Matrix(_)) => vec!["matrix.json", "matrix.md", "junit.xml", "report.html"],
            Some(Kind::Model(_)) => [&OUTPUTS[..], &["latencies_ms.npy"]].concat(),
            Some(Kind::Noop(noop)) if !noop.output.is_empty() => vec!["output.txt"],
            Some(Kind::Pipeline(pipeline)) => of_pipeline(pipeline),
            Some(Kind::Rollout(_)) => vec!["initial_states.npy", "final_states.npy"],
            Some(Kind::Sweep(_)) => vec!["sweep.csv", "sweep.json", "report.html"],
            Some(Kind::Tool(tool)) => tool.outputs.iter().map(String::as_str).collect(),
            Some(Kind::Trace(_)) => TRACE.to_vec(),
            Some(Kind::Tune(_)) => [&TRACE[..], &["objects", "decisions"]].concat(),
            Some(Kind::GatherBench(_) | Kind::Noop(_)) | None => Vec::new(),
        }
    }
}

fn of_pipeline(spec: &PipelineSpec) -> Vec<&'static str> {
    let options = spec.options.clone().unwrap_or_default();
    let dumps = [
        "ir-import.txt",
        "ir-quantise.txt",
        "ir-tile.txt",
        "ir-schedule.txt",
        "ir-realise.txt",
    ];
    let groups: [(bool, &[&str]); 7] = [
        (
            true,
            &[
                "program.json.gz",
                "layout.json",
                "weights.bin",
                "memory.bin",
            ],
        ),
        (true, &["chip.json", "noc.json"]),
        (
            true,
            &[
                "pipeline_selection.json",
                "report.html",
                "timeline.perfetto.json",
            ],
        ),
        (spec.verify.is_some(), &OUTPUTS),
        (options.critical_cycle, &["critical_cycle.json"]),
        (options.dataflow, &["dataflow.json", "dataflow.dot"]),
        (options.dump_ir, &dumps),
    ];
    let wanted = groups.into_iter().filter(|(wanted, _)| *wanted);
    wanted
        .flat_map(|(_, names)| names.iter().copied())
        .collect()
}
