//! What tells a benchmark from others whose files have the same names.

use kiln_proto::Spec;
use kiln_proto::v1::ToolSpec;
use prost::Message;
use serde_json::json;

use crate::runner::short_digest;

/// What a job measures.
pub(crate) struct Subject {
    /// Where the submitter keeps its files.
    folder: String,
    /// As in a measurement.
    pub workload: String,
    /// Likewise.
    pub content: String,
}

impl Subject {
    /// For a job that measures its input files, which the submitter keeps in `folder`.
    pub(crate) fn of_inputs(spec: &impl Spec, folder: &str) -> Self {
        let inputs = spec.inputs().unwrap_or_default();
        let contents = inputs.iter().map(|input| input.blob.digest.to_string());
        Self {
            folder: folder.to_owned(),
            workload: short_digest(String::from_iter(contents)),
            content: String::new(),
        }
    }

    /// A tool's command pairs two runs even if their inputs were built anew.
    pub(crate) fn of_command(spec: &ToolSpec) -> Self {
        let names = Vec::from_iter(spec.inputs.iter().map(|file| &file.name));
        let mut command = json!([spec.tool, spec.args, names]).to_string();
        command.extend(spec.env.iter().map(|pair| json!(pair).to_string()));
        let files = spec
            .inputs
            .iter()
            .flat_map(Message::encode_length_delimited_to_vec);
        Self {
            folder: String::new(),
            content: short_digest(Vec::from_iter(command.bytes().chain(files))),
            workload: short_digest(command),
        }
    }

    /// The name of its series.
    pub(crate) fn name(&self, benchmark: &str) -> String {
        match self.folder.as_str() {
            "" => benchmark.to_owned(),
            folder => format!("{benchmark} in {folder}"),
        }
    }
}
