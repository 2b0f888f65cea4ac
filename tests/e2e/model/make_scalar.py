"""A model with one output, which is near 0 on some samples."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

weights = np.float32([[1], [-1], [0.5], [0.25]])
graph = helper.make_graph(
    [helper.make_node("MatMul", ["x", "w"], ["y"])],
    "scalar",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 4])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1])],
    [numpy_helper.from_array(weights, "w")],
)
opsets = [helper.make_opsetid("", 17)]
onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "scalar.onnx")

x = np.float32(np.random.default_rng(0).uniform(-1, 1, (200, 4)))
x[0] = [0.9, 0.9, 0.001, 0]
np.save("x.npy", x)
np.save("small.npy", x[:1])
y = x @ weights
np.save("near.npy", y + np.float32(1e-5))
y[7] += 2
np.save("wrong.npy", y)
