//! The graph under construction: adds nodes, and turns values into their operands.

use std::collections::HashMap;

use super::value::{HostValue, Live, Value};
use crate::error::{Result, refuse};
use crate::graph::{Graph, Node, Op, Operand, Port, Tensor, TensorId, View};
use crate::limits::{Budget, Limits};
use crate::{ErrorKind, ImportError};

pub(crate) struct Lowering {
    pub graph: Graph,
    pub budget: Budget,
    /// The ONNX node that is being lowered.
    pub node_name: String,
    /// The input ports that the prefix computes, by name.
    pub uploads: HashMap<String, Upload>,
    pub has_masks: bool,
    /// Whether the file rounds its own activations, which the graph does not.
    pub is_quantised: bool,
    /// For each tensor, the node that makes it.
    producers: Vec<Option<usize>>,
    copies: HashMap<Operand, TensorId>,
}

/// One of the host's values, as an input of the chip.
pub(crate) struct Upload {
    pub value: String,
    /// What is lower than this is raised to it.
    pub floor: Option<f32>,
    tensor: TensorId,
}

impl Lowering {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            graph: Graph::default(),
            budget: Budget::new(limits),
            node_name: String::new(),
            uploads: HashMap::new(),
            has_masks: false,
            is_quantised: false,
            producers: Vec::new(),
            copies: HashMap::new(),
        }
    }

    fn add_tensor(&mut self, shape: &[usize]) -> Result<TensorId> {
        if self.budget.admit::<f32>(shape)? == 0 {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let id = TensorId(self.graph.tensors.len() as u32);
        self.graph.tensors.push(Tensor {
            name: format!("{}#{}", self.node_name, id.0),
            shape: shape.to_vec(),
            channel_axes: 1,
            in_onnx: None,
            reaches: None,
        });
        self.producers.push(None);
        Ok(id)
    }

    /// Adds a node, and returns all of its result.
    pub(crate) fn add_node(
        &mut self,
        op: Op,
        inputs: Vec<Operand>,
        shape: &[usize],
    ) -> Result<Operand> {
        if inputs.iter().any(|input| input.view.elements() == 0) {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let output = self.add_tensor(shape)?;
        self.producers[output.index()] = Some(self.graph.nodes.len());
        self.graph.nodes.push(Node {
            name: self.node_name.clone(),
            op,
            inputs,
            output,
        });
        Ok(Operand {
            source: output,
            view: View::whole(shape),
        })
    }

    /// Adds an input port for an array of shape `dims`, whose axes are stored in `order`.
    pub(crate) fn add_port(&mut self, name: &str, dims: &[usize], order: &[usize]) -> Result<Live> {
        self.budget.count(dims)?;
        let stored = View::whole(dims).permuted(order).dims;
        let tensor = self.add_tensor(&compact(&stored, dims.len() == 4))?;
        name.clone_into(&mut self.graph.tensors[tensor.index()].name);
        let view = View::whole(&stored).unpermuted(order);
        self.graph.inputs.push(Port {
            name: name.to_owned(),
            tensor,
            view: view.clone(),
            dims: dims.to_vec(),
            is_integer: false,
        });
        Ok(Live::new(tensor, view))
    }

    /// The node that makes a tensor from one other, element by element and in place.
    pub(crate) fn unary_producer(&self, tensor: TensorId) -> Option<(&Op, TensorId)> {
        let node = &self.graph.nodes[self.producers[tensor.index()]?];
        match &*node.inputs {
            [input] if self.graph.is_identity(input) => Some((&node.op, input.source)),
            _ => None,
        }
    }

    /// Records that `live` is the ONNX value called `name`. The first name sticks.
    pub(crate) fn name(&mut self, Live { operand, .. }: &Live, name: &str) {
        let tensor = &mut self.graph.tensors[operand.source.index()];
        if tensor.in_onnx.is_none() && operand.view.is_permutation_of(&tensor.shape) {
            name.clone_into(&mut tensor.name);
            tensor.in_onnx = Some(operand.view.clone());
        }
    }

    /// Records values that a result reaches, whatever the calibration shows.
    pub(crate) fn reaches(&mut self, value: Value, range: [f32; 2]) -> Value {
        if let Value::Live(live) = &value {
            self.graph.tensors[live.operand.source.index()].reaches = Some(range);
        }
        value
    }

    /// The value as the chip has it. One of the host's becomes an input of the chip.
    pub(crate) fn live(&mut self, value: &Value) -> Result<Live> {
        match value {
            Value::Live(live) => Ok(live.clone()),
            Value::Host(dims, host) => self.upload(dims, host, None),
            Value::Final(_, last) => Err(ImportError {
                node: Some(last.node.clone()),
                ..ImportError::new(
                    ErrorKind::Unsupported,
                    "the host applies it, so it must be the last step before an output".into(),
                )
            }),
            _ => refuse!(
                Unsupported,
                "its data is a constant; fold this node when exporting the model"
            ),
        }
    }

    pub(crate) fn upload(
        &mut self,
        dims: &[usize],
        host: &HostValue,
        floor: Option<f32>,
    ) -> Result<Live> {
        let name = format!(
            "{}:{}",
            host.name,
            if floor.is_some() { "mask" } else { "host" }
        );
        if !self.uploads.contains_key(&name) {
            let own = host.probes[0].dims();
            let port = self.add_port(&name, own, &Vec::from_iter(0..own.len()))?;
            let tensor = port.operand.source;
            let mut range = [f32::INFINITY, f32::NEG_INFINITY];
            for probe in &host.probes {
                let values = probe.floats(&mut self.budget)?;
                let floored = values.data.iter().map(|x| x.max(floor.unwrap_or(*x)));
                for x in floored.filter(|x| x.is_finite()) {
                    range = [range[0].min(x), range[1].max(x)];
                }
            }
            self.graph.tensors[tensor.index()].reaches = Some(range).filter(|it| it[0] <= it[1]);
            let value = host.name.clone();
            self.uploads.insert(
                name.clone(),
                Upload {
                    value,
                    floor,
                    tensor,
                },
            );
        }
        Ok(Live {
            is_integer: host.probes[0].is_integer(),
            ..Live::new(self.uploads[&name].tensor, View::whole(dims))
        })
    }

    /// A view with the value's own shape.
    pub(crate) fn operand(&mut self, value: &Value) -> Result<Operand> {
        let live = self.live(value)?;
        self.reshaped(&live.operand, &live.dims)
    }

    /// The same elements under other sizes, which takes a copy if strides cannot express it.
    pub(crate) fn reshaped(&mut self, operand: &Operand, dims: &[usize]) -> Result<Operand> {
        if operand.view.elements() == 0 {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let reshaped = |operand: &Operand| {
            let view = operand.view.reshaped(dims)?;
            Some(Operand { view, ..*operand })
        };
        if let Some(reshaped) = reshaped(operand) {
            return Ok(reshaped);
        }
        // Axes that the reshape mixes must be neighbours in the copy. Such groups keep their
        // order in memory, so that channels which were innermost stay so.
        let view = &operand.view;
        let ends =
            Vec::from_iter((0..=dims.len()).map(|end| dims[..end].iter().product::<usize>()));
        let long = Vec::from_iter((0..view.dims.len()).filter(|&axis| view.dims[axis] > 1));
        let mixes = |_: &usize, &axis: &usize| !ends.contains(&view.dims[..axis].iter().product());
        let mut groups = Vec::from_iter(long.chunk_by(mixes));
        groups.sort_by_key(|group| {
            let strides = group.iter().map(|&axis| view.strides[axis].unsigned_abs());
            std::cmp::Reverse(
                strides
                    .filter(|&stride| stride > 0)
                    .min()
                    .unwrap_or(usize::MAX),
            )
        });
        let units = (0..view.dims.len()).filter(|axis| !long.contains(axis));
        let copy = self.copy(operand, &Vec::from_iter(units.chain(groups.concat())))?;
        if let Some(innermost) = groups.last().filter(|_| groups.len() > 1) {
            let tensor = &mut self.graph.tensors[copy.source.index()];
            tensor.channel_axes = innermost.len().min(tensor.shape.len());
        }
        Ok(reshaped(&copy).expect("the axes that it mixes are now contiguous"))
    }

    /// The operand as a view of a new tensor, which stores its axes in `order`.
    pub(crate) fn copy(&mut self, operand: &Operand, order: &[usize]) -> Result<Operand> {
        let stored = operand.view.permuted(order);
        let shape = compact(&stored.dims, stored.dims.len() == 4 && order[0] == 0);
        let Some(view) = stored.reshaped(&shape) else {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        };
        let input = Operand { view, ..*operand };
        let source = match self.copies.get(&input) {
            Some(&source) => source,
            None => {
                self.add_node(Op::copy(), vec![input.clone()], &shape)?
                    .source
            }
        };
        self.copies.insert(input, source);
        let view = View::whole(&stored.dims).unpermuted(order);
        Ok(Operand { source, view })
    }

    /// The operand with the elements of each row side by side, as products and windows read them.
    pub(crate) fn with_whole_rows(&mut self, operand: Operand) -> Result<Operand> {
        if matches!(operand.view.row(), (1, _) | (_, 1)) {
            return Ok(operand);
        }
        let distinct = Operand {
            view: operand.view.without_repeats(),
            ..operand
        };
        let mut rows = distinct.view.dims.clone();
        rows.splice(rows.len() - 1.., [operand.view.row().0]);
        let distinct = Operand {
            view: distinct.view.broadcast(&rows),
            ..distinct
        };
        let copy = self.copy(&distinct, &Vec::from_iter(0..rows.len()))?;
        Ok(Operand {
            view: copy.view.broadcast(&operand.view.dims),
            ..copy
        })
    }
}

/// The shape for a new tensor. Axes of 1 are dropped, unless it is an image.
pub(crate) fn compact(dims: &[usize], is_image: bool) -> Vec<usize> {
    let mut shape = Vec::from_iter(dims.iter().copied().filter(|&size| is_image || size != 1));
    shape.resize(shape.len().max(1), 1);
    shape
}
