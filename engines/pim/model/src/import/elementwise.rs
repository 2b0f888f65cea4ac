//! Arithmetic on values, element by element and with broadcasting. Constants are folded.

use super::array::{Array, broadcast_dims};
use super::lowering::{Lowering, compact};
use super::value::{Live, Value};
use crate::error::{Result, refuse};
use crate::graph::{Function, Op, Operand, Primitive, Table, View};

/// A value, and the constant by which it is multiplied.
pub(crate) type Term<'a> = (&'a Value, Array<f32>);

/// The elements that a node works through: those of `dims`, taken in `order`, as a tensor of
/// `shape`. It follows the memory of the node's main input, so that this is read as it lies.
struct Domain {
    dims: Vec<usize>,
    order: Vec<usize>,
    shape: Vec<usize>,
}

impl Domain {
    /// `constants` has the shape of each constant that goes with the operands.
    fn new(cx: &Lowering, dims: &[usize], operands: &[Operand], constants: &[&[usize]]) -> Self {
        let full = operands.iter().map(|it| {
            (
                it.view.broadcast(dims),
                cx.graph.shape(it.source),
                it.source,
            )
        });
        let main = (full.filter(|(view, ..)| !view.repeats()))
            .max_by_key(|(view, shape, source)| (view.is_permutation_of(shape), *source));
        let order =
            (main.as_ref()).map_or_else(|| (0..dims.len()).collect(), |it| it.0.memory_order());
        let is_image = dims.len() == 4 && main.as_ref().is_some_and(|it| it.1.len() == 4);
        let mut domain = Self {
            dims: dims.to_vec(),
            shape: compact(&View::whole(dims).permuted(&order).dims, is_image),
            order,
        };
        if let Some((_, own, _)) = main.filter(|(view, shape, _)| view.is_permutation_of(shape)) {
            let constants = constants.iter().map(|dims| View::whole(dims));
            let mut views = operands.iter().map(|it| it.view.clone()).chain(constants);
            if views.all(|view| domain.ordered(&view).reshaped(own).is_some()) {
                domain.shape = own.to_vec();
            }
        }
        domain
    }

    fn ordered(&self, view: &View) -> View {
        view.broadcast(&self.dims).permuted(&self.order)
    }

    fn view(&self, view: &View) -> View {
        let view = self.ordered(view).reshaped(&self.shape);
        view.expect("the shape was chosen to suit every input")
    }

    fn table(&self, constant: &Array<f32>) -> Table<f32> {
        Table::of_view(&constant.data, &self.view(&View::whole(&constant.dims)))
    }
}

impl Lowering {
    /// Adds the node that `make` gives, whose result has the shape `dims`.
    fn elementwise(
        &mut self,
        values: &[&Value],
        constants: &[&Array<f32>],
        dims: Vec<usize>,
        make: impl FnOnce(Vec<Table<f32>>) -> Op,
    ) -> Result<Value> {
        if self.budget.count(&dims)? == 0 {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        }
        let (operands, over) = match values {
            // Any shape will do for this, so a reshape that is waiting can go on waiting.
            [Value::Live(live)] if constants.iter().all(|it| it.data.len() == 1) => {
                (vec![live.operand.clone()], live.operand.view.dims.clone())
            }
            _ => {
                let operands = values.iter().map(|value| self.operand(value));
                (operands.collect::<Result<_>>()?, dims.clone())
            }
        };
        let plain = |it: &&Array<f32>| match it.data.len() {
            1 => it.reshaped(Vec::new()),
            _ => (*it).clone(),
        };
        let constants = Vec::from_iter(constants.iter().map(plain));
        let shapes = Vec::from_iter(constants.iter().map(|it| &*it.dims));
        let domain = Domain::new(self, &over, &operands, &shapes);
        let inputs = operands.iter().map(|operand| Operand {
            view: domain.view(&operand.view),
            ..*operand
        });
        let op = make(constants.iter().map(|it| domain.table(it)).collect());
        let result = self.add_node(op, inputs.collect(), &domain.shape)?.source;
        if let Some(like) = operands
            .iter()
            .find(|it| self.graph.shape(it.source) == domain.shape)
        {
            self.graph.tensors[result.index()].channel_axes =
                self.graph.tensor(like.source).channel_axes;
        }
        let stored = View::whole(&over).permuted(&domain.order).dims;
        let view = View::whole(&stored).unpermuted(&domain.order);
        Ok(Live::new(result, view).reshaped(dims).into())
    }

    /// The sum of the terms.
    pub(crate) fn linear(&mut self, terms: &[Term]) -> Result<Value> {
        let (mut offset, mut dims) = (Array::scalar(0.0), Vec::new());
        let (mut values, mut constants) = (Vec::new(), Vec::new());
        for (value, factor) in terms {
            dims = broadcast_dims(&broadcast_dims(&dims, value.dims())?, &factor.dims)?;
            if value.is_constant() {
                let floats = value.floats(&mut self.budget)?;
                let product = floats.zip(&mut self.budget, factor, |a, b| a * b)?;
                offset = offset.zip(&mut self.budget, &product, |a, b| a + b)?;
            } else {
                values.push(*value);
                constants.push(factor);
            }
        }
        if values.is_empty() {
            return Ok(Value::Floats(offset));
        }
        if let ([Value::Live(live)], [factor], [offset]) =
            (&*values, &**constants[0].data, &**offset.data)
            && let Some(operand) = self.undone(&live.operand, *factor, *offset)
        {
            return Ok(Live::new(operand.source, operand.view)
                .reshaped(dims)
                .into());
        }
        constants.push(&offset);
        self.elementwise(&values, &constants, dims, |mut factors| {
            let offset = factors.remove(factors.len() - 1);
            Op::Linear { factors, offset }
        })
    }

    /// What `factor * operand + offset` is, if that changes nothing or undoes the node before it,
    /// as a DequantizeLinear does.
    fn undone(&self, operand: &Operand, factor: f32, offset: f32) -> Option<Operand> {
        if (factor, offset) == (1.0, 0.0) {
            return Some(operand.clone());
        }
        let (
            Op::Linear {
                factors,
                offset: earlier,
            },
            source,
        ) = self.unary_producer(operand.source)?
        else {
            return None;
        };
        let cancels = (factor * factors[0].uniform()? - 1.0).abs() <= 1e-6
            && (factor * earlier.uniform()? + offset).abs() <= 1e-6 * offset.abs();
        let view = operand.view.clone();
        cancels.then_some(Operand { source, view })
    }

    /// `factor * value + offset`.
    pub(crate) fn affine(&mut self, value: &Value, factor: f32, offset: f32) -> Result<Value> {
        self.linear(&[
            (value, Array::scalar(factor)),
            (&offset.into(), Array::scalar(1.0)),
        ])
    }

    pub(crate) fn add(&mut self, a: &Value, b: &Value) -> Result<Value> {
        self.linear(&[(a, Array::scalar(1.0)), (b, Array::scalar(1.0))])
    }

    pub(crate) fn subtract(&mut self, a: &Value, b: &Value) -> Result<Value> {
        self.linear(&[(a, Array::scalar(1.0)), (b, Array::scalar(-1.0))])
    }

    pub(crate) fn multiply(&mut self, a: &Value, b: &Value) -> Result<Value> {
        match (a.is_constant(), b.is_constant()) {
            (_, true) => {
                let factor = b.floats(&mut self.budget)?;
                self.linear(&[(a, factor)])
            }
            (true, false) => self.multiply(b, a),
            (false, false) => {
                let dims = broadcast_dims(a.dims(), b.dims())?;
                self.elementwise(&[a, b], &[], dims, |_| Op::Multiply)
            }
        }
    }

    pub(crate) fn divide(&mut self, a: &Value, b: &Value) -> Result<Value> {
        let reciprocal = self.apply(b, Primitive::Power(-1.0))?;
        self.multiply(a, &reciprocal)
    }

    pub(crate) fn apply(&mut self, value: &Value, function: impl Into<Function>) -> Result<Value> {
        let function = function.into();
        if value.is_constant() {
            let floats = value.floats(&mut self.budget)?;
            self.budget.admit::<f32>(&floats.dims)?;
            return Ok(Value::Floats(Array::new(
                floats.dims,
                function.map(&floats.data),
            )));
        }
        self.elementwise(&[value], &[], value.dims().to_vec(), |_| {
            Op::Function(function)
        })
    }

    /// `min` may not exceed `max`, and neither is NaN.
    pub(crate) fn clip(&mut self, value: &Value, mut min: f32, mut max: f32) -> Result<Value> {
        let mut value = value.clone();
        match &mut value {
            Value::Ints(array) => {
                let clamp = |x: i64| x.clamp(min as i64, max as i64);
                return array.map(&mut self.budget, clamp).map(Value::Ints);
            }
            Value::Floats(array) => {
                let clamp = |x: f32| x.clamp(min, max);
                return array.map(&mut self.budget, clamp).map(Value::Floats);
            }
            Value::Live(Live { operand, .. }) => {
                if let Some((
                    &Op::Clip {
                        min: low,
                        max: high,
                    },
                    source,
                )) = self.unary_producer(operand.source)
                {
                    if min <= low && high <= max {
                        return Ok(value);
                    }
                    (min, max, operand.source) =
                        (low.clamp(min, max), high.clamp(min, max), source);
                }
            }
            _ => {}
        }
        self.elementwise(&[&value], &[], value.dims().to_vec(), |_| Op::Clip {
            min,
            max,
        })
    }
}
