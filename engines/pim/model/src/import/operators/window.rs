//! Convolutions and pools, over one or two axes.

use super::dense::covering;
use crate::error::{Result, refuse};
use crate::graph::{Conv, Op, Order, Window};
use crate::import::array::Selection;
use crate::import::call::{Call, sizes};
use crate::import::lowering::Lowering;
use crate::import::value::{Layout, Value, View};

/// A window along one axis of the input.
#[derive(Clone, Copy)]
struct Axis {
    window: Window,
    inputs: usize,
    outputs: usize,
    pad_after: usize,
}

/// An operator's input, and how its window slides over the rows and the columns.
struct SlidingWindow {
    input: View,
    axes: [Axis; 2],
}

pub(crate) fn conv(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let weights = call.weights(1)?;
    let input = call.input(0)?.view()?;
    let mut slide = SlidingWindow::new(cx, call, input, weights.dims.get(2..).unwrap_or_default())?;
    slide.absorb_padding(|value| value == 0.0);

    let (filters, channels) = (weights.dims[0], input.dims[1]);
    let groups = usize::try_from(call.int("group", 1)).unwrap_or(0);
    if groups == 0 || filters % groups != 0 || weights.dims[1].checked_mul(groups) != Some(channels)
    {
        refuse!(
            Invalid,
            "weights of shape {:?} in {groups} groups do not fit an input of {channels} channels",
            weights.dims
        );
    }
    let bias = match call.floats_input(2)? {
        None => vec![0.0; filters],
        Some(bias) if bias.data.len() == filters => bias.data.to_vec(),
        Some(bias) => refuse!(
            Invalid,
            "a bias of shape {:?} does not fit {filters} output channels",
            bias.dims
        ),
    };
    let channels_last: Vec<usize> = [0]
        .into_iter()
        .chain(2..weights.dims.len())
        .chain([1])
        .collect();
    let reorder = Selection::transpose(&weights.dims, &channels_last);
    let [rows, columns] = slide.windows();
    let conv = Conv {
        rows,
        columns,
        groups,
        weights: weights.select(&mut cx.budget, &reorder, 0.0)?.into_vec(),
        bias,
    };
    slide.finish(cx, Op::Conv(conv), filters)
}

pub(crate) fn max_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let mut slide = SlidingWindow::of_pool(cx, call)?;
    slide.absorb_padding(|value| value <= f32::MIN);
    if slide
        .axes
        .iter()
        .any(|axis| axis.tap_counts(false).contains(&0))
    {
        refuse!(Unsupported, "a window covers only padding; reduce `pads`");
    }
    let [rows, columns] = slide.windows();
    slide.finish(cx, Op::MaxPool { rows, columns }, slide.input.dims[1])
}

pub(crate) fn average_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let mut slide = SlidingWindow::of_pool(cx, call)?;
    // Zeros from a Pad are inputs like any other, so they are counted before it is absorbed.
    let [down, across] = slide
        .axes
        .map(|axis| axis.tap_counts(call.flag("count_include_pad")));
    slide.absorb_padding(|value| value == 0.0);
    let row = |down: &u32| Vec::from_iter(across.iter().map(|across| down.saturating_mul(*across)));
    let mut divisors: Vec<u32> = down.iter().flat_map(row).collect();
    if divisors.contains(&0) {
        refuse!(Unsupported, "a window covers only padding; reduce `pads`");
    }
    if divisors.iter().all(|divisor| *divisor == divisors[0]) {
        divisors.truncate(1);
    }
    let [rows, columns] = slide.windows();
    let op = Op::AveragePool {
        rows,
        columns,
        divisors,
    };
    slide.finish(cx, op, slide.input.dims[1])
}

impl SlidingWindow {
    fn of_pool(cx: &Lowering, call: &Call) -> Result<Self> {
        let kernel = sizes(
            "`kernel_shape`",
            call.ints("kernel_shape").unwrap_or_default(),
        )?;
        Self::new(cx, call, call.input(0)?.view()?, &kernel)
    }

    fn new(cx: &Lowering, call: &Call, input: &View, kernel: &[usize]) -> Result<Self> {
        let space = match &*input.dims {
            dims @ ([1, _, _] | [1, _, _, _]) if !dims.contains(&0) => &dims[2..],
            [batch @ (2..), _, _, ..] => refuse!(
                Unsupported,
                "its input has a batch of {batch}, but the chip takes one sample at a time; \
                 export the model with a batch of 1 or a symbolic one"
            ),
            dims => refuse!(
                Unsupported,
                "its input has the shape {dims:?}, and only 1-D and 2-D windows are supported"
            ),
        };
        let rank = space.len();
        if kernel.len() != rank || kernel.contains(&0) {
            refuse!(
                Invalid,
                "the kernel {kernel:?} does not fit a {rank}-D input"
            );
        }
        cx.budget.count(kernel)?;
        let strides = numbers(call, "strides", rank, 1)?;
        let dilations = numbers(call, "dilations", rank, 1)?;
        let pads = numbers(call, "pads", 2 * rank, 0)?;

        let mut axes = [Axis {
            window: covering(1),
            inputs: 1,
            outputs: 1,
            pad_after: 0,
        }; 2];
        for (i, axis) in axes.iter_mut().enumerate().take(rank) {
            let window = Window {
                kernel: kernel[i],
                stride: strides[i],
                dilation: dilations[i],
                pad_before: pads[i],
            };
            *axis = Axis::new(call, window, space[i], pads[rank + i])?;
        }
        cx.budget.count(&axes.map(|axis| axis.outputs))?;
        let input = input.clone();
        Ok(Self { input, axes })
    }

    /// Reads from before a Pad whose value is what this operator pads with anyway.
    fn absorb_padding(&mut self, is_neutral: fn(f32) -> bool) {
        let Some(padding) = self.input.padding.clone() else {
            return;
        };
        if is_neutral(padding.value) && padding.pads[..2] == [[0; 2]; 2] {
            for (axis, [before, after]) in self.axes.iter_mut().zip(&padding.pads[2..]) {
                axis.window.pad_before += before;
                axis.pad_after += after;
                axis.inputs -= before + after;
            }
            self.input = padding.inner.clone();
        }
    }

    fn windows(&self) -> [Window; 2] {
        self.axes.map(|axis| axis.window)
    }

    fn finish(&self, cx: &mut Lowering, op: Op, channels: usize) -> Result<Value> {
        let layout = |dims| Layout::of(dims, Order::ChannelsFirst);
        let input = cx.place(&self.input, layout(&self.input.dims))?;
        let dims = [1, channels, self.axes[0].outputs, self.axes[1].outputs];
        let dims = &dims[..self.input.dims.len()];
        cx.compute(op, vec![input], dims, layout(dims))
    }
}

impl Axis {
    fn new(call: &Call, mut window: Window, inputs: usize, mut pad_after: usize) -> Result<Self> {
        let span = (window.kernel - 1) * window.dilation + 1;
        let same =
            ((inputs.div_ceil(window.stride) - 1) * window.stride + span).saturating_sub(inputs);
        (window.pad_before, pad_after) = match call.text("auto_pad", "NOTSET") {
            "NOTSET" | "" => (window.pad_before, pad_after),
            "VALID" => (0, 0),
            "SAME_UPPER" => (same / 2, same.div_ceil(2)),
            "SAME_LOWER" => (same.div_ceil(2), same / 2),
            other => refuse!(
                Invalid,
                "`auto_pad` is `{other}`, which ONNX does not define"
            ),
        };
        let padded = window.pad_before + inputs + pad_after;
        let ceil_mode = call.flag("ceil_mode");
        let overhang = if ceil_mode { window.stride - 1 } else { 0 };
        let Some(travel) = (padded + overhang).checked_sub(span) else {
            refuse!(
                Invalid,
                "a window of {span} does not fit an axis of {padded}, padding included; \
                 the model's input is too small"
            );
        };
        let mut outputs = travel / window.stride + 1;
        // Rounding up may not add a window that starts past the input.
        if ceil_mode && (outputs - 1) * window.stride >= window.pad_before + inputs {
            outputs -= 1;
        }
        Ok(Self {
            window,
            inputs,
            outputs,
            pad_after,
        })
    }

    /// For each output, how many taps fall on the input, or on it and its padding.
    fn tap_counts(self, with_padding: bool) -> Vec<u32> {
        let (mut window, mut extent) = (self.window, self.inputs);
        if with_padding {
            extent += std::mem::take(&mut window.pad_before) + self.pad_after;
        }
        let count = |output| window.taps(output, extent).len() as u32;
        (0..self.outputs).map(count).collect()
    }
}

/// A list attribute of `len` numbers, whose default is also their least value.
fn numbers(call: &Call, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
    let allowed = least as i64..=i32::MAX.into();
    match call.ints(name) {
        None | Some([]) => Ok(vec![least; len]),
        Some(given) if given.len() == len && given.iter().all(|it| allowed.contains(it)) => {
            sizes(name, given)
        }
        Some(given) => refuse!(
            Invalid,
            "`{name}` is {given:?}, but it needs {len} numbers of {least} or more"
        ),
    }
}
