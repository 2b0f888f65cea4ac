//! Resize, and the older Upsample: to the nearest element, linear or cubic.

use crate::error::{Result, refuse};
use crate::import::array::{Array, Selection};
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
    let input = call.input(0)?;
    let (stretches, locate) = (stretches(call, input.dims())?, locator(call)?);
    cx.budget
        .count(&Vec::from_iter(stretches.iter().map(|stretch| stretch.to)))?;
    // ONNX's reference and ONNX Runtime then put the last corner in different places.
    let is_fractional =
        |it: &AxisScale| (it.scale * it.from as f32 - it.to as f32).abs() > 1e-3 * it.scale;
    if call.text("coordinate_transformation_mode", "") == "align_corners"
        && stretches.iter().any(is_fractional)
    {
        refuse!(
            Unsupported,
            "`align_corners` is ambiguous with a scale that gives no whole size; give `sizes` instead"
        );
    }
    match call.text("mode", "nearest") {
        "nearest" => {}
        mode @ ("linear" | "bilinear" | "cubic") => {
            let cubic = (mode == "cubic").then(|| call.float("cubic_coeff_a", -0.75));
            let mut changed = stretches
                .iter()
                .enumerate()
                .filter(|(_, it)| it.scale != 1.0);
            return changed.try_fold(input.clone(), |value, (axis, &stretch)| {
                let filter = Filter {
                    cubic,
                    width: if call.flag("antialias") {
                        stretch.scale.recip().max(1.0)
                    } else {
                        1.0
                    },
                    excludes_outside: call.flag("exclude_outside"),
                };
                let points = (0..stretch.to).map(|index| locate(index as f32, stretch));
                filter.interpolate(cx, &value, axis, &Vec::from_iter(points))
            });
        }
        mode => refuse!(Invalid, "its mode is `{mode}`, which ONNX does not define"),
    }
    let round = rounding(call)?;
    let position = |axis: usize, index: usize| match stretches[axis] {
        AxisScale { from: 0, .. } => None,
        it if it.scale == 1.0 => Some(index.min(it.from - 1)),
        it => Some((round(locate(index as f32, it), it.scale) as usize).min(it.from - 1)),
    };
    let dims = stretches.iter().map(|stretch| stretch.to).collect();
    cx.select(input, &Selection::new(dims, position), 0.0)
}

/// How much an element counts at a distance from it.
struct Filter {
    /// The coefficient of a cubic filter. Without it, the filter is linear.
    cubic: Option<f32>,
    /// Antialiasing stretches it by this.
    width: f32,
    /// Whether elements beyond the edge count for nothing, and not as the edge's.
    excludes_outside: bool,
}

impl Filter {
    fn weight(&self, distance: f32) -> f32 {
        match (self.cubic, distance.abs() / self.width) {
            (None, x) => (1.0 - x).max(0.0),
            (Some(a), x @ ..=1.0) => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            (Some(a), x @ ..2.0) => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
            _ => 0.0,
        }
    }

    /// The value at each of `points` along an axis.
    fn interpolate(
        &self,
        cx: &mut Lowering,
        value: &Value,
        axis: usize,
        points: &[f32],
    ) -> Result<Value> {
        let mut dims = value.dims().to_vec();
        let Some(last) = std::mem::replace(&mut dims[axis], points.len())
            .checked_sub(1)
            .filter(|_| !points.is_empty())
        else {
            refuse!(Unsupported, "a tensor is empty, which the chip cannot hold");
        };
        let reach = (self.width * if self.cubic.is_some() { 2.0 } else { 1.0 }).ceil() as isize;
        cx.budget.count(&[points.len(), 2 * reach as usize])?;
        let weight = |point: f32, tap: isize| match point.floor() + tap as f32 {
            at if self.excludes_outside && !(0.0..=last as f32).contains(&at) => 0.0,
            at => self.weight(at - point),
        };
        let total = |&point: &f32| {
            (1 - reach..=reach)
                .map(|tap| weight(point, tap))
                .sum::<f32>()
        };
        let totals = Vec::from_iter(points.iter().map(total));
        let mut shape = vec![1; dims.len() - axis];
        shape[0] = points.len();
        let mut taps = Vec::new();
        for tap in 1 - reach..=reach {
            let neighbour = |index: usize| last.min((points[index].floor() + tap as f32) as usize);
            let position = |at, index| Some(if at == axis { neighbour(index) } else { index });
            let shares = points
                .iter()
                .zip(&totals)
                .map(|(&point, total)| weight(point, tap) / total);
            taps.push((
                cx.select(value, &Selection::new(dims.clone(), position), 0.0)?,
                Array::new(shape.clone(), shares.collect()),
            ));
        }
        cx.linear(&Vec::from_iter(
            taps.iter().map(|(value, shares)| (value, shares.clone())),
        ))
    }
}

fn stretches(call: &Call, dims: &[usize]) -> Result<Vec<AxisScale>> {
    let resized = axes(call.ints("axes"), dims.len())?;
    let scales = call.floats_input(if call.opset < 11 { 1 } else { 2 })?;
    let listed = call.attribute("scales").map_or(&[][..], |it| &it.floats);
    let scales = scales.map_or(listed, |scales| &scales.data);
    let wanted = sizes("`sizes`", call.list("sizes", 3)?.unwrap_or_default())?;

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
    let scales = resized.iter().map(|&axis| stretches[axis].scale);
    let common = match call.text("keep_aspect_ratio_policy", "stretch") {
        "not_larger" if !wanted.is_empty() => scales.fold(f32::INFINITY, f32::min),
        "not_smaller" if !wanted.is_empty() => scales.fold(0.0, f32::max),
        _ => return Ok(stretches),
    };
    for &axis in &resized {
        let it = &mut stretches[axis];
        (it.to, it.scale) = ((it.from as f32 * common).round() as usize, common);
    }
    Ok(stretches)
}

/// From a position in the result to one in the input.
fn locator(call: &Call) -> Result<fn(f32, AxisScale) -> f32> {
    let default = if call.opset < 11 {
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
        "align_corners" => |x, it| x * (it.from as f32 - 1.0) / (it.to as f32 - 1.0).max(1.0),
        other => refuse!(
            Unsupported,
            "the coordinate mode `{other}` is not supported"
        ),
    })
}

/// From a position in the input, and the axis's scale, to an index.
fn rounding(call: &Call) -> Result<fn(f32, f32) -> f32> {
    if call.opset < 11 {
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
