//! Resize, and the older Upsample, to the nearest element.

use crate::error::{Result, refuse};
use crate::import::array::Selection;
use crate::import::call::{Call, axes, sizes};
use crate::import::lowering::Lowering;
use crate::import::value::Value;

/// One axis before and after. ONNX defines the mapping in single precision.
#[derive(Clone, Copy)]
struct AxisScale {
    from: usize,
    to: usize,
    scale: f32,
}

pub(crate) fn resize(cx: &mut Lowering, call: &Call) -> Result<Value> {
    let mode = call.text("mode", "nearest");
    if mode != "nearest" {
        refuse!(
            Unsupported,
            "its mode is `{mode}`, and only `nearest` is supported"
        );
    }
    let input = call.input(0)?;
    let stretches = stretches(call, input.dims())?;
    let (locate, round) = (locator(call)?, rounding(call)?);
    let position = |axis: usize, index: usize| match stretches[axis] {
        AxisScale { from: 0, .. } => None,
        it if it.scale == 1.0 => Some(index.min(it.from - 1)),
        it => Some((round(locate(index as f32, it), it.scale) as usize).min(it.from - 1)),
    };
    let dims = stretches.iter().map(|stretch| stretch.to).collect();
    cx.select(input, &Selection::new(dims, position), 0.0)
}

fn stretches(call: &Call, dims: &[usize]) -> Result<Vec<AxisScale>> {
    let resized = axes(call.ints("axes"), dims.len())?;
    let scales = call.floats_input(if call.opset() < 11 { 1 } else { 2 })?;
    let scales = scales.map_or(&[][..], |scales| &scales.data);
    let wanted = sizes("`sizes`", call.list("sizes", 3)?.unwrap_or_default())?;
    let policy = call.text("keep_aspect_ratio_policy", "stretch");
    if policy != "stretch" {
        refuse!(
            Unsupported,
            "its aspect policy is `{policy}`; give it the sizes themselves"
        );
    }

    let unchanged = |&from| AxisScale {
        from,
        to: from,
        scale: 1.0,
    };
    let mut stretches: Vec<AxisScale> = dims.iter().map(unchanged).collect();
    for (i, &axis) in resized.iter().enumerate() {
        let it = &mut stretches[axis];
        (it.to, it.scale) = if wanted.len() == resized.len() {
            (wanted[i], wanted[i] as f32 / it.from as f32)
        } else if scales.len() == resized.len() && scales[i] > 0.0 {
            ((it.from as f32 * scales[i]) as usize, scales[i])
        } else {
            refuse!(Invalid, "it needs a size or a positive scale for each axis");
        };
    }
    Ok(stretches)
}

/// From a position in the result to one in the input.
fn locator(call: &Call) -> Result<fn(f32, AxisScale) -> f32> {
    let default = if call.opset() < 11 {
        "asymmetric"
    } else {
        "half_pixel"
    };
    Ok(match call.text("coordinate_transformation_mode", default) {
        "asymmetric" => |x, it| x / it.scale,
        "half_pixel" => |x, it| (x + 0.5) / it.scale - 0.5,
        "tf_half_pixel_for_nn" => |x, it| (x + 0.5) / it.scale,
        "pytorch_half_pixel" => |x, it| match it.to {
            1 => 0.0,
            _ => (x + 0.5) / it.scale - 0.5,
        },
        "half_pixel_symmetric" => |x, it| {
            let kept = it.to as f32 / (it.scale * it.from as f32);
            it.from as f32 / 2.0 * (1.0 - kept) + (x + 0.5) / it.scale - 0.5
        },
        "align_corners" => |x, it| x * (it.from - 1) as f32 / (it.to - 1).max(1) as f32,
        other => refuse!(
            Unsupported,
            "the coordinate mode `{other}` is not supported"
        ),
    })
}

/// From a position in the input, and the axis's scale, to an index.
fn rounding(call: &Call) -> Result<fn(f32, f32) -> f32> {
    if call.opset() < 11 {
        return Ok(|x, scale| if scale < 1.0 { x.ceil() } else { x.floor() });
    }
    Ok(match call.text("nearest_mode", "round_prefer_floor") {
        "round_prefer_floor" => |x, _| (x - 0.5).ceil(),
        "round_prefer_ceil" => |x, _| (x + 0.5).floor(),
        "floor" => |x, _| x.floor(),
        "ceil" => |x, _| x.ceil(),
        other => refuse!(
            Invalid,
            "`nearest_mode` is `{other}`, which ONNX does not define"
        ),
    })
}
