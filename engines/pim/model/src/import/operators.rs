//! The table of supported ONNX operators.

mod activation;
mod arithmetic;
mod attention;
mod constant;
mod dense;
mod einsum;
mod join;
mod logic;
mod lookup;
mod movement;
mod normalise;
mod quantised;
mod recurrent;
mod reduce;
mod reshape;
mod resize;
mod transposed;
mod window;

use std::collections::HashSet;

use super::call::Call;
use super::lowering::Lowering;
use super::value::Value;
use crate::error::{Result, refuse};
use crate::graph::Primitive;
use crate::{ErrorKind, ImportError, onnx};
use HostRule::{Computes, ComputesFirst, Moves, MovesFirst, Never};
use Lower::{Many, One, Unary};

#[derive(Clone, Copy)]
enum Lower {
    One(fn(&mut Lowering, &Call) -> Result<Value>),
    Many(fn(&mut Lowering, &Call) -> Result<Vec<Value>>),
    Unary(Primitive),
}

/// Which of an operator's inputs may be the host's, for the operator to be the host's too.
/// Any other input must be a constant, since it may decide the result's shape.
#[derive(Clone, Copy)]
pub(super) enum HostRule {
    Never,
    /// Any. It only moves them, so they may have been looked up in a table.
    Moves,
    MovesFirst,
    /// Any that has not been looked up.
    Computes,
    ComputesFirst,
}

impl HostRule {
    pub(super) fn takes(self, input: usize, is_looked_up: bool) -> bool {
        match self {
            Never => false,
            Moves => true,
            MovesFirst => input == 0,
            Computes => !is_looked_up,
            ComputesFirst => input == 0 && !is_looked_up,
        }
    }
}

type Operator = (&'static str, HostRule, Lower);

/// Operators that work on the model's data, and on constants too unless they have windows.
const ON_DATA: &[Operator] = &[
    ("Abs", Computes, One(arithmetic::abs)),
    ("Add", Computes, One(arithmetic::sum)),
    ("And", Computes, One(logic::and)),
    ("ArgMax", Never, One(reduce::arg_max)),
    ("ArgMin", Never, One(reduce::arg_min)),
    ("Attention", Never, Many(attention::attention)),
    ("AveragePool", Never, One(window::average_pool)),
    ("BatchNormalization", Never, One(normalise::batch_norm)),
    ("Cast", Moves, One(constant::cast)),
    ("CastLike", MovesFirst, One(constant::cast_like)),
    ("Celu", Never, One(activation::celu)),
    ("Clip", ComputesFirst, One(activation::clip)),
    ("Concat", Moves, One(join::concat)),
    ("Conv", Never, One(window::conv)),
    ("ConvInteger", Never, One(quantised::conv_integer)),
    ("ConvTranspose", Never, One(transposed::conv_transpose)),
    ("Cos", Computes, Unary(Primitive::Cos)),
    ("DepthToSpace", Never, One(movement::depth_to_space)),
    ("DequantizeLinear", Never, One(quantised::dequantize_linear)),
    ("Div", Computes, One(arithmetic::div)),
    ("Dropout", MovesFirst, One(reshape::dropout)),
    (
        "DynamicQuantizeLinear",
        Never,
        Many(quantised::dynamic_quantize_linear),
    ),
    ("Einsum", Never, One(einsum::einsum)),
    ("Elu", Never, One(activation::elu)),
    ("Erf", Never, Unary(Primitive::Erf)),
    ("Exp", Computes, Unary(Primitive::Exp)),
    ("Expand", MovesFirst, One(movement::expand)),
    ("Flatten", MovesFirst, One(reshape::flatten)),
    ("GRU", Never, Many(recurrent::gru)),
    ("Gather", Moves, One(movement::gather)),
    ("Gelu", Never, One(activation::gelu)),
    ("Gemm", Never, One(dense::gemm)),
    ("GlobalAveragePool", Never, One(reduce::global_average_pool)),
    ("GlobalMaxPool", Never, One(reduce::global_max_pool)),
    ("Greater", Computes, One(logic::greater)),
    ("GreaterOrEqual", Computes, One(logic::greater_or_equal)),
    ("GroupNormalization", Never, One(normalise::group_norm)),
    ("HardSigmoid", Never, One(activation::hard_sigmoid)),
    ("HardSwish", Never, One(activation::hard_swish)),
    ("Identity", MovesFirst, One(reshape::identity)),
    (
        "InstanceNormalization",
        Never,
        One(normalise::instance_norm),
    ),
    ("IsNaN", Computes, One(logic::is_nan)),
    ("LRN", Never, One(normalise::lrn)),
    ("LSTM", Never, Many(recurrent::lstm)),
    ("LayerNormalization", Never, Many(normalise::layer_norm)),
    ("LeakyRelu", Never, One(activation::leaky_relu)),
    ("Less", Computes, One(logic::less)),
    ("LessOrEqual", Computes, One(logic::less_or_equal)),
    ("Log", Computes, Unary(Primitive::Log)),
    ("LogSoftmax", Never, One(attention::log_softmax)),
    ("LpNormalization", Never, One(normalise::lp_norm)),
    ("MatMul", Never, One(dense::mat_mul)),
    ("MatMulInteger", Never, One(quantised::mat_mul_integer)),
    ("Max", Computes, One(arithmetic::max)),
    ("MaxPool", Never, One(window::max_pool)),
    ("Mean", Computes, One(arithmetic::mean)),
    ("Min", Computes, One(arithmetic::min)),
    ("Mish", Never, One(activation::mish)),
    ("Mul", Computes, One(arithmetic::mul)),
    ("Neg", Computes, One(arithmetic::neg)),
    ("Not", Computes, One(logic::not)),
    ("Or", Computes, One(logic::or)),
    ("PRelu", Never, One(activation::prelu)),
    ("Pad", MovesFirst, One(movement::pad)),
    ("Pow", Computes, One(arithmetic::pow)),
    ("QLinearConv", Never, One(quantised::q_linear_conv)),
    ("QLinearMatMul", Never, One(quantised::q_linear_mat_mul)),
    ("QuantizeLinear", Never, One(quantised::quantize_linear)),
    ("RMSNormalization", Never, One(normalise::rms_norm)),
    ("RNN", Never, Many(recurrent::rnn)),
    ("Reciprocal", Computes, Unary(Primitive::Power(-1.0))),
    ("ReduceL1", Never, One(reduce::reduce_l1)),
    ("ReduceL2", Never, One(reduce::reduce_l2)),
    ("ReduceMax", ComputesFirst, One(reduce::reduce_max)),
    ("ReduceMean", Never, One(reduce::reduce_mean)),
    ("ReduceMin", ComputesFirst, One(reduce::reduce_min)),
    ("ReduceSum", ComputesFirst, One(reduce::reduce_sum)),
    ("ReduceSumSquare", Never, One(reduce::reduce_sum_square)),
    ("Relu", Computes, One(activation::relu)),
    ("Reshape", MovesFirst, One(reshape::reshape)),
    ("Resize", Never, One(resize::resize)),
    ("Selu", Never, One(activation::selu)),
    ("Shape", Never, One(constant::shape)),
    ("Sigmoid", Never, Unary(Primitive::Sigmoid)),
    ("Sin", Computes, Unary(Primitive::Sin)),
    ("Size", Never, One(constant::size)),
    ("Slice", MovesFirst, One(movement::slice)),
    ("Softmax", Never, One(attention::softmax)),
    ("Softplus", Never, Unary(Primitive::Softplus)),
    ("Softsign", Never, One(activation::softsign)),
    ("SpaceToDepth", Never, One(movement::space_to_depth)),
    ("Split", MovesFirst, Many(join::split)),
    ("Sqrt", Computes, Unary(Primitive::Power(0.5))),
    ("Squeeze", MovesFirst, One(reshape::squeeze)),
    ("Sub", Computes, One(arithmetic::sub)),
    ("Sum", Computes, One(arithmetic::sum)),
    ("Swish", Never, One(activation::swish)),
    ("Tanh", Never, Unary(Primitive::Tanh)),
    ("Tile", MovesFirst, One(movement::tile)),
    ("TopK", Never, Many(reduce::top_k)),
    ("Transpose", MovesFirst, One(movement::transpose)),
    ("Trilu", ComputesFirst, One(logic::trilu)),
    ("Unsqueeze", MovesFirst, One(reshape::unsqueeze)),
    ("Upsample", Never, One(resize::resize)),
    ("Where", Computes, One(logic::choose)),
];

/// Operators that are only folded, as exporters use them for shapes, weights and masks.
const ON_CONSTANTS: &[Operator] = &[
    (
        "Ceil",
        Computes,
        One(|cx, call| constant::map(cx, call, f32::ceil)),
    ),
    ("Constant", Never, One(constant::constant)),
    ("ConstantOfShape", Never, One(constant::constant_of_shape)),
    ("CumSum", ComputesFirst, One(lookup::cum_sum)),
    ("Equal", Computes, One(logic::equal)),
    (
        "Floor",
        Computes,
        One(|cx, call| constant::map(cx, call, f32::floor)),
    ),
    ("GatherElements", Moves, One(lookup::gather_elements)),
    ("GatherND", Moves, One(lookup::gather_nd)),
    ("Mod", Computes, One(constant::modulo)),
    ("Range", Never, One(constant::range)),
    ("ReduceProd", ComputesFirst, One(reduce::reduce_prod)),
    (
        "Round",
        Computes,
        One(|cx, call| constant::map(cx, call, f32::round_ties_even)),
    ),
    ("Xor", Computes, One(logic::xor)),
];

/// What ONNX Runtime's quantiser writes in the domain `com.microsoft`.
const MICROSOFT: &[Operator] = &[
    ("DequantizeLinear", Never, One(quantised::dequantize_linear)),
    ("QGemm", Never, One(quantised::q_gemm)),
    (
        "QLinearAdd",
        Never,
        One(|cx, call| quantised::binary(cx, call, Lowering::add)),
    ),
    (
        "QLinearAveragePool",
        Never,
        One(|cx, call| quantised::unary(cx, call, window::average_pool)),
    ),
    ("QLinearConcat", Never, One(quantised::q_linear_concat)),
    (
        "QLinearGlobalAveragePool",
        Never,
        One(|cx, call| quantised::unary(cx, call, reduce::global_average_pool)),
    ),
    (
        "QLinearLeakyRelu",
        Never,
        One(|cx, call| quantised::unary(cx, call, activation::leaky_relu)),
    ),
    (
        "QLinearMul",
        Never,
        One(|cx, call| quantised::binary(cx, call, Lowering::multiply)),
    ),
    ("QLinearSigmoid", Never, One(quantised::q_linear_sigmoid)),
    ("QLinearSoftmax", Never, One(quantised::q_linear_softmax)),
    ("QuantizeLinear", Never, One(quantised::quantize_linear)),
];

/// The operators of ONNX's own that may be applied to a model's data, in alphabetical order.
pub fn supported_operators() -> impl Iterator<Item = &'static str> {
    ON_DATA.iter().map(|(name, ..)| *name)
}

fn find(node: &onnx::Node) -> Option<&'static Operator> {
    let tables: &[&[Operator]] = match &*node.domain {
        "com.microsoft" => &[MICROSOFT],
        domain if onnx::is_default_domain(domain) => &[ON_DATA, ON_CONSTANTS],
        _ => &[],
    };
    tables
        .iter()
        .copied()
        .flatten()
        .find(|it| it.0 == node.op_type)
}

pub(super) fn is_supported(node: &onnx::Node) -> bool {
    find(node).is_some()
}

pub(super) fn host_rule(node: &onnx::Node) -> HostRule {
    find(node).map_or(Never, |operator| operator.1)
}

/// An error for the first node of each operator that is not supported.
pub(super) fn unsupported(nodes: &[&onnx::Node]) -> Vec<ImportError> {
    let message = "the chip cannot run this operator; replace it, or cut the model before it with \
                   onnx.utils.extract_model";
    let mut seen = HashSet::new();
    let firsts = nodes
        .iter()
        .filter(|node| !is_supported(node) && seen.insert(node.operator()));
    let error = || ImportError::new(ErrorKind::Unsupported, message.to_owned());
    firsts.map(|node| error().at_node(node)).collect()
}

/// The node's outputs, as far as they are supported.
pub(super) fn lower(cx: &mut Lowering, call: &Call) -> Result<Vec<Value>> {
    match find(call.node).map(|operator| operator.2) {
        Some(One(lower)) => Ok(vec![lower(cx, call)?]),
        Some(Many(lower)) => lower(cx, call),
        Some(Unary(primitive)) => Ok(vec![cx.apply(call.input(0)?, primitive)?]),
        None => refuse!(Unsupported, "the chip cannot run this operator"),
    }
}
