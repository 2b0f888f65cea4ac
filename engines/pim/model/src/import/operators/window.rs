//! Convolutions and pools, over one or two axes.

use crate::error::{Result, refuse};
use crate::graph::{Conv, Op, Operand, Reduction, Window};
use crate::import::array::{Array, Selection};
use crate::import::call::{Call, sizes};
use crate::import::lowering::Lowering;
use crate::import::value::{Live, Value};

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
    input: Live,
    axes: [Axis; 2],
}

pub(crate) fn conv(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let weights = call.weights(1)?;
    let input = cx.live(call.input(0)?)?;
    let mut slide =
        SlidingWindow::new(cx, call, &input, weights.dims.get(2..).unwrap_or_default())?;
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
    let channels_last: Vec<usize> = [0]
        .into_iter()
        .chain(2..weights.dims.len())
        .chain([1])
        .collect();
    let reorder = Selection::transpose(&weights.dims, &channels_last);
    let conv = Conv {
        windows: slide.windows(),
        groups,
        weights: weights.select(&mut cx.budget, &reorder, 0.0)?.into_vec(),
        bias: bias(call, filters)?,
    };
    slide.finish(cx, Op::Conv(conv), filters)
}

pub(super) fn bias(call: &Call, filters: usize) -> Result<Vec<f32>> {
    match call.floats_input(2)? {
        None => Ok(vec![0.0; filters]),
        Some(bias) if bias.data.len() == filters => Ok(bias.data.to_vec()),
        Some(bias) => refuse!(
            Invalid,
            "a bias of shape {:?} does not fit {filters} output channels",
            bias.dims
        ),
    }
}

/// The sizes of the axes that a window slides along.
pub(super) fn space<'a>(dims: &'a [usize], kernel: &[usize]) -> Result<&'a [usize]> {
    if !(3..=4).contains(&dims.len()) || dims.contains(&0) {
        refuse!(
            Unsupported,
            "its input has the shape {dims:?}, and only 1-D and 2-D windows are supported"
        );
    }
    let rank = dims.len() - 2;
    if kernel.len() != rank || kernel.contains(&0) {
        refuse!(
            Invalid,
            "the kernel {kernel:?} does not fit a {rank}-D input"
        );
    }
    Ok(&dims[2..])
}

/// A value of three or four axes, with its channels moved last.
pub(super) fn image(cx: &mut Lowering, value: &Value) -> Result<Operand> {
    let mut dims = value.dims().to_vec();
    dims.resize(4, 1);
    let Operand { source, view } = cx.operand(&value.reshaped(dims))?;
    let view = view.permuted(&[0, 2, 3, 1]);
    cx.with_whole_rows(Operand { source, view })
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
    let op = Op::Pool(Reduction::Max, slide.windows());
    Ok(slide
        .finish(cx, op, slide.input.dims[1])?
        .typed(slide.input.is_integer))
}

pub(crate) fn average_pool(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let mut slide = SlidingWindow::of_pool(cx, call)?;
    // Zeros from a Pad are inputs like any other, so they are counted before it is absorbed.
    let [down, across] = slide
        .axes
        .map(|axis| axis.tap_counts(call.flag("count_include_pad")));
    slide.absorb_padding(|value| value == 0.0);
    if down.contains(&0) || across.contains(&0) {
        refuse!(Unsupported, "a window covers only padding; reduce `pads`");
    }
    let sums = slide.finish(
        cx,
        Op::Pool(Reduction::Sum, slide.windows()),
        slide.input.dims[1],
    )?;
    let row = |&down: &u32| {
        across
            .iter()
            .map(move |&across| 1.0 / (down as f32 * across as f32))
    };
    let shares = Array::new(
        sums.dims()[2..].to_vec(),
        down.iter().flat_map(row).collect(),
    );
    cx.linear(&[(&sums, shares)])
}

impl SlidingWindow {
    fn of_pool(cx: &mut Lowering, call: &Call) -> Result<Self> {
        let kernel = sizes(
            "`kernel_shape`",
            call.ints("kernel_shape").unwrap_or_default(),
        )?;
        let input = cx.live(call.input(0)?)?;
        Self::new(cx, call, &input, &kernel)
    }

    fn new(cx: &Lowering, call: &Call, input: &Live, kernel: &[usize]) -> Result<Self> {
        let space = space(&input.dims, kernel)?;
        let rank = space.len();
        cx.budget.count(kernel)?;
        let strides = numbers(call, "strides", rank, 1)?;
        let dilations = numbers(call, "dilations", rank, 1)?;
        let pads = numbers(call, "pads", 2 * rank, 0)?;

        let mut axes = [Axis {
            window: Window::covering(1),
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
        let input = image(cx, &self.input.clone().into())?;
        let [height, width] = self.axes.map(|axis| axis.outputs);
        let result = cx.add_node(
            op,
            vec![input],
            &[self.input.dims[0], height, width, channels],
        )?;
        let result = Live::new(result.source, result.view.permuted(&[0, 3, 1, 2]));
        Ok(result
            .reshaped(result.dims[..self.input.dims.len()].to_vec())
            .into())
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
pub(super) fn numbers(call: &Call, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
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
