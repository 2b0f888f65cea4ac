//! What a report says of the model, whether that is one program or several.

use kiln_pim_device::Device;
use kiln_pim_machine::bundle::{FinalOperation, OutputSource};
use kiln_pim_model::graph::Graph;
use serde::{Deserialize, Serialize};

use super::{DeviceReport, Layers, device};
use crate::evaluate::Evaluation;
use crate::job::Job;
use crate::quantise::network::{Element, Network};
use crate::verify::Verification;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Origin {
    pub model: String,
    pub calibration: CalibrationSource,
    pub timing_study: bool,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct CalibrationSource {
    pub source: SampleSource,
    pub samples: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SampleSource {
    File,
    Seeded,
    None,
}

#[derive(Serialize)]
pub(crate) struct Findings {
    pub target: Option<String>,
    pub chip: String,
    pub device: DeviceReport,
    device_settings: Device,
    pub host_ops: Vec<String>,
    pub wide_layers: Vec<String>,
    pub verification: Option<Verification>,
    pub evaluation: Option<Evaluation>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub layers: Layers,
}

impl Findings {
    /// A segment has no `graph`, since the host's part and these warnings are the whole chain's.
    pub(crate) fn new(job: &Job, network: &Network, graph: Option<&Graph>) -> Self {
        let labels = &job.options.labels;
        let warnings =
            graph.map(|_| [labels.warnings.clone(), device::warnings(job, network)].concat());
        Self {
            target: labels.target.clone(),
            chip: device::chip_in_words(job),
            device: DeviceReport::new(job, network),
            device_settings: job.options.device.clone(),
            layers: Layers::default(),
            host_ops: graph.map(host_ops).unwrap_or_default(),
            wide_layers: wide_layers(network),
            verification: None,
            evaluation: None,
            warnings: warnings.unwrap_or_default(),
        }
    }
}

fn wide_layers(network: &Network) -> Vec<String> {
    let on_crossbars = network
        .nodes
        .iter()
        .filter(|node| network.needs_crossbars(node));
    let wide = on_crossbars.filter(|node| network.element(&node.inputs[0]) != Element::Int8);
    let mut names = Vec::from_iter(wide.map(|node| node.name.clone()));
    names.dedup();
    names
}

fn host_ops(graph: &Graph) -> Vec<String> {
    let prefix = Some(graph.host.prefix_operators()).filter(|it| !it.is_empty());
    let prefix = prefix.map(|operators| format!("{} on the integer inputs", operators.join(", ")));
    let inputs =
        (graph.inputs.iter()).map(|port| format!("quantise and lay out input `{}`", port.name));
    let outputs = graph.host.interface.outputs.iter().flat_map(|output| {
        let source = match output.source {
            OutputSource::Region(_) => "dequantise",
            OutputSource::Constant(_) => "supply the constant",
        };
        let steps = output.steps.iter().map(|step| match step.operation {
            FinalOperation::Softmax => "Softmax on",
            FinalOperation::Top {
                k: 1,
                largest: true,
                indices: true,
                ..
            } => "ArgMax on",
            FinalOperation::Top {
                k: 1,
                indices: true,
                ..
            } => "ArgMin on",
            FinalOperation::Top { .. } => "TopK on",
        });
        [source]
            .into_iter()
            .chain(steps)
            .map(|what| format!("{what} output `{}`", output.name))
    });
    prefix.into_iter().chain(inputs).chain(outputs).collect()
}
