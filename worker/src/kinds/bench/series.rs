//! What tells a benchmark from others whose files have the same names.

use kiln_proto::v1::JobSpec;
use kiln_proto::v1::job_spec::Kind;
use prost::Message;
use serde_json::json;

use crate::kinds::short_digest;

/// What a job measures.
#[derive(Default)]
pub struct Subject {
    /// Where the submitter keeps its files.
    folder: String,
    /// As in a measurement.
    pub workload: String,
    /// Likewise.
    pub content: String,
}

impl Subject {
    pub fn of(spec: &JobSpec) -> Self {
        let inputs = spec.inputs().unwrap_or_default();
        let contents = inputs.iter().map(|input| input.blob.digest.to_string());
        let mut content = String::new();
        let (folder, workload) = match &spec.kind {
            Some(Kind::GatherBench(bench)) => (&*bench.folder, contents.collect()),
            Some(Kind::Rollout(rollout)) => (&*rollout.folder, contents.collect()),
            Some(Kind::Model(model)) => (&*model.folder, contents.collect()),
            // Its command pairs two runs even if their inputs were built anew.
            Some(Kind::Tool(tool)) => {
                let names = Vec::from_iter(tool.inputs.iter().map(|file| &file.name));
                let command = json!([tool.tool, tool.args, names]).to_string();
                let files = tool
                    .inputs
                    .iter()
                    .flat_map(Message::encode_length_delimited_to_vec);
                content = short_digest(Vec::from_iter(command.bytes().chain(files)));
                ("", command)
            }
            _ => ("", String::new()),
        };
        Self {
            folder: folder.to_owned(),
            workload: short_digest(workload),
            content,
        }
    }

    /// The name of its series.
    pub fn name(&self, benchmark: &str) -> String {
        match self.folder.as_str() {
            "" => benchmark.to_owned(),
            folder => format!("{benchmark} in {folder}"),
        }
    }
}
