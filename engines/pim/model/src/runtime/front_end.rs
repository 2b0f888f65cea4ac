//! tract's ONNX reader, with the few forms that it misreads respelled as equivalent ones.

use tract_onnx::Onnx;
use tract_onnx::model::{ParseResult, ParsingContext};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, TensorProto};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::bail;
use tract_onnx::tract_hir::infer::InferenceOp;

use crate::{Limits, Model};

type Built = TractResult<(Box<dyn InferenceOp>, Vec<String>)>;

pub fn parse(model: &Model) -> TractResult<ParseResult> {
    // Shapes that the file declares may still name the symbolic batch.
    let mut reader: Onnx = onnx()
        .with_ignore_output_shapes(true)
        .with_ignore_value_info(true);
    reader.op_register.insert("Resize", resize);
    reader.op_register.insert("Upsample", resize);
    reader.op_register.insert("Squeeze", squeeze);
    let mut proto =
        reader.proto_model_for_read(&mut &*model.without_functions(&Limits::default())?)?;
    let nodes = proto.graph.iter_mut().flat_map(|graph| &mut graph.node);
    for node in nodes {
        refuse_misread(node)?;
        drop_unused_pad_value(node);
    }
    proto.graph.iter_mut().for_each(spell_out_zero_points);
    reader.parse(&proto, model.folder().and_then(|folder| folder.to_str()))
}

/// Forms for which tract gives wrong values, and no error.
fn refuse_misread(node: &NodeProto) -> TractResult<()> {
    for AttributeProto { name, s: text, .. } in &node.attribute {
        if let ("GRU" | "LSTM" | "RNN", "direction", b"reverse")
        | ("SpaceToDepth", "mode", b"CRD") = (&*node.op_type, &**name, &**text)
        {
            bail!("it ignores the `{name}` of {}", node.op_type);
        }
    }
    Ok(())
}

/// tract pads with a value whenever one is given, whatever the mode.
fn drop_unused_pad_value(node: &mut NodeProto) {
    let repeats = |it: &AttributeProto| it.name == "mode" && it.s != b"constant";
    if node.op_type == "Pad"
        && node.attribute.iter().any(repeats)
        && let Some(value) = node.input.get_mut(2)
    {
        value.clear();
    }
}

/// tract takes a QuantizeLinear's type from its zero point alone, and ignores `output_dtype`.
fn spell_out_zero_points(graph: &mut GraphProto) {
    for node in &mut graph.node {
        let stated = |it: &&AttributeProto| it.name == "output_dtype" && it.i != 0;
        if node.op_type == "QuantizeLinear"
            && node.input.get(2).is_none_or(String::is_empty)
            && let Some(element) = node.attribute.iter().find(stated)
        {
            let name = format!("{}:zero_point", node.output.concat());
            node.input.truncate(2);
            node.input.push(name.clone());
            graph.initializer.push(TensorProto {
                name,
                data_type: element.i as i32,
                int32_data: vec![0],
                ..Default::default()
            });
        }
    }
}

/// tract lacks Upsample, rounds to nearest where opset 10 rounds down, and before opset 13 does not
/// let `roi` be left out.
fn resize(context: &ParsingContext, node: &NodeProto) -> Built {
    if context.onnx_operator_set_version > 10 {
        return as_in_opset(18, "Resize", context, node);
    }
    let mut node = node.clone();
    node.attribute.push(AttributeProto {
        name: "nearest_mode".to_owned(),
        r#type: AttributeType::String.into(),
        s: b"floor".to_vec(),
        ..Default::default()
    });
    as_in_opset(10, "Resize", context, &node)
}

/// Before opset 13, tract does not let `axes` be left out.
fn squeeze(context: &ParsingContext, node: &NodeProto) -> Built {
    let opset = if node.attribute.is_empty() { 13 } else { 11 };
    as_in_opset(opset, "Squeeze", context, node)
}

/// Builds `node` as stock tract builds `operator` in the given opset.
fn as_in_opset(opset: i64, operator: &str, context: &ParsingContext, node: &NodeProto) -> Built {
    let mut context = context.clone();
    context.onnx_operator_set_version = opset;
    match onnx().op_register.0.get(operator) {
        Some(build) => build(&context, node),
        None => bail!("it has no {operator}"),
    }
}
