"""Writes QDQ models whose ranges do a Clip's work, inputs for them, and ONNX Runtime's outputs."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnx.parser
import onnxruntime

random = np.random.default_rng(0)
# Far larger than seeded inputs, so that scales taken from those would saturate.
inputs = random.normal(0, 20, (16, 8)).astype(np.float32)
np.save("x.npy", inputs)
CONSTANTS = {
    "w": random.normal(0, 0.1, (8, 8)).astype(np.float32),
    "v": random.normal(0, 0.3, (8, 4)).astype(np.float32),
    "step": np.float32(6 / 255),
    "fine": np.float32(0.001),
    "zero": np.uint8(0),
    "middle": np.int8(0),
}
MODELS = {
    "relu6": """
        a = MatMul(x, w)
        q = QuantizeLinear(a, step, zero)
        b = DequantizeLinear(q, step, zero)""",
    "signed": """
        a = MatMul(x, w)
        q = QuantizeLinear<output_dtype = 3>(a, step)
        b = DequantizeLinear(q, step)""",
    # Training for 8 bits leaves float weights behind a QuantizeLinear.
    "trained": """
        q = QuantizeLinear(w, fine, middle)
        narrowed = DequantizeLinear(q, fine, middle)
        b = MatMul(x, narrowed)""",
}
for name, body in MODELS.items():
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21]>
        net (float[1, 8] x) => (float[1, 4] y) {{ {body}
            y = MatMul(b, v)
        }}"""
    )
    used = {value for node in model.graph.node for value in node.input}
    for constant in sorted(used & CONSTANTS.keys()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(CONSTANTS[constant]), constant))
    onnx.save(model, f"{name}.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(f"{name}.onnx", options)
    np.save(f"{name}.npy", np.vstack([session.run(None, {"x": one[None]})[0] for one in inputs]))
