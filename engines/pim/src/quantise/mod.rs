//! Pass 2: from the float graph to weights of 4 to 8 bits, activations of 8 or 16 bits, and 32-bit sums.
//!
//! Elementwise operators are not computed one by one. Each extends a pending [`Sum`], which is
//! rounded and stored only when something else needs it. A convolution, its residual addition and
//! its activation thus become one convolution and one elementwise program.

mod approximate;
mod calibrate;
mod covariance;
mod feedback;
mod format;
mod function;
pub(crate) mod network;
mod operators;
mod pieces;
mod precision;
pub(crate) mod program;
mod ranges;
pub(crate) mod reference;
mod sensitivity;
mod sum;
mod weights;
mod widths;

use std::collections::BTreeMap;

use kiln_pim_machine::samples::{self, Sample};
use kiln_pim_model::graph::{self, Graph, Reduction, Table, TensorId, View};
use rustc_hash::FxHashMap;

use crate::request::{Options, WeightBits};
pub(crate) use calibrate::Calibration;
pub(crate) use calibrate::CalibrationError;
use format::{Format, Formats, LEVELS_8, LEVELS_16};
use network::{Element, Grid, Network, Node, NodeId, Op, Operand, Value, ValueId};
use program::{Expression, Program};
use ranges::Ranges;
use sensitivity::Sensitivity;
use sum::{Sum, TermBits, UNLIMITED};

/// `calibration` was measured on `samples`.
pub(crate) fn quantise(
    graph: &Graph,
    calibration: &Calibration,
    samples: &[Sample],
    tolerable_error: f64,
    options: &Options,
) -> Network {
    let (sensitivity, fewest) = (
        &Sensitivity::measure(graph, calibration, samples),
        options.weight_bits.fewest(),
    );
    let formats = &Formats::choose(graph, calibration, sensitivity, tolerable_error, fewest < 8);
    let covariances = &match fewest {
        8 => FxHashMap::default(),
        _ => covariance::measure(graph, samples),
    };
    let with_bits = |weight_bits: &BTreeMap<TensorId, u8>| {
        let mut quantiser = Quantiser {
            graph,
            calibration,
            formats,
            sensitivity,
            covariances,
            weight_bits,
            layers: BTreeMap::new(),
            network: Network {
                interface: graph.host.interface.clone(),
                ..Network::default()
            },
            readers: graph.reader_counts(),
            depths: vec![0; graph.tensors.len()],
            chains: vec![0; graph.tensors.len()],
            states: vec![State::Consumed; graph.tensors.len()],
            limits: vec![UNLIMITED; graph.tensors.len()],
            copies: FxHashMap::default(),
        };
        graph
            .inputs
            .iter()
            .for_each(|port| quantiser.add_input(port));
        graph.nodes.iter().for_each(|node| quantiser.add_node(node));
        graph
            .outputs
            .iter()
            .for_each(|port| quantiser.add_output(port));
        (quantiser.network, quantiser.layers)
    };
    let inputs = graph.nodes.iter().flat_map(|node| &node.inputs);
    let (mut network, mut layers) = with_bits(&inputs.map(|it| (it.source, fewest)).collect());
    if let WeightBits::Within(error) = options.weight_bits {
        // The prediction takes errors at neighbouring pixels to be unrelated, so it is checked.
        let (coarsest, mut predicted) = (layers.clone(), error);
        for _ in 0..precision::MOST_TRIES {
            (network, layers) = with_bits(&precision::choose_bits(&coarsest, fewest, predicted));
            match precision::output_error(graph, &network, samples) {
                measured if measured > error => predicted *= (error / measured).min(0.8),
                _ => break,
            }
        }
    }
    precision::halve_rows(&mut network, layers, options.row_budget);
    network
}

/// What has become of a float tensor.
#[derive(Clone)]
enum State<'a> {
    /// With the name of the node that the work is put down to.
    Pending(Sum, &'a str),
    Stored(ValueId),
    /// Its only reader has taken over its sum, or it is yet to be made.
    Consumed,
}

struct Quantiser<'a> {
    graph: &'a Graph,
    calibration: &'a Calibration,
    sensitivity: &'a Sensitivity,
    formats: &'a Formats,
    /// By a convolution's output.
    covariances: &'a FxHashMap<TensorId, Vec<covariance::Block>>,
    /// By a convolution's input.
    weight_bits: &'a BTreeMap<TensorId, u8>,
    layers: precision::Layers,
    network: Network,
    /// The remaining vectors are indexed by float tensor.
    readers: Vec<usize>,
    depths: Vec<usize>,
    /// How many nodes each pending one has passed through.
    chains: Vec<usize>,
    states: Vec<State<'a>>,
    /// What each stored one is known to stay within.
    limits: Vec<[f64; 2]>,
    /// Stored tensors in further formats.
    copies: FxHashMap<(TensorId, Format), ValueId>,
}

impl<'a> Quantiser<'a> {
    fn add_input(&mut self, port: &graph::Port) {
        let grid = self.input_grid(port);
        let id = ValueId::new(self.network.values.len());
        self.network.values.push(Value {
            name: port.name.clone(),
            shape: self.graph.shape(port.tensor).to_vec(),
            element: Element::holding(grid.range[1]),
            grid,
            original: Some(port.tensor),
            copy_of: None,
            producer: None,
        });
        self.states[port.tensor.index()] = State::Stored(id);
        self.network.inputs.push((port.clone(), id));
    }

    /// The host computes in single precision, and saturates to the whole width.
    fn input_grid(&self, port: &graph::Port) -> Grid {
        let mut inputs = self.graph.host.interface.inputs.iter();
        let input = inputs.find(|input| input.name == port.name);
        let exact = |offset| Grid {
            scale: Table::scalar(1.0),
            offset: Table::scalar(offset),
            range: [-LEVELS_8 - 1, LEVELS_8],
        };
        match input.map(|input| input.element) {
            Some(samples::Element::Int8) => exact(0.0),
            Some(samples::Element::Uint8) => exact(128.0),
            _ => {
                let format = self.formats.stored(port.tensor);
                let grid = self.ranges(port.tensor).grid(format, UNLIMITED, false);
                Grid {
                    scale: single(&grid.scale),
                    offset: single(&grid.offset),
                    range: [-format.levels - 1, format.levels],
                }
            }
        }
    }

    fn add_output(&mut self, port: &graph::Port) {
        let source = self
            .in_whole_numbers(port)
            .unwrap_or_else(|| self.stored(port.tensor));
        let Value {
            shape,
            element,
            grid,
            ..
        } = self.network.values[source].clone();
        let view = View::whole(&shape);
        let copy = Op::Elementwise(Program::default());
        let exported = self.push(
            &port.name,
            copy,
            vec![Operand { source, view }],
            (&shape, element),
            grid,
        );
        self.network.outputs.push((port.clone(), exported));
    }

    /// An output of an integer type in steps of 1, if 16 bits hold it so.
    fn in_whole_numbers(&mut self, port: &graph::Port) -> Option<ValueId> {
        if !port.is_integer || self.calibration.largest(port.tensor) > LEVELS_16 as f32 / 4.0 {
            return None;
        }
        let shape = self.graph.shape(port.tensor);
        let (source, view) = (port.tensor, View::whole(shape));
        let grid = Grid {
            scale: Table::scalar(1.0),
            offset: Table::scalar(0.0),
            range: [-LEVELS_16, LEVELS_16],
        };
        let sum = self.read(&graph::Operand { source, view });
        let (program, inputs) = sum.round(&grid, TermBits(21)).compile();
        let (op, form) = (Op::Elementwise(program), (shape, Element::Int16));
        Some(self.push(&port.name, op, inputs, form, grid))
    }

    fn ranges(&self, tensor: TensorId) -> Ranges<'_> {
        Ranges {
            tensor: self.graph.tensor(tensor),
            statistics: self.calibration.of(tensor),
            gains: self.sensitivity.of(tensor),
        }
    }

    /// The operand as a sum that its only reader may extend, or else as its stored value.
    fn absorb(&mut self, operand: &graph::Operand, reader: &'a str) -> (Sum, &'a str) {
        let state = &mut self.states[operand.source.index()];
        if self.readers[operand.source.index()] == 1 && self.graph.is_identity(operand) {
            match std::mem::replace(state, State::Consumed) {
                State::Pending(sum, name) => return (sum, name),
                other => *state = other,
            }
        }
        (self.read(operand), reader)
    }

    /// The operand's stored value, as a sum.
    fn read(&mut self, operand: &graph::Operand) -> Sum {
        let (source, view) = (self.stored(operand.source), operand.view.clone());
        let mut grid = self.grid_of(source, &view);
        let mut integers = Expression::Input(Operand { source, view });
        let producer = self.network.values[source].producer;
        if producer
            .is_some_and(|it| matches!(self.network.nodes[it].op, Op::Reduce(Reduction::Sum)))
        {
            integers = self.ranges(operand.source).focus(integers, &mut grid);
        }
        let mut sum = Sum::of(integers, &grid);
        sum.limits = self.limits[operand.source.index()];
        // 8-bit integers leave their multipliers so many bits that it does not matter where they lie.
        if grid.bound() > f64::from(LEVELS_8 + 1) {
            let means = self
                .ranges(operand.source)
                .means()
                .through(&operand.view, self.graph.shape(operand.source));
            let distances = means.zip(&grid.offset, |mean, offset| mean - offset);
            let steps = distances.zip(&grid.scale, |distance, scale| {
                (distance / scale).clamp(-grid.bound(), grid.bound())
            });
            sum.terms[0].typical = Some(steps)
                .filter(Table::is_per_channel)
                .unwrap_or(Table::scalar(0.0));
        }
        sum
    }

    fn grid_of(&self, value: ValueId, view: &View) -> Grid {
        let value = &self.network.values[value];
        value.grid.through(view, &value.shape)
    }

    /// The tensor's value. A pending sum is rounded on first use.
    fn stored(&mut self, tensor: TensorId) -> ValueId {
        match std::mem::replace(&mut self.states[tensor.index()], State::Consumed) {
            State::Stored(value) => self.states[tensor.index()] = State::Stored(value),
            State::Pending(sum, name) => {
                let (format, limits) = (self.formats.stored(tensor), sum.limits);
                let moved = self.moved(&sum, name, format);
                let value = moved.unwrap_or_else(|| self.round(sum, name, tensor, format, false));
                self.name_as(value, tensor, limits);
            }
            State::Consumed => unreachable!("nodes are in dependency order"),
        }
        match self.states[tensor.index()] {
            State::Stored(value) => value,
            _ => unreachable!("it has just been stored"),
        }
    }

    fn name_as(&mut self, value: ValueId, tensor: TensorId, limits: [f64; 2]) {
        let stored = &mut self.network.values[value];
        stored.name.clone_from(&self.graph.tensor(tensor).name);
        stored.original = Some(tensor);
        self.states[tensor.index()] = State::Stored(value);
        self.limits[tensor.index()] = limits;
    }

    /// A sum that only moves a stored value, or gives it another meaning, keeps its integers.
    fn moved(&mut self, sum: &Sum, name: &str, format: Format) -> Option<ValueId> {
        let (operand, scale, offset) = sum.as_stored()?;
        let source = &self.network.values[operand.source];
        let is_finished = source
            .producer
            .is_none_or(|it| !self.network.nodes[it].op.accumulates());
        let grid = Grid {
            scale,
            offset,
            range: source.grid.range,
        };
        // Only a product insists on having no offset.
        let format = Format {
            is_symmetric: format.is_symmetric && format.is_uniform,
            ..format
        };
        if !is_finished || !format.admits(&grid) {
            return None;
        }
        let op = match self.network.is_identity(operand) {
            true => Op::Concat { axis: 0 },
            false => Op::Elementwise(Program::default()),
        };
        Some(self.push(
            name,
            op,
            vec![operand.clone()],
            (&operand.view.dims, source.element),
            grid,
        ))
    }

    /// Stores `sum` as `tensor`. With `clips`, its limits are yet to be applied.
    fn round(
        &mut self,
        sum: Sum,
        name: &str,
        tensor: TensorId,
        format: Format,
        clips: bool,
    ) -> ValueId {
        let mut grid = self.ranges(tensor).grid(format, sum.limits, clips);
        let bits = TermBits(if format.levels <= LEVELS_8 { 23 } else { 21 });
        if format.levels > LEVELS_16 {
            let finest = sum.finest_scale(&grid.offset, bits);
            grid.scale = grid.scale.map(|scale| scale.max(finest));
            grid.range = ranges::clipped_range(&grid, if clips { sum.limits } else { UNLIMITED });
        }
        let (program, inputs) = sum.round(&grid, bits).compile();
        let shape = self.graph.shape(tensor);
        self.push(
            name,
            Op::Elementwise(program),
            inputs,
            (shape, format.element()),
            grid,
        )
    }

    /// The operand for a node that needs `format`, and a grid that `suits` it. That is the stored
    /// value if possible, or else a copy, whose scale is uniform if nothing less will do.
    fn operand(
        &mut self,
        node: &'a graph::Node,
        input: &graph::Operand,
        format: Format,
        suits: impl Fn(&Grid, Element) -> bool,
    ) -> (Operand, Grid) {
        let mut source = self.stored(input.source);
        for next in [format, format.uniform()] {
            let grid = self.grid_of(source, &input.view);
            if format.admits(&grid) && suits(&grid, self.network.values[source].element) {
                break;
            }
            source = self.copy(input.source, next, &node.name);
        }
        let view = input.view.clone();
        let grid = self.grid_of(source, &view);
        (Operand { source, view }, grid)
    }

    fn copy(&mut self, source: TensorId, format: Format, name: &str) -> ValueId {
        if let Some(&known) = self.copies.get(&(source, format)) {
            return known;
        }
        let view = View::whole(self.graph.shape(source));
        let sum = self.read(&graph::Operand { source, view });
        let copy = self.round(sum, name, source, format, false);
        self.network.values[copy].copy_of = Some(source);
        self.copies.insert((source, format), copy);
        copy
    }

    fn push(
        &mut self,
        name: &str,
        op: Op,
        inputs: Vec<Operand>,
        (shape, element): (&[usize], Element),
        grid: Grid,
    ) -> ValueId {
        let output = ValueId::new(self.network.values.len());
        self.network.values.push(Value {
            name: format!("{name}:{}", op.name()),
            shape: shape.to_vec(),
            element,
            grid,
            original: None,
            copy_of: None,
            producer: Some(NodeId::new(self.network.nodes.len())),
        });
        let name = name.to_owned();
        self.network.nodes.push(Node {
            name,
            op,
            inputs,
            output,
        });
        output
    }
}

fn single(table: &Table<f64>) -> Table<f64> {
    table.map(|it| f64::from(it as f32))
}

#[cfg(test)]
mod tests;
