//! Reads a request's model and samples. A fault in any of them shows before compiling starts.

use std::ops::Range;

use kiln_pim_machine::samples::{self, Sample};
use kiln_pim_model::graph::{Graph, Port};
use kiln_pim_model::{seeded_inputs, to_onnx_order, to_stored_order, zoo};

use crate::error::Error;
use crate::report::CalibrationSource;
use crate::request::{Model, Request, Samples};

/// Seeded calibration takes as many samples as make about this many input elements, within bounds.
const CALIBRATION_ELEMENTS: usize = 1 << 20;
const FEWEST_SEEDS: usize = 8;
/// Seeds below this calibrate, and those from it on verify.
const CALIBRATION_SEEDS: usize = 64;

pub struct Inputs {
    pub model: kiln_pim_model::Model,
    pub graph: Graph,
    /// In stored order.
    pub calibration: Vec<Sample>,
    pub calibration_source: CalibrationSource,
    /// In ONNX order.
    pub checks: Option<Vec<Sample>>,
}

impl Inputs {
    pub fn read(request: &Request) -> Result<Self, Error> {
        let limits = request.options.limits;
        let model = match &request.model {
            Model::File(path) => kiln_pim_model::Model::open(path, &limits.model)?,
            Model::Zoo(name) => {
                zoo::model(name).ok_or_else(|| Error::UnknownZooModel(name.clone()))?
            }
        };
        let graph = model.import(&limits.model)?;
        let read = |path| samples::read(path, &ports(&graph.inputs), limits.sample_bytes);
        let elements = graph
            .inputs
            .iter()
            .map(|port| graph.shape(port.tensor).elements())
            .sum::<usize>()
            .max(1);
        let (source, calibration) = match &request.calibration {
            Some(path) => ("file", read(path)?),
            None => (
                "seeded",
                seeded(
                    &graph,
                    0..(CALIBRATION_ELEMENTS / elements).clamp(FEWEST_SEEDS, CALIBRATION_SEEDS),
                ),
            ),
        };
        let checks = match &request.verify {
            Some(Samples::File(path)) => Some(read(path)?),
            Some(Samples::Seeded(count)) => {
                let most = limits.sample_bytes / (4 * elements as u64);
                if !(1..=most).contains(&(*count as u64)) {
                    return Err(Error::Option(format!(
                        "{count} seeded samples were asked for; give a number from 1 to {most}"
                    )));
                }
                Some(seeded(&graph, CALIBRATION_SEEDS..CALIBRATION_SEEDS + count))
            }
            None => None,
        };
        let calibration: Vec<Sample> = calibration
            .into_iter()
            .map(|sample| stored(&graph, &sample))
            .collect();
        let calibration_source = CalibrationSource {
            source,
            samples: calibration.len(),
        };
        Ok(Self {
            model,
            graph,
            calibration,
            calibration_source,
            checks,
        })
    }
}

pub fn ports(ports: &[Port]) -> Vec<samples::Port<'_>> {
    ports
        .iter()
        .map(|port| samples::Port {
            name: &port.name,
            shape: &port.dims,
        })
        .collect()
}

/// A sample in ONNX order, laid out as the graph stores it.
pub fn stored(graph: &Graph, sample: &Sample) -> Sample {
    sample
        .iter()
        .zip(&graph.inputs)
        .map(|(values, port)| to_stored_order(values, graph.shape(port.tensor), port.order))
        .collect()
}

fn seeded(graph: &Graph, seeds: Range<usize>) -> Vec<Sample> {
    let sample = |seed| {
        let inputs = seeded_inputs(graph, seed as u64)
            .into_iter()
            .zip(&graph.inputs);
        inputs
            .map(|(values, port)| to_onnx_order(&values, graph.shape(port.tensor), port.order))
            .collect()
    };
    seeds.map(sample).collect()
}
