//! The graph under construction: adds nodes, and turns views into tensors when they must be.

use std::collections::HashMap;
use std::rc::Rc;

use super::array::{Array, Selection, stretch, with_rank};
use super::value::{Backing, Element, Layout, Value, View};
use crate::error::{Result, refuse};
use crate::graph::{Factors, Graph, Node, Op, Order, Shape, Source, Tensor, TensorId};
use crate::limits::{Budget, Limits};
use crate::to_stored_order;

const ORDERS: [Order; 2] = [Order::ChannelsFirst, Order::ChannelsLast];

pub(crate) struct Lowering {
    pub graph: Graph,
    pub budget: Budget,
    /// The ONNX node that is being lowered.
    pub node_name: String,
    /// The named views that were copied into tensors, so that later readers share the copy.
    placed: HashMap<(Rc<str>, Layout), TensorId>,
}

impl Lowering {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            graph: Graph::default(),
            budget: Budget::new(limits),
            node_name: String::new(),
            placed: HashMap::new(),
        }
    }

    pub(crate) fn add_tensor(&mut self, shape: Shape) -> Result<TensorId> {
        let extent = [shape.height, shape.width, shape.channels];
        if self.budget.admit::<f32>(&extent)? == 0 {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let id = TensorId(self.graph.tensors.len() as u32);
        self.graph.tensors.push(Tensor {
            name: format!("{}#{}", self.node_name, id.0),
            shape,
            onnx_order: None,
        });
        Ok(id)
    }

    pub(crate) fn add_node(
        &mut self,
        op: Op,
        inputs: Vec<TensorId>,
        shape: Shape,
    ) -> Result<TensorId> {
        let output = self.add_tensor(shape)?;
        self.graph.nodes.push(Node {
            name: self.node_name.clone(),
            op,
            inputs,
            output,
        });
        Ok(output)
    }

    /// Adds a node whose result is an ONNX array of shape `dims`, stored in `layout`.
    pub(crate) fn compute(
        &mut self,
        op: Op,
        inputs: Vec<TensorId>,
        dims: &[usize],
        layout: Layout,
    ) -> Result<Value> {
        let tensor = self.add_node(op, inputs, layout.shape)?;
        let view = View::whole(dims.to_vec(), tensor, layout.order);
        Ok(Value::Live(view))
    }

    /// Records that `value` is the ONNX value called `name`. The first name sticks.
    pub(crate) fn name(&mut self, value: &mut Value, name: &str) {
        if let Value::Live(view) = value {
            view.name.get_or_insert_with(|| name.into());
            if let Backing::Whole(tensor, order) = view.backing {
                self.name_tensor(tensor, name, order);
            }
        }
    }

    fn name_tensor(&mut self, tensor: TensorId, name: &str, order: Order) {
        let tensor = &mut self.graph.tensors[tensor.index()];
        if tensor.onnx_order.is_none() {
            name.clone_into(&mut tensor.name);
            tensor.onnx_order = Some(order);
        }
    }

    /// The layout of a view that is all of one tensor.
    pub(crate) fn layout(&self, view: &View) -> Option<Layout> {
        let Backing::Whole(tensor, order) = view.backing else {
            return None;
        };
        let shape = self.graph.shape(tensor);
        Some(Layout { shape, order })
    }

    /// The view's own layout, or else the one that copying it would break into the fewest runs.
    pub(crate) fn best_layout(&self, view: &View) -> Layout {
        let [first, last] = ORDERS.map(|order| Layout::of(&view.dims, order));
        let Backing::Scattered(elements) = &view.backing else {
            return self.layout(view).unwrap_or(first);
        };
        let breaks = |layout: Layout| {
            let stored = to_stored_order(elements, layout.shape, layout.order);
            let is_break = |pair: &&[Element]| match **pair {
                [Element::Stored(a, at), Element::Stored(b, next)] => a != b || at + 1 != next,
                _ => pair[0] != pair[1],
            };
            stored.windows(2).filter(is_break).count()
        };
        if !elements.is_empty() && breaks(last) < breaks(first) {
            last
        } else {
            first
        }
    }

    /// The tensor that already stores `view` in `layout`.
    pub(crate) fn stored(&self, view: &View, layout: Layout) -> Option<TensorId> {
        match view.backing {
            Backing::Whole(tensor, _) if self.layout(view)?.same_as(layout) => Some(tensor),
            _ => self.placed.get(&(view.name.clone()?, layout)).copied(),
        }
    }

    /// A tensor that stores `view` in `layout`, which is copied if need be.
    pub(crate) fn place(&mut self, view: &View, layout: Layout) -> Result<TensorId> {
        match self.stored(view, layout) {
            Some(tensor) => Ok(tensor),
            None => self.copy(view, layout),
        }
    }

    /// A new tensor that stores `view` in `layout`.
    pub(crate) fn copy(&mut self, view: &View, layout: Layout) -> Result<TensorId> {
        let elements = self.elements(&Value::Live(view.clone()))?;
        if self.budget.admit::<Source>(&view.dims)? == 0 {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let stored = to_stored_order(&elements.data, layout.shape, layout.order);
        let (inputs, sources) = sources(&stored);
        if inputs.is_empty() {
            refuse!(Unsupported, "its data does not depend on the model's input");
        }
        let mut tensor = self.add_node(Op::Rearrange(sources), inputs, layout.shape)?;

        let constants = stored.iter().map(|element| match element {
            Element::Constant(value) => *value,
            Element::Stored(..) => 0.0,
        });
        let offset = shortest_factors(constants.collect(), layout.shape);
        if offset != [0.0] {
            let factors = vec![vec![1.0]];
            tensor = self.add_node(Op::Linear { factors, offset }, vec![tensor], layout.shape)?;
        }
        if let Some(name) = &view.name {
            self.name_tensor(tensor, name, layout.order);
            self.placed.insert((name.clone(), layout), tensor);
        }
        Ok(tensor)
    }

    /// The origin of each of a value's elements.
    pub(crate) fn elements(&mut self, value: &Value) -> Result<Array<Element>> {
        if value.is_constant() {
            let floats = value.floats(&mut self.budget)?;
            return floats.map(&mut self.budget, Element::Constant);
        }
        let view = value.view()?;
        let dims = view.dims.clone();
        let data = match view.backing {
            Backing::Scattered(ref elements) => elements.clone(),
            Backing::Whole(tensor, _) => {
                let layout = self.best_layout(view);
                let indices = 0..self.budget.admit::<Element>(&dims)?;
                let element = |index| Element::Stored(tensor, layout.offset(index));
                Rc::new(indices.map(element).collect())
            }
        };
        Ok(Array { dims, data })
    }

    /// The value with these elements, seeing through moves that cancel out.
    pub(crate) fn gathered(&self, elements: Array<Element>) -> Value {
        if let Some(&Element::Stored(tensor, _)) = elements.data.first() {
            let shape = self.graph.shape(tensor);
            let is_whole = |order: &Order| {
                let layout = Layout {
                    shape,
                    order: *order,
                };
                let whole =
                    (0..shape.elements()).map(|at| Element::Stored(tensor, layout.offset(at)));
                whole.eq(elements.data.iter().copied())
            };
            if let Some(order) = ORDERS.into_iter().find(is_whole) {
                return Value::Live(View::whole(elements.dims, tensor, order));
            }
        }
        Value::Live(View::new(elements.dims, Backing::Scattered(elements.data)))
    }

    /// Moves any value's elements. Positions that the selection leaves open take `fill`.
    pub(crate) fn select(
        &mut self,
        value: &Value,
        selection: &Selection,
        fill: f32,
    ) -> Result<Value> {
        let budget = &mut self.budget;
        Ok(match value {
            Value::Floats(array) => Value::Floats(array.select(budget, selection, fill)?),
            Value::Ints(array) => Value::Ints(array.select(budget, selection, fill as i64)?),
            _ => {
                let elements = self.elements(value)?;
                let moved =
                    elements.select(&mut self.budget, selection, Element::Constant(fill))?;
                self.gathered(moved)
            }
        })
    }

    pub(crate) fn transpose(&mut self, value: &Value, permutation: &[usize]) -> Result<Value> {
        self.select(value, &Selection::transpose(value.dims(), permutation), 0.0)
    }

    /// `dims` must be a shape to which the value broadcasts.
    pub(crate) fn broadcast(&mut self, value: &Value, dims: &[usize]) -> Result<Value> {
        let own = with_rank(value.dims(), dims.len());
        let value = value.reshaped(own.clone());
        if own == dims {
            return Ok(value);
        }
        self.select(&value, &stretch(&own, dims), 0.0)
    }
}

/// The tensors that `elements` come from, and each element's source among them.
fn sources(elements: &[Element]) -> (Vec<TensorId>, Vec<Source>) {
    let mut inputs = Vec::new();
    let mut numbers = HashMap::new();
    let source = |element: &Element| match *element {
        Element::Constant(_) => Source::Zero,
        Element::Stored(tensor, offset) => {
            let input = *numbers.entry(tensor).or_insert_with(|| {
                inputs.push(tensor);
                inputs.len() as u32 - 1
            });
            Source::Element { input, offset }
        }
    };
    let sources = elements.iter().map(source).collect();
    (inputs, sources)
}

/// One factor, or one for each channel, if `factors` only repeats that many.
pub(crate) fn shortest_factors(mut factors: Factors, shape: Shape) -> Factors {
    for period in [1, shape.channels] {
        if period < factors.len() && factors[period..] == factors[..factors.len() - period] {
            factors.truncate(period);
            factors.shrink_to_fit();
        }
    }
    factors
}
