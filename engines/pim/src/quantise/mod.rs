//! Pass 2: from the float graph to 8-bit weights and activations with 32-bit sums.
//!
//! Linear operators are not computed one by one. Each extends a pending [`Sum`], which is rounded
//! to 8 bits only when something else needs it. A convolution, its residual addition and its Relu
//! thus become one convolution and one rescale.

mod calibrate;
mod fixed_point;
pub(crate) mod network;
mod operators;
pub(crate) mod reference;
mod sum;

use kiln_pim_model::graph::{self, Graph, Shape, TensorId};

pub(crate) use calibrate::{Calibration, NotFinite};
use fixed_point::{ConvTerm, Expression, INT8_BOUND, Term};
use network::{Conv, Element, Network, Node, NodeId, Op, Value, ValueId};
use sum::{Sum, widen};

const UNBOUNDED: (f32, f32) = (f32::NEG_INFINITY, f32::INFINITY);

pub(crate) fn quantise(graph: &Graph, calibration: &Calibration) -> Network {
    let mut quantiser = Quantiser {
        graph,
        calibration,
        network: Network::default(),
        readers: graph.reader_counts(),
        depths: vec![0; graph.tensors.len()],
        pending: graph.tensors.iter().map(|_| None).collect(),
        rounded: vec![None; graph.tensors.len()],
    };
    for port in &graph.inputs {
        quantiser.add_input(port);
    }
    for node in &graph.nodes {
        quantiser.add_node(node);
    }
    for port in &graph.outputs {
        quantiser.add_output(port);
    }
    quantiser.network
}

struct Quantiser<'a> {
    graph: &'a Graph,
    calibration: &'a Calibration,
    network: Network,
    /// The remaining vectors are indexed by float tensor.
    readers: Vec<usize>,
    depths: Vec<usize>,
    pending: Vec<Option<Sum<'a>>>,
    rounded: Vec<Option<ValueId>>,
}

impl<'a> Quantiser<'a> {
    fn add_input(&mut self, port: &graph::Port) {
        let id = ValueId::new(self.network.values.len());
        self.network.values.push(Value {
            name: port.name.clone(),
            shape: self.graph.shape(port.tensor),
            element: Element::Int8,
            scales: self.scales_of(port.tensor),
            original: Some(port.tensor),
            producer: None,
        });
        self.rounded[port.tensor.index()] = Some(id);
        self.network.inputs.push((port.clone(), id));
    }

    fn add_output(&mut self, port: &graph::Port) {
        let value = self.int8(port.tensor);
        let Value { shape, scales, .. } = self.network.values[value].clone();
        let exported = self.push(&port.name, Op::Export, vec![value], shape, scales);
        self.network.outputs.push((port.clone(), exported));
    }

    /// The tensor as a sum that its only reader may extend, or else as its 8-bit value.
    fn absorb(&mut self, tensor: TensorId, reader: &'a str) -> Sum<'a> {
        if self.readers[tensor.index()] == 1
            && let Some(sum) = self.pending[tensor.index()].take()
        {
            return sum;
        }
        let value = self.int8(tensor);
        self.plain(value, reader)
    }

    /// The tensor's 8-bit value, rounding its pending sum on first use.
    fn int8(&mut self, tensor: TensorId) -> ValueId {
        if let Some(sum) = self.pending[tensor.index()].take() {
            let value = self.round(sum, tensor, UNBOUNDED);
            self.name_as(value, tensor);
        }
        self.rounded[tensor.index()].expect("nodes are in dependency order")
    }

    fn name_as(&mut self, value: ValueId, tensor: TensorId) {
        self.network.values[value]
            .name
            .clone_from(&self.graph.tensors[tensor.index()].name);
        self.network.values[value].original = Some(tensor);
        self.rounded[tensor.index()] = Some(value);
    }

    /// Rounds `sum`, limited to `min..=max`, to the 8-bit form of `tensor`.
    fn round(&mut self, sum: Sum<'a>, tensor: TensorId, (min, max): (f32, f32)) -> ValueId {
        let shape = self.graph.shape(tensor);
        let mut scales = self.scales_of(tensor);
        let expression = self.expression(&sum, shape);
        for (channel, scale) in scales.iter_mut().enumerate() {
            *scale = scale.max(expression.finest_scale(channel) as f32);
        }
        // The chip clamps all channels at the same integers, so they may differ in scale only
        // if each bound means the same integer in all of them.
        let bounds = |scale: f32| ((min / scale).round() as i8, (max / scale).round() as i8);
        if scales
            .iter()
            .any(|&scale| bounds(scale) != bounds(scales[0]))
        {
            let coarsest = scales.iter().copied().fold(0.0, f32::max);
            scales.fill(coarsest);
        }
        let clamp = bounds(scales[0]);
        self.rescale(sum, shape, scales, Some(clamp))
    }

    fn rescale(
        &mut self,
        sum: Sum<'a>,
        shape: Shape,
        scales: Vec<f32>,
        clamp: Option<(i8, i8)>,
    ) -> ValueId {
        let mut solution = self.expression(&sum, shape).solve(&scales);
        solution.rescale.clamp = clamp;
        let mut inputs = Vec::new();
        if let Some(pending) = &sum.conv {
            let graph::Conv {
                rows,
                columns,
                groups,
                ..
            } = *pending.conv;
            let conv = Conv {
                rows,
                columns,
                groups,
                weights: solution.weights,
            };
            inputs.push(self.push(
                pending.name,
                Op::Conv(conv),
                vec![pending.input],
                shape,
                Vec::new(),
            ));
        }
        inputs.extend(sum.terms.iter().map(|(value, _)| value));
        let scales = if clamp.is_some() { scales } else { Vec::new() };
        self.push(
            sum.name,
            Op::Rescale(solution.rescale),
            inputs,
            shape,
            scales,
        )
    }

    fn expression<'s>(&'s self, sum: &'s Sum<'a>, shape: Shape) -> Expression<'s> {
        let conv = sum.conv.as_ref().map(|pending| ConvTerm {
            conv: pending.conv,
            factors: pending.factors.clone(),
            input_scales: &self.network.values[pending.input].scales,
            input_means: self.calibration.means(pending.float_input),
        });
        let terms = sum.terms.iter().map(|(_, term)| term.clone()).collect();
        Expression {
            channels: shape.channels,
            conv,
            terms,
            offset: sum.offset.clone(),
        }
    }

    fn plain(&self, value: ValueId, name: &'a str) -> Sum<'a> {
        Sum::of(
            name,
            value,
            Term {
                factors: self.steps(value),
                bound: INT8_BOUND,
            },
        )
    }

    fn steps(&self, value: ValueId) -> Vec<f64> {
        widen(&self.network.values[value].scales)
    }

    fn scales_of(&self, tensor: TensorId) -> Vec<f32> {
        self.calibration
            .ranges(tensor)
            .iter()
            .map(|range| range / 127.0)
            .collect()
    }

    /// Appends a node. Its result has 8 bits if it has scales, and else 32.
    fn push(
        &mut self,
        name: &str,
        op: Op,
        inputs: Vec<ValueId>,
        shape: Shape,
        scales: Vec<f32>,
    ) -> ValueId {
        let output = ValueId::new(self.network.values.len());
        self.network.values.push(Value {
            name: format!("{name}:{}", op.name()),
            shape,
            element: if scales.is_empty() {
                Element::Int32
            } else {
                Element::Int8
            },
            scales,
            original: None,
            producer: Some(NodeId::new(self.network.nodes.len())),
        });
        self.network.nodes.push(Node {
            name: name.to_owned(),
            op,
            inputs,
            output,
        });
        output
    }
}
