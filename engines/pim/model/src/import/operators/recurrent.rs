//! RNN, GRU and LSTM, unrolled over their fixed length. Each step has its own copy of the recurrent
//! weights.

use crate::error::{Result, refuse};
use crate::graph::Primitive::{Sigmoid, Tanh};
use crate::import::array::Array;
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::Value;

/// One direction of a layer.
struct Cell<'a> {
    call: &'a Call<'a>,
    direction: usize,
    hidden: usize,
    /// The recurrent weights and biases, by gate.
    weights: Value,
    bias: Value,
    activations: &'a [&'a str],
}

/// From a step's weighted input and the state before it, to the state after it. The first of the
/// state's values is the output.
type Step = fn(&mut Lowering, &Cell, &Value, &[Value]) -> Result<Vec<Value>>;

pub(crate) fn rnn(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    unroll(cx, call, [1, 1], &["Tanh"], |cx, cell, input, state| {
        let sums = cell.gates(cx, input, &state[0], 0..1)?;
        Ok(vec![cell.activate(cx, 0, &sums)?])
    })
}

pub(crate) fn gru(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    unroll(
        cx,
        call,
        [3, 1],
        &["Sigmoid", "Tanh"],
        |cx, cell, input, state| {
            let before = &state[0];
            let sums = cell.gates(cx, input, before, 0..2)?;
            let gates = cell.activate(cx, 0, &sums)?;
            let (update, reset) = (cell.gate(cx, &gates, 0)?, cell.gate(cx, &gates, 1)?);
            let sums = if cell.call.flag("linear_before_reset") {
                let recurrent = cell.recur(cx, before, 2..3)?;
                let (own, kept) = (cell.gate(cx, input, 2)?, cx.multiply(&recurrent, &reset)?);
                cx.add(&own, &kept)?
            } else {
                let kept = cx.multiply(before, &reset)?;
                cell.gates(cx, input, &kept, 2..3)?
            };
            let new = cell.activate(cx, 1, &sums)?;
            let change = cx.subtract(before, &new)?;
            let kept = cx.multiply(&update, &change)?;
            Ok(vec![cx.add(&new, &kept)?])
        },
    )
}

pub(crate) fn lstm(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    unroll(
        cx,
        call,
        [4, 2],
        &["Sigmoid", "Tanh", "Tanh"],
        |cx, cell, input, state| {
            let sums = cell.gates(cx, input, &state[0], 0..4)?;
            // The gates come as input, output, forget and cell, and the peepholes as the first three.
            let gate = |cx: &mut Lowering, gate: usize, memory: &Value| {
                let mut sum = cell.gate(cx, &sums, gate)?;
                if let Some(peepholes) = cell.call.optional(7) {
                    let own = row(cx, peepholes, cell.direction, &[1, 3 * cell.hidden])?;
                    let weights = cell.gate(cx, &own, gate)?;
                    let seen = cx.multiply(memory, &weights)?;
                    sum = cx.add(&sum, &seen)?;
                }
                cell.activate(cx, 0, &sum)
            };
            let admit = gate(cx, 0, &state[1])?;
            let keep = match cell.call.flag("input_forget") {
                true => cx.affine(&admit, -1.0, 1.0)?,
                false => gate(cx, 2, &state[1])?,
            };
            let new = cell.gate(cx, &sums, 3)?;
            let new = cell.activate(cx, 1, &new)?;
            let (kept, added) = (cx.multiply(&keep, &state[1])?, cx.multiply(&admit, &new)?);
            let memory = cx.add(&kept, &added)?;
            let (show, shown) = (gate(cx, 1, &memory)?, cell.function(cx, 2, &memory)?);
            Ok(vec![cx.multiply(&show, &shown)?, memory])
        },
    )
}

/// Entry `index` of the first axis, which must have the element count of `dims`.
fn row(cx: &mut Lowering, value: &Value, index: usize, dims: &[usize]) -> Result<Value> {
    match value.dims() {
        [count, rest @ ..]
            if index < *count && rest.iter().product::<usize>() == cx.budget.count(dims)? =>
        {
            Ok(cx.slice(value, 0, index, 1)?.reshaped(dims.to_vec()))
        }
        own => refuse!(
            Invalid,
            "an input of shape {own:?} does not fit the layer's sizes"
        ),
    }
}

/// Every step's output, and then each of the last state's values.
fn unroll(
    cx: &mut Lowering,
    call: &Call,
    [gates, states]: [usize; 2],
    defaults: &[&str],
    step: Step,
) -> Result<Vec<Value>> {
    let backwards: &[bool] = match call.text("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => refuse!(
            Invalid,
            "`direction` is `{other}`, which ONNX does not define"
        ),
    };
    let time_major =
        |cx: &mut Lowering, value: &Value| match (value.dims().len(), call.flag("layout")) {
            (3, true) => cx.transpose(value, &[1, 0, 2]),
            _ => Ok(value.clone()),
        };
    let input = time_major(cx, call.input(0)?)?;
    let (&[length @ (1..), batch, depth], &[_, _, hidden]) = (input.dims(), call.input(2)?.dims())
    else {
        refuse!(
            Invalid,
            "its input and its recurrent weights need three axes each"
        );
    };
    if call
        .list("sequence_lens", 4)?
        .is_some_and(|it| it.iter().any(|&len| len != length as i64))
    {
        refuse!(
            Unsupported,
            "its sequences must all have the full length of {length}"
        );
    }
    let named = call
        .attribute("activations")
        .map_or(&[][..], |it| &it.texts);
    let named = Vec::from_iter(named.iter().map(|name| str::from_utf8(name).unwrap_or("?")));

    let (mut sequences, mut finals) = (Vec::new(), vec![Vec::new(); states]);
    for (direction, &backward) in backwards.iter().enumerate() {
        let width = gates * hidden;
        let biases = match call.optional(3) {
            Some(biases) => row(cx, biases, direction, &[2, width])?,
            None => cx.broadcast(&0.0.into(), &[2, width])?,
        };
        let cell = Cell {
            weights: row(cx, call.input(2)?, direction, &[width, hidden])?,
            bias: cx.slice(&biases, 0, 1, 1)?,
            activations: named
                .chunks_exact(defaults.len())
                .nth(direction)
                .unwrap_or(defaults),
            call,
            direction,
            hidden,
        };
        let weights = row(cx, call.input(1)?, direction, &[width, depth])?;
        let (weighted, bias) = (
            cx.rows_by_rows(&input, &weights)?,
            cx.slice(&biases, 0, 0, 1)?,
        );
        let weighted = cx.add(&weighted, &bias)?;

        let mut state = Vec::new();
        for index in 5..5 + states {
            state.push(match call.optional(index) {
                Some(initial) => time_major(cx, initial)
                    .and_then(|it| row(cx, &it, direction, &[batch, hidden]))?,
                None => cx.broadcast(&0.0.into(), &[batch, hidden])?,
            });
        }
        let mut outputs = Vec::new();
        for nth in 0..length {
            let time = if backward { length - 1 - nth } else { nth };
            let input = row(cx, &weighted, time, &[batch, width])?;
            state = step(cx, &cell, &input, &state)?;
            outputs.push(state[0].reshaped(vec![1, 1, batch, hidden]));
        }
        if backward {
            outputs.reverse();
        }
        sequences.push(cx.concat(&Vec::from_iter(&outputs), 0)?);
        for (all, last) in finals.iter_mut().zip(state) {
            all.push(last.reshaped(vec![1, batch, hidden]));
        }
    }
    let mut results = vec![cx.concat(&Vec::from_iter(&sequences), 1)?];
    if call.flag("layout") {
        results[0] = cx.transpose(&results[0], &[2, 0, 1, 3])?;
    }
    for all in finals {
        let joined = cx.concat(&Vec::from_iter(&all), 0)?;
        results.push(time_major(cx, &joined)?);
    }
    Ok(results)
}

impl Cell<'_> {
    fn gate(&self, cx: &mut Lowering, all: &Value, gate: usize) -> Result<Value> {
        cx.slice(all, 1, gate * self.hidden, self.hidden)
    }

    /// The state times the recurrent weights of some gates, with their biases.
    fn recur(
        &self,
        cx: &mut Lowering,
        state: &Value,
        gates: std::ops::Range<usize>,
    ) -> Result<Value> {
        let (start, len) = (gates.start * self.hidden, gates.len() * self.hidden);
        let (weights, bias) = (
            cx.slice(&self.weights, 0, start, len)?,
            cx.slice(&self.bias, 1, start, len)?,
        );
        let product = cx.rows_by_rows(state, &weights)?;
        cx.add(&product, &bias)
    }

    fn gates(
        &self,
        cx: &mut Lowering,
        input: &Value,
        state: &Value,
        gates: std::ops::Range<usize>,
    ) -> Result<Value> {
        let own = cx.slice(
            input,
            1,
            gates.start * self.hidden,
            gates.len() * self.hidden,
        )?;
        let recurrent = self.recur(cx, state, gates)?;
        cx.linear(&[(&own, Array::scalar(1.0)), (&recurrent, Array::scalar(1.0))])
    }

    fn activate(&self, cx: &mut Lowering, nth: usize, sums: &Value) -> Result<Value> {
        let sums = match self.call.float("clip", 0.0) {
            limit if limit > 0.0 => cx.clip(sums, -limit, limit)?,
            _ => sums.clone(),
        };
        self.function(cx, nth, &sums)
    }

    fn function(&self, cx: &mut Lowering, nth: usize, value: &Value) -> Result<Value> {
        match &*self.activations[nth].to_ascii_lowercase() {
            "sigmoid" => cx.apply(value, Sigmoid),
            "tanh" => cx.apply(value, Tanh),
            "relu" => cx.clip(value, 0.0, f32::INFINITY),
            other => refuse!(
                Unsupported,
                "its activation `{other}` is not one of Sigmoid, Tanh and Relu"
            ),
        }
    }
}
