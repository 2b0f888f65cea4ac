//! How each operator of the float graph is quantised.

use kiln_pim_model::graph::{self, Source};

use super::Quantiser;
use super::fixed_point::{INT8_BOUND, Term};
use super::network::{Curve, Op, ValueId};
use super::sum::{Sum, times, widen};

const Q16_STEP: f32 = 1.0 / 65536.0;

impl<'a> Quantiser<'a> {
    pub(super) fn add_node(&mut self, node: &'a graph::Node) {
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
}
