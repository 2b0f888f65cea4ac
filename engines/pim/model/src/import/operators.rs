//! The table of supported ONNX operators.

mod activation;
mod arithmetic;
mod constant;
mod dense;
mod join;
mod movement;
mod reduce;
mod reshape;
mod resize;
mod window;

use std::collections::BTreeSet;

use super::call::Call;
use super::lowering::Lowering;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::{ErrorKind, ImportError, onnx};

type Lower = fn(&mut Lowering, &Call) -> Result<Value>;

/// Operators that work on the model's data, and on constants too unless they have weights.
const ON_DATA: &[(&str, Lower)] = &[
    ("Add", arithmetic::sum),
    ("AveragePool", window::average_pool),
    ("BatchNormalization", arithmetic::batch_norm),
    ("Cast", constant::cast),
    ("CastLike", constant::cast_like),
    ("Clip", activation::clip),
    ("Concat", join::concat),
    ("Conv", window::conv),
    ("Div", arithmetic::div),
    ("Dropout", reshape::dropout),
    ("Expand", movement::expand),
    ("Flatten", reshape::flatten),
    ("Gather", movement::gather),
    ("Gemm", dense::gemm),
    ("GlobalAveragePool", reduce::global_average_pool),
    ("GlobalMaxPool", reduce::global_max_pool),
    ("HardSigmoid", activation::hard_sigmoid),
    ("HardSwish", activation::hard_swish),
    ("Identity", reshape::identity),
    ("LeakyRelu", activation::leaky_relu),
    ("MatMul", dense::mat_mul),
    ("MaxPool", window::max_pool),
    ("Mul", arithmetic::mul),
    ("Neg", arithmetic::neg),
    ("PRelu", activation::prelu),
    ("Pad", movement::pad),
    ("ReduceMax", reduce::reduce_max),
    ("ReduceMean", reduce::reduce_mean),
    ("Relu", activation::relu),
    ("Reshape", reshape::reshape),
    ("Resize", resize::resize),
    ("Shape", constant::shape),
    ("Sigmoid", activation::sigmoid),
    ("Size", constant::size),
    ("Slice", movement::slice),
    ("Softmax", activation::softmax),
    ("Split", join::split),
    ("Squeeze", reshape::squeeze),
    ("Sub", arithmetic::sub),
    ("Sum", arithmetic::sum),
    ("Tanh", activation::tanh),
    ("Tile", movement::tile),
    ("Transpose", movement::transpose),
    ("Unsqueeze", reshape::unsqueeze),
    ("Upsample", resize::resize),
];

/// Operators that are only folded, as exporters use them to compute shapes and weights.
const ON_CONSTANTS: &[(&str, Lower)] = &[
    ("Abs", constant::abs),
    ("Ceil", |cx, call| constant::map(cx, call, f32::ceil)),
    ("Constant", constant::constant),
    ("ConstantOfShape", constant::constant_of_shape),
    ("Equal", |cx, call| constant::compare(cx, call, f64::eq)),
    ("Floor", |cx, call| constant::map(cx, call, f32::floor)),
    ("Greater", |cx, call| constant::compare(cx, call, f64::gt)),
    ("Less", |cx, call| constant::compare(cx, call, f64::lt)),
    ("Max", constant::max),
    ("Min", constant::min),
    ("Mod", constant::modulo),
    ("Not", constant::not),
    ("Pow", constant::pow),
    ("Range", constant::range),
    ("Reciprocal", |cx, call| constant::map(cx, call, f32::recip)),
    ("ReduceProd", constant::reduce_prod),
    ("Sqrt", |cx, call| constant::map(cx, call, f32::sqrt)),
    ("Where", constant::choose),
];

/// The operators that may be applied to a model's data, in alphabetical order.
pub fn supported_operators() -> impl Iterator<Item = &'static str> {
    ON_DATA.iter().map(|(name, _)| *name)
}

fn find(node: &onnx::Node) -> Option<Lower> {
    let mut table = ON_DATA.iter().chain(ON_CONSTANTS);
    let (_, lower) = table.find(|(name, _)| *name == node.op_type)?;
    onnx::is_default_domain(&node.domain).then_some(*lower)
}

/// Names the first unsupported node, and every other unsupported operator with it, so that the
/// user need not find them one by one.
pub(crate) fn check_supported(nodes: &[&onnx::Node]) -> Result<()> {
    let mut unsupported = nodes.iter().filter(|node| find(node).is_none());
    let Some(first) = unsupported.next() else {
        return Ok(());
    };
    let mut others: BTreeSet<String> = unsupported.map(|node| node.operator()).collect();
    others.remove(&first.operator());
    let also = match Vec::from_iter(others).join(", ") {
        list if list.is_empty() => list,
        list => format!(" (nor, elsewhere in the model, {list})"),
    };
    let advice = if first.op_type.contains("Quantize") || first.op_type.starts_with("QLinear") {
        "give the float model, which the compiler quantises itself"
    } else {
        "replace it, or cut the model before it with onnx.utils.extract_model"
    };
    let message = format!("the chip cannot run this operator{also}; {advice}");
    Err(ImportError::new(ErrorKind::Unsupported, message).at_node(first))
}

pub(crate) fn lower(lowering: &mut Lowering, call: &Call) -> Result<Value> {
    if call.output > 0 && call.node.op_type != "Split" {
        let name = &call.node.output[call.output];
        refuse!(
            Unsupported,
            "its extra output `{name}` is used, but only the first is supported; \
             export the model for inference"
        );
    }
    match find(call.node) {
        Some(lower) => lower(lowering, call),
        None => refuse!(Unsupported, "the chip cannot run this operator"),
    }
}
