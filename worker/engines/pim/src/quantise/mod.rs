//! Pass 2: from the float graph to 8-bit weights and activations with 32-bit sums.
//!
//! Linear operators are not computed one by one. Each extends a pending [`Sum`], which is rounded
//! to 8 bits only when something else needs it. A convolution, its residual addition and its Relu
//! thus become one convolution and one rescale.

mod calibrate;
mod fixed_point;
pub mod network;
pub mod reference;
mod sum;

use kiln_pim_model::graph::{self, Graph, Shape, Source, TensorId};

pub use calibrate::{Calibration, NotFinite};
use fixed_point::{ConvTerm, Expression, INT8_BOUND, Term};
use network::{Conv, Curve, Element, Network, Node, NodeId, Op, Value, ValueId};
use sum::{Sum, times, widen};

const Q16_STEP: f32 = 1.0 / 65536.0;
const UNBOUNDED: (f32, f32) = (f32::NEG_INFINITY, f32::INFINITY);

pub fn quantise(graph: &Graph, calibration: &Calibration) -> Network {
    let mut readers = vec![0; graph.tensors.len()];
    let read = graph.nodes.iter().flat_map(|node| &node.inputs);
    for tensor in read.chain(graph.outputs.iter().map(|port| &port.tensor)) {
        readers[tensor.index()] += 1;
    }
    let mut quantiser = Quantiser {
        graph,
        calibration,
        network: Network::default(),
        readers,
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

    fn add_node(&mut self, node: &'a graph::Node) {
        let depth = node
            .inputs
            .iter()
            .map(|input| self.depths[input.index()])
            .max();
        self.depths[node.output.index()] = depth.unwrap_or(0) + 1;
        let (name, shape) = (node.name.as_str(), self.graph.shape(node.output));
        let value = match &node.op {
            graph::Op::Clip { min, max } => {
                let sum = self.absorb(node.inputs[0], name);
                self.round(sum, node.output, (*min, *max))
            }
            &graph::Op::MaxPool { rows, columns } => {
                let input = self.int8(node.inputs[0]);
                let scales = self.network.values[input].scales.clone();
                self.push(
                    name,
                    Op::MaxPool { rows, columns },
                    vec![input],
                    shape,
                    scales,
                )
            }
            graph::Op::Concat => {
                let inputs: Vec<_> = node.inputs.iter().map(|&input| self.int8(input)).collect();
                let scales = inputs
                    .iter()
                    .flat_map(|&v| &self.network.values[v].scales)
                    .copied()
                    .collect();
                self.push(name, Op::Concat, inputs, shape, scales)
            }
            graph::Op::Rearrange(sources) => self.rearrange(node, sources),
            graph::Op::Conv(conv) => {
                let input = self.int8(node.inputs[0]);
                return self.defer(node, Sum::of_conv(name, conv, input, node.inputs[0]));
            }
            graph::Op::Linear { factors, offset } => {
                let sum = self.linear(node, factors, offset);
                return self.defer(node, sum);
            }
            graph::Op::AveragePool {
                rows,
                columns,
                divisors,
            } => {
                let input = self.int8(node.inputs[0]);
                let shares = divisors.iter().map(|&divisor| 1.0 / f64::from(divisor));
                let shares: Vec<_> = shares
                    .flat_map(|s| std::iter::repeat_n(s, shape.channels))
                    .collect();
                let factors = times(&self.steps(input), &shares);
                let op = Op::SumPool {
                    rows: *rows,
                    columns: *columns,
                };
                let sums = self.push(name, op, vec![input], shape, Vec::new());
                let bound = INT8_BOUND * (rows.kernel * columns.kernel) as f64;
                return self.defer(node, Sum::of(name, sums, Term { factors, bound }));
            }
            graph::Op::Multiply => {
                let (left, right) = (self.int8(node.inputs[0]), self.int8(node.inputs[1]));
                let factors = times(&self.steps(left), &self.steps(right));
                let products = self.push(name, Op::Product, vec![left, right], shape, Vec::new());
                let bound = INT8_BOUND * INT8_BOUND;
                return self.defer(node, Sum::of(name, products, Term { factors, bound }));
            }
            graph::Op::LeakyRelu { slope } => {
                // slope * x + (1 - slope) * relu(x)
                let input = self.int8(node.inputs[0]);
                let scales = self.network.values[input].scales.clone();
                let positive = self.rescale(self.plain(input, name), shape, scales, Some((0, 127)));
                let mut sum = self.plain(input, name).scaled(&[f64::from(*slope)]);
                sum.add(self.plain(positive, name).scaled(&[f64::from(1.0 - slope)]));
                return self.defer(node, sum);
            }
            graph::Op::Sigmoid => return self.curve(node, Curve::Sigmoid),
            graph::Op::Tanh => return self.curve(node, Curve::Tanh),
        };
        self.name_as(value, node.output);
    }

    fn defer(&mut self, node: &graph::Node, sum: Sum<'a>) {
        self.pending[node.output.index()] = Some(sum);
    }

    /// Extends the deepest input's pending sum. The others are rounded first, so that only 8-bit
    /// values wait for the deepest.
    fn linear(
        &mut self,
        node: &'a graph::Node,
        factors: &[graph::Factors],
        offset: &[f32],
    ) -> Sum<'a> {
        let channels = self.graph.shape(node.output).channels;
        let deepest = (0..node.inputs.len()).max_by_key(|&k| self.depths[node.inputs[k].index()]);
        let mut sum = Sum::constant(&node.name, widen(offset));
        for (k, (&input, factors)) in node.inputs.iter().zip(factors).enumerate() {
            // A factor that varies over the image cannot become part of a convolution's weights.
            let part = if Some(k) == deepest && factors.len() <= channels {
                self.absorb(input, &node.name)
            } else {
                let value = self.int8(input);
                self.plain(value, &node.name)
            };
            sum.add(part.scaled(&widen(factors)));
        }
        sum
    }

    fn curve(&mut self, node: &'a graph::Node, curve: Curve) {
        let shape = self.graph.shape(node.output);
        let input = self.int8(node.inputs[0]);
        let argument = self.rescale(
            self.plain(input, &node.name),
            shape,
            vec![Q16_STEP; shape.channels],
            None,
        );
        let result = self.push(
            &node.name,
            Op::Curve(curve),
            vec![argument],
            shape,
            Vec::new(),
        );
        let term = Term {
            factors: vec![f64::from(Q16_STEP)],
            bound: f64::from(1.0 / Q16_STEP),
        };
        self.defer(node, Sum::of(&node.name, result, term));
    }

    /// Moving bytes is exact if each output channel draws on one scale. Where one does not,
    /// all inputs are first brought to a common scale.
    fn rearrange(&mut self, node: &'a graph::Node, sources: &[Source]) -> ValueId {
        let shape = self.graph.shape(node.output);
        let mut inputs: Vec<_> = node.inputs.iter().map(|&input| self.int8(input)).collect();
        let all_scales = inputs
            .iter()
            .flat_map(|&input| &self.network.values[input].scales);
        let coarsest = all_scales.copied().fold(f32::MIN_POSITIVE, f32::max);
        let mut scales = vec![None; shape.channels];
        let consistent = sources.iter().enumerate().all(|(i, source)| match *source {
            Source::Zero => true,
            Source::Element { input, offset } => {
                let from = &self.network.values[inputs[input as usize]].scales;
                let scale = from[offset as usize % from.len()];
                *scales[i % shape.channels].get_or_insert(scale) == scale
            }
        });
        if !consistent {
            scales.fill(None);
            for input in &mut inputs {
                let shape = self.network.shape(*input);
                let sum = self.plain(*input, &node.name);
                *input = self.rescale(
                    sum,
                    shape,
                    vec![coarsest; shape.channels],
                    Some((-128, 127)),
                );
            }
        }
        let scales = scales
            .into_iter()
            .map(|scale| scale.unwrap_or(coarsest))
            .collect();
        self.push(
            &node.name,
            Op::Rearrange(sources.to_vec()),
            inputs,
            shape,
            scales,
        )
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
