//! ConvTranspose. Outputs that are a stride apart use the same taps, so one ordinary convolution
//! computes each of those phases as channels of its own, and a move interleaves them.

use super::window::{self, numbers};
use crate::error::{Result, refuse};
use crate::graph::{Conv, Op, View, Window};
use crate::import::call::Call;
use crate::import::lowering::Lowering;
use crate::import::value::{Live, Value};

/// Output `o` is the sum of the inputs `i` times the taps `t` for which
/// `i * stride + t * dilation == o + crop`.
#[derive(Clone, Copy)]
struct Axis {
    kernel: usize,
    stride: usize,
    dilation: usize,
    crop: i64,
    outputs: usize,
}

impl Axis {
    /// The phase that a tap feeds, and how far the input that it reads is from the step.
    fn place(self, tap: usize) -> (usize, i64) {
        let (distance, stride) = ((tap * self.dilation) as i64 - self.crop, self.stride as i64);
        (
            distance.rem_euclid(stride) as usize,
            -distance.div_euclid(stride),
        )
    }

    fn window(self) -> Window {
        let before = (-self.place(self.kernel - 1).1).max(0);
        Window {
            kernel: (before + self.place(0).1 + 1).max(1) as usize,
            stride: 1,
            dilation: 1,
            pad_before: before as usize,
        }
    }

    fn steps(self) -> usize {
        self.outputs.div_ceil(self.stride)
    }
}

pub(crate) fn conv_transpose(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let (input, weights) = (call.input(0)?, call.weights(1)?);
    let kernel = weights.dims.get(2..).unwrap_or_default();
    let space = window::space(input.dims(), kernel)?;
    let (batch, channels) = (input.dims()[0], input.dims()[1]);
    let groups = usize::try_from(call.int("group", 1)).unwrap_or(0);
    if groups == 0 || weights.dims[0] != channels || channels % groups != 0 {
        refuse!(
            Invalid,
            "weights of shape {:?} in {groups} groups do not fit an input of {channels} channels",
            weights.dims
        );
    }
    let [rows, columns] = axes(call, space, kernel)?;
    let (depth, per_group) = (channels / groups, weights.dims[1]);
    let windows = [rows.window(), columns.window()];
    let filters = [groups, rows.stride, columns.stride, per_group];
    let layout = [&filters[..], &[windows[0].kernel, windows[1].kernel, depth]].concat();
    let mut spread = vec![0.0; cx.budget.admit::<f32>(&layout)?];
    let (layout, taps) = (View::whole(&layout), rows.kernel * columns.kernel);
    for (at, &weight) in weights.data.iter().enumerate() {
        let (channel, filter) = (at / taps / per_group, at / taps % per_group);
        let ((y, dy), (x, dx)) = (
            rows.place(at % taps / columns.kernel),
            columns.place(at % columns.kernel),
        );
        let [dy, dx] =
            [(dy, 0), (dx, 1)].map(|(it, axis)| (it + windows[axis].pad_before as i64) as usize);
        spread[layout.position(&[channel / depth, y, x, filter, dy, dx, channel % depth])] = weight;
    }
    let bias = window::bias(call, groups * per_group)?;
    let conv = Conv {
        windows,
        groups,
        weights: spread,
        bias: View::whole(&[groups, 1, 1, per_group])
            .broadcast(&filters)
            .read(&bias)
            .into_owned(),
    };
    let (steps, image) = (
        [batch, rows.steps(), columns.steps()],
        window::image(cx, input)?,
    );
    let phases = cx.add_node(
        Op::Conv(conv),
        vec![image],
        &[&steps[..], &[filters.iter().product()]].concat(),
    )?;

    let interleaved =
        View::whole(&[&steps[..], &filters].concat()).permuted(&[0, 3, 6, 1, 4, 2, 5]);
    let full = vec![
        batch,
        groups * per_group,
        rows.steps() * rows.stride,
        columns.steps() * columns.stride,
    ];
    let mut result = Value::from(Live::new(phases.source, interleaved).reshaped(full));
    for (axis, own) in [(2, rows), (3, columns)]
        .into_iter()
        .filter(|(_, it)| it.outputs % it.stride != 0)
    {
        result = cx.slice(&result, axis, 0, own.outputs)?;
    }
    Ok(result.reshaped(result.dims()[..input.dims().len()].to_vec()))
}

fn axes(call: &Call, space: &[usize], kernel: &[usize]) -> Result<[Axis; 2]> {
    let rank = space.len();
    let (strides, dilations) = (
        numbers(call, "strides", rank, 1)?,
        numbers(call, "dilations", rank, 1)?,
    );
    let (pads, extra) = (
        numbers(call, "pads", 2 * rank, 0)?,
        numbers(call, "output_padding", rank, 0)?,
    );
    let stated = call
        .ints("output_shape")
        .and_then(|it| it.get(it.len().checked_sub(rank)?..));
    let mut axes = [Axis {
        kernel: 1,
        stride: 1,
        dilation: 1,
        crop: 0,
        outputs: 1,
    }; 2];
    for (i, axis) in axes.iter_mut().enumerate().take(rank) {
        let full =
            (strides[i] * (space[i] - 1) + extra[i] + (kernel[i] - 1) * dilations[i] + 1) as i64;
        let mode = call.text("auto_pad", "NOTSET");
        let same = mode
            .starts_with("SAME")
            .then(|| (space[i] * strides[i]) as i64);
        let (crop, outputs) = match stated.map(|sizes| sizes[i]).or(same) {
            Some(outputs) => {
                let excess = full.saturating_sub(outputs).max(0);
                (
                    if mode == "SAME_UPPER" {
                        excess / 2
                    } else {
                        excess - excess / 2
                    },
                    outputs,
                )
            }
            None if mode == "VALID" => (0, full),
            None => (pads[i] as i64, full - (pads[i] + pads[rank + i]) as i64),
        };
        if !(1..=i32::MAX.into()).contains(&outputs) {
            refuse!(
                Invalid,
                "an axis of its output would have the size {outputs}"
            );
        }
        *axis = Axis {
            kernel: kernel[i],
            stride: strides[i],
            dilation: dilations[i],
            crop,
            outputs: outputs as usize,
        };
    }
    Ok(axes)
}
