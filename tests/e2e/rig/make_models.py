"""Writes small ONNX models, inputs for them, and ONNX Runtime's outputs as NAME.npy."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnxruntime import quantization

random = np.random.default_rng(0)


def save(name: str, graph: str, **shapes: tuple[int, ...]) -> None:
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 13]>' + graph)
    for weight, shape in shapes.items():
        values = random.normal(0, 0.2, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, weight))
    onnx.save(model, f"{name}.onnx")


save(
    "float",
    """net (float[batch, 3, 8, 8] x) => (float[batch, 10] y) {
        features = Conv(x, filters, bias)
        active = Relu(features)
        flat = Flatten(active)
        y = MatMul(flat, dense)
    }""",
    filters=(8, 3, 3, 3),
    bias=(8,),
    dense=(288, 10),
)
save(
    "tokens",
    "net (int64[batch, length] ids) => (float[batch, length, 4] y) { y = Gather(table, ids) }",
    table=(5, 4),
)
inputs = random.normal(size=(4, 3, 8, 8)).astype(np.float32)
np.save("x.npy", inputs)


class Samples(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.left = iter([{"x": inputs}])

    def get_next(self) -> dict | None:
        return next(self.left, None)


quantization.quantize_static("float.onnx", "static.onnx", Samples(), per_channel=True, reduce_range=True)
quantization.quantize_dynamic("float.onnx", "dynamic.onnx", weight_type=quantization.QuantType.QUInt8)
for name in ("float", "static", "dynamic"):
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    np.save(f"{name}.npy", np.vstack([session.run(None, {"x": one[None]})[0] for one in inputs]))

wrong = np.load("float.npy")
wrong[2] = wrong[2][::-1]
np.save("wrong.npy", wrong)
