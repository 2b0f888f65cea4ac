//! The model's own inputs and outputs, and what the host does between them and the regions.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::samples::{Element, Port, Sample};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    pub inputs: Vec<Input>,
    /// An ONNX model from the integer and boolean inputs to some of the input regions, by name.
    /// Each other region has the name of the input that it holds.
    #[serde(skip)]
    pub prefix: Option<Arc<[u8]>>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub shape: Vec<usize>,
    pub element: Element,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub name: String,
    pub shape: Vec<usize>,
    pub source: OutputSource,
    /// Applied to the source, in order.
    pub steps: Vec<FinalStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputSource {
    /// An index into the output regions.
    Region(usize),
    Constant(Vec<f32>),
}

/// It takes the array as blocks of `extent x stride`, and works along the first of those axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FinalStep {
    pub extent: usize,
    pub stride: usize,
    pub operation: FinalOperation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum FinalOperation {
    Softmax,
    /// The `k` largest or smallest, in that order. ArgMax is the index of one.
    Top {
        k: usize,
        largest: bool,
        /// Of equal values, whether the last comes first.
        prefer_last: bool,
        indices: bool,
    },
}

impl Interface {
    pub fn input_ports(&self) -> Vec<Port<'_>> {
        let ports = self.inputs.iter().map(|input| Port {
            name: &input.name,
            shape: &input.shape,
            element: input.element,
        });
        ports.collect()
    }

    pub fn output_ports(&self) -> Vec<Port<'_>> {
        let outputs = self.outputs.iter();
        outputs
            .map(|it| Port::floats(&it.name, &it.shape))
            .collect()
    }

    /// The model's outputs, given the host's array for each output region.
    pub fn finish(&self, regions: &[Vec<f32>]) -> Sample {
        let finish = |output: &Output| {
            let source = match &output.source {
                OutputSource::Region(index) => regions[*index].clone(),
                OutputSource::Constant(values) => values.clone(),
            };
            (output.steps.iter()).fold(source, |values, step| step.apply(&values))
        };
        self.outputs.iter().map(finish).collect()
    }
}

impl Output {
    /// Whether it holds positions, which are right or wrong and have no error to measure.
    pub fn holds_indices(&self) -> bool {
        let mut operations = self.steps.iter().map(|step| step.operation);
        operations.any(|it| matches!(it, FinalOperation::Top { indices: true, .. }))
    }
}

impl FinalStep {
    pub fn over(shape: &[usize], axes: Range<usize>, operation: FinalOperation) -> Self {
        Self {
            stride: shape[axes.end..].iter().product(),
            extent: shape[axes].iter().product(),
            operation,
        }
    }

    /// How many elements it makes of so many, if it can take them.
    pub(super) fn result_size(&self, elements: usize) -> Option<usize> {
        let block = self.extent.checked_mul(self.stride)?;
        let fits = elements.checked_rem(block)? == 0 && (1..=self.extent).contains(&self.kept());
        fits.then(|| elements / self.extent * self.kept())
    }

    /// How many it keeps of each `extent`.
    pub fn kept(&self) -> usize {
        match self.operation {
            FinalOperation::Softmax => self.extent,
            FinalOperation::Top { k, .. } => k,
        }
    }

    fn apply(&self, values: &[f32]) -> Vec<f32> {
        let mut results = vec![0.0; values.len() / self.extent * self.kept()];
        let blocks = values.chunks(self.extent * self.stride);
        for (block, results) in blocks.zip(results.chunks_mut(self.kept() * self.stride)) {
            for first in 0..self.stride {
                let line = Vec::from_iter(block[first..].iter().step_by(self.stride).copied());
                let slots = results[first..].iter_mut().step_by(self.stride);
                for (slot, result) in slots.zip(self.operation.apply(&line)) {
                    *slot = result;
                }
            }
        }
        results
    }
}

impl FinalOperation {
    fn apply(self, line: &[f32]) -> Vec<f32> {
        let Self::Top {
            k,
            largest,
            prefer_last,
            indices,
        } = self
        else {
            let most = line.iter().copied().fold(f32::MIN, f32::max);
            let weights = line.iter().map(|value| f64::from(value - most).exp());
            let total: f64 = weights.clone().sum();
            return weights.map(|weight| (weight / total) as f32).collect();
        };
        let directed = |order: Ordering, reverse| if reverse { order.reverse() } else { order };
        let mut order = Vec::from_iter(0..line.len());
        order.sort_by(|&a, &b| {
            let by_value = (line[a] + 0.0).total_cmp(&(line[b] + 0.0));
            directed(by_value, largest).then(directed(a.cmp(&b), prefer_last))
        });
        let result = |&at: &usize| if indices { at as f32 } else { line[at] };
        order[..k].iter().map(result).collect()
    }
}
