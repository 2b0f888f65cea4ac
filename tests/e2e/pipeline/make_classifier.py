"""A classifier of sequences of any length, and shards whose order by name is not their alphabetical one."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
weights = random.normal(size=(6, 10)).astype(np.float32)
nodes = [
    helper.make_node("MatMul", ["x", "weights"], ["scores"]),
    helper.make_node("ReduceMean", ["scores"], ["y"], axes=[1], keepdims=0),
]
x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", "length", 6])
y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", 10])
graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(weights, "weights")])
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), "m.onnx")

samples = random.normal(size=(9000, 3, 6)).astype(np.float32)
floats = (samples @ weights).mean(axis=1)
Path("data/shards").mkdir(parents=True)
for number, shard in enumerate(np.array_split(samples, 12)):
    np.save(f"data/shards/part-{number}.npy", shard)
Path("data/shards/._part-0.npy").write_text("a file manager's")
np.save("few.npy", samples[:20])
np.save("calibration.npy", random.normal(size=(200, 3, 6)))
np.save("floats.npy", floats)
np.save("labels.npy", np.where(random.random(9000) < 0.7, floats.argmax(axis=1), 3))
