//! How each operator of the float graph is quantised.

use kiln_pim_model::graph::{self, Reduction, Slide, Table, Window};

use super::format::{Format, LEVELS_16};
use super::function::Fitter;
use super::network::{Element, Grid, NodeId, Op, Operand, ValueId};
use super::program::Arithmetic::{Add, Multiply};
use super::program::Expression;
use super::sum::{Sum, Term, TermBits, UNLIMITED};
use super::widths::uses_crossbars;
use super::{Quantiser, State, weights};

/// A pending sum takes in no more terms than this, which bounds a program's length.
const MOST_TERMS: usize = 8;
/// Nor does it pass through more nodes than this.
const LONGEST_CHAIN: usize = 8;

impl<'a> Quantiser<'a> {
    pub(super) fn add_node(&mut self, node: &'a graph::Node) {
        let depths = node.inputs.iter().map(|it| self.depths[it.source.index()]);
        let depth = depths.max().unwrap_or(0) + 1;
        self.depths[node.output.index()] = depth;
        let (sum, name) = match &node.op {
            graph::Op::Conv(conv) => (self.conv(node, conv), &*node.name),
            &graph::Op::Pool(Reduction::Sum, windows) => {
                (self.sum_pool(node, windows), &*node.name)
            }
            graph::Op::Linear { factors, offset } => self.linear(node, factors, offset),
            graph::Op::Multiply => self.multiply(node),
            graph::Op::Function(function) => {
                let (argument, name) = self.absorb(&node.inputs[0], &node.name);
                let (input, output) =
                    (self.ranges(node.inputs[0].source), self.ranges(node.output));
                let format = self.formats.stored(node.output);
                (
                    Fitter {
                        function,
                        input,
                        output,
                        format,
                    }
                    .apply(argument),
                    name,
                )
            }
            _ => return self.add_stored_node(node),
        };
        let chain = node
            .inputs
            .iter()
            .map(|it| match self.states[it.source.index()] {
                State::Consumed => self.chains[it.source.index()] + 1,
                _ => 0,
            });
        let chain = chain.max().unwrap_or(0);
        self.chains[node.output.index()] = chain;
        let is_long = sum.terms.len() > MOST_TERMS || chain >= LONGEST_CHAIN;
        self.states[node.output.index()] = State::Pending(sum, name);
        if is_long {
            self.stored(node.output);
        }
    }

    fn add_stored_node(&mut self, node: &'a graph::Node) {
        let mut limits = UNLIMITED;
        let value = match node.op {
            graph::Op::Clip { min, max } => {
                let (mut sum, name) = self.absorb(&node.inputs[0], &node.name);
                limits = [min, max].map(f64::from);
                sum.limits = limits;
                self.round(
                    sum,
                    name,
                    node.output,
                    self.formats.stored(node.output),
                    true,
                )
            }
            graph::Op::MatMul => self.mat_mul(node),
            graph::Op::Concat { axis } => self.concat(node, axis),
            graph::Op::Reduce(reduction) => self.reduce(node, reduction),
            graph::Op::Pool(reduction, windows) => {
                let (input, grid) = self.window_input(node);
                limits = self.limits[node.inputs[0].source.index()];
                let element = self.network.element(&input);
                self.push_for(
                    node,
                    Op::Pool(reduction, windows),
                    vec![input],
                    element,
                    grid,
                )
            }
            _ => unreachable!("the other operators leave a pending sum"),
        };
        self.name_as(value, node.output, limits);
    }

    fn push_for(
        &mut self,
        node: &graph::Node,
        op: Op,
        inputs: Vec<Operand>,
        element: Element,
        grid: Grid,
    ) -> ValueId {
        self.push(
            &node.name,
            op,
            inputs,
            (self.graph.shape(node.output), element),
            grid,
        )
    }

    fn required(&self, node: &graph::Node) -> Format {
        self.formats
            .required(node)
            .expect("the node is not elementwise")
    }

    /// A window mixes pixels, so they must share their scales.
    fn window_input(&mut self, node: &'a graph::Node) -> (Operand, Grid) {
        let suits = |grid: &Grid, _| grid.scale.is_per_channel() && grid.offset.is_per_channel();
        self.operand(node, &node.inputs[0], self.required(node), suits)
    }

    fn slide(&self, node: &graph::Node, windows: [Window; 2]) -> Slide {
        Slide::new(
            windows,
            &node.inputs[0].view.dims,
            self.graph.shape(node.output),
        )
    }

    /// Adds a node that accumulates, whose sums stand for `term` and `offset`.
    fn accumulation(
        &mut self,
        node: &graph::Node,
        op: Op,
        input: Operand,
        term: Term,
        offset: Table<f64>,
    ) -> Sum {
        let bound = term.largest_bound() as i32;
        let mut sum = Sum::new(vec![term], offset);
        let (term, offset) = sum.only_term().expect("it was made of one term");
        let grid = Grid {
            scale: term.factor.clone(),
            offset,
            range: [-bound, bound],
        };
        let sums = self.push_for(node, op, vec![input], Element::Int32, grid);
        sum.terms[0].integers = Expression::whole(sums, self.graph.shape(node.output));
        sum
    }

    fn conv(&mut self, node: &'a graph::Node, conv: &graph::Conv) -> Sum {
        let (input, grid) = self.window_input(node);
        let graph::Operand { source, view } = &node.inputs[0];
        let means = self.ranges(*source).means();
        let means =
            Some(means.through(view, self.graph.shape(*source))).filter(Table::is_per_channel);
        let slide = self.slide(node, conv.windows);
        let bits = self
            .weight_bits
            .get(source)
            .filter(|_| uses_crossbars(node))
            .map_or(8, |&it| it);
        let covariances = self
            .covariances
            .get(&node.output)
            .map_or(&[][..], Vec::as_slice);
        let rounded = weights::round(
            conv,
            slide,
            (&grid, means.as_ref().unwrap_or(&grid.offset)),
            bits,
            covariances,
        );
        if uses_crossbars(node) {
            self.note_layer(node, &input, &rounded);
        }
        let term = Term {
            integers: Expression::Input(input.clone()),
            bound: rounded.bound,
            factor: rounded.factor,
            centre: rounded.centre,
            typical: Table::scalar(0.0),
        };
        self.accumulation(node, Op::Conv(rounded.conv), input, term, rounded.offset)
    }

    /// Records what the convolution that is about to be added costs, and how much its errors matter.
    fn note_layer(&mut self, node: &graph::Node, input: &Operand, rounded: &weights::Rounded) {
        let (gains, element) = (
            self.sensitivity.of(node.output).total(),
            self.network.element(input),
        );
        let weighted =
            |variances: &[f64]| gains.iter().zip(variances).map(|(a, b)| a * b).sum::<f64>();
        let steps = rounded.factor.map(|it| it * it).expanded(&[gains.len()]);
        let weights = rounded.conv.weights.len() as f64;
        let bits = element.bits() + rounded.conv.precision.weight_bits;
        let layer = self.layers.entry(node.inputs[0].source).or_default();
        layer.nodes.push(NodeId::new(self.network.nodes.len()));
        layer.weights += weights;
        layer.rounding_noise += weighted(&rounded.variances);
        layer.converter_noise +=
            weighted(&steps) * weights / gains.len() as f64 * 4_f64.powi(bits.into());
        layer.work = (input.view.elements() * element.bytes()) as f64;
    }

    fn sum_pool(&mut self, node: &'a graph::Node, windows: [Window; 2]) -> Sum {
        let ((input, grid), slide) = (self.window_input(node), self.slide(node, windows));
        let taps = weights::over_taps(slide, &[0.0], |_, _| 1.0);
        let most = taps.values().iter().copied().fold(1.0, f64::max);
        let (bound, offset) = (
            most * grid.bound(),
            taps.zip(&grid.offset, |taps, offset| taps * offset),
        );
        let distance = self
            .ranges(node.output)
            .means()
            .zip(&grid.offset, |mean, offset| mean - most * offset);
        let typical = distance.zip(&grid.scale, |distance, scale| {
            (distance / scale).clamp(-bound, bound)
        });
        let term = Term {
            typical,
            ..Term::new(Expression::Input(input.clone()), bound, grid.scale)
        };
        self.accumulation(node, Op::Pool(Reduction::Sum, windows), input, term, offset)
    }

    fn mat_mul(&mut self, node: &'a graph::Node) -> ValueId {
        let format = self.required(node);
        let mut operand = |k: usize| {
            self.operand(node, &node.inputs[k], format, |_, own| {
                own == format.element()
            })
        };
        let ((a, a_grid), (b, b_grid)) = (operand(0), operand(1));
        let bound = (a_grid.bound() * b_grid.bound() * a.view.row().0 as f64) as i32;
        let grid = Grid {
            scale: a_grid.scale.zip(&b_grid.scale, |a, b| a * b),
            offset: Table::scalar(0.0),
            range: [-bound, bound],
        };
        self.push_for(node, Op::MatMul, vec![a, b], Element::Int32, grid)
    }

    fn reduce(&mut self, node: &'a graph::Node, reduction: Reduction) -> ValueId {
        let (input, mut grid) =
            self.operand(node, &node.inputs[0], self.required(node), |_, _| true);
        let (count, mut element) = (input.view.row().0, self.network.element(&input));
        if reduction == Reduction::Sum {
            grid.offset = grid.offset.map(|offset| offset * count as f64);
            grid.range = grid.range.map(|end| end * count as i32);
            element = Element::Int32;
        }
        self.push_for(node, Op::Reduce(reduction), vec![input], element, grid)
    }

    /// Each part keeps its own scales. Only their widths must agree.
    fn concat(&mut self, node: &'a graph::Node, axis: usize) -> ValueId {
        let mut element = |input: &graph::Operand| {
            let stored = self.stored(input.source);
            self.network.values[stored].element
        };
        let elements = Vec::from_iter(node.inputs.iter().map(&mut element));
        let wanted = self.formats.stored(node.output).at_most(LEVELS_16);
        let (format, element) = match elements.iter().all(|it| *it == elements[0]) {
            true => (Format::per_channel(i32::MAX), elements[0]),
            false => (
                Format {
                    is_uniform: false,
                    is_symmetric: false,
                    ..wanted
                },
                wanted.element(),
            ),
        };
        let parts = node
            .inputs
            .iter()
            .map(|input| self.operand(node, input, format, |_, own| own == element));
        let (inputs, grids): (Vec<Operand>, Vec<Grid>) = parts.unzip();
        let joined = |table: fn(&Grid) -> &Table<f64>| {
            let parts = grids
                .iter()
                .zip(&inputs)
                .map(|(grid, it)| (table(grid).clone(), &*it.view.dims));
            Table::concat(&Vec::from_iter(parts), axis)
        };
        let ranges = grids.iter().map(|grid| grid.range);
        let grid = Grid {
            scale: joined(|grid| &grid.scale),
            offset: joined(|grid| &grid.offset),
            range: ranges.fold(grids[0].range, |a, b| [a[0].min(b[0]), a[1].max(b[1])]),
        };
        self.push_for(node, Op::Concat { axis }, inputs, element, grid)
    }

    /// Each input as a sum. Only the deepest is left pending, so that what waits for it is narrow,
    /// and so that a program reads at most one node's accumulations.
    fn sums(&mut self, node: &'a graph::Node) -> (Vec<Sum>, &'a str) {
        let depth = |k: &usize| self.depths[node.inputs[*k].source.index()];
        let (deepest, mut name) = ((0..node.inputs.len()).max_by_key(depth), &*node.name);
        let sum = |(k, input): (usize, &graph::Operand)| match Some(k) == deepest {
            true => {
                let absorbed = self.absorb(input, &node.name);
                name = absorbed.1;
                absorbed.0
            }
            false => self.read(input),
        };
        (node.inputs.iter().enumerate().map(sum).collect(), name)
    }

    fn linear(
        &mut self,
        node: &'a graph::Node,
        factors: &[Table<f32>],
        offset: &Table<f32>,
    ) -> (Sum, &'a str) {
        let (mut sums, name) = self.sums(node);
        if node.op.is_copy() {
            return (sums.remove(0), name);
        }
        let scaled = sums
            .into_iter()
            .zip(factors)
            .map(|(sum, it)| sum.scaled(&it.map(f64::from)));
        (
            scaled.fold(Sum::new(Vec::new(), offset.map(f64::from)), Sum::plus),
            name,
        )
    }

    fn multiply(&mut self, node: &'a graph::Node) -> (Sum, &'a str) {
        let (mut sums, name) = self.sums(node);
        let second = sums.remove(1);
        let a = self.factor(sums.remove(0), &node.inputs[0], f64::from(u16::MAX) + 1.0);
        let room = (f64::from(i32::MAX) / a.largest_bound().max(1.0)).floor();
        let b = match node.inputs[0] == node.inputs[1] && a.largest_bound() <= room {
            true => a.clone(),
            false => self.factor(second, &node.inputs[1], room),
        };
        let bound = a.largest_bound() * b.largest_bound();
        let factor = a.factor.zip(&b.factor, |a, b| a * b);
        let product = Term::new(a.integers.binary(Multiply, b.integers), bound, factor);
        (Sum::new(vec![product], Table::scalar(0.0)), name)
    }

    /// The sum as one term without an offset, whose integers stay within `room`. That is at least
    /// what 16 bits hold.
    fn factor(&self, sum: Sum, operand: &graph::Operand, room: f64) -> Term {
        if let Some((term, offset)) = sum.only_term() {
            let zero = offset.zip(&term.factor, |offset, factor| offset / factor);
            let bound = zero
                .values()
                .iter()
                .fold(0.0, |most: f64, it| it.abs().round().max(most))
                + term.largest_bound();
            if bound <= room
                && zero
                    .values()
                    .iter()
                    .all(|it| (it - it.round()).abs() < 0.01)
            {
                let integers = term
                    .integers
                    .clone()
                    .with(Add, zero.map(|it| it.round() as i32));
                return Term::new(integers, bound, term.factor.clone());
            }
        }
        let format = Format::per_channel(LEVELS_16).symmetric();
        let grid = self.ranges(operand.source).grid(format, sum.limits, false);
        let grid = grid.through(&operand.view, self.graph.shape(operand.source));
        Term::new(sum.round(&grid, TermBits(21)), grid.bound(), grid.scale)
    }
}
