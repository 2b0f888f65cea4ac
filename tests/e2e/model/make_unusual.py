"""A model of opset 7 that reads tokens, and one whose weights lie outside it and inside an If."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)


def value(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def save(name, graph, opset, x, y, **options):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    onnx.save(model, f"{name}.onnx", **options)
    np.save(f"{name}.x.npy", x)
    np.save(f"{name}.y.npy", y)


table, weights = (random.normal(size=(rows, 8)).astype(np.float32) for rows in (50, 8))
constants = [numpy_helper.from_array(table, "table"), numpy_helper.from_array(weights, "weights")]
nodes = [helper.make_node("Gather", ["table", "x"], ["rows"]), helper.make_node("MatMul", ["rows", "weights"], ["y"])]
graph = helper.make_graph(nodes, "g", [value("x", [1, 6], TensorProto.INT64)], [value("y", [1, 6, 8])], constants)
tokens = random.integers(50, size=(16, 6))
save("tokens", graph, 7, tokens, table[tokens] @ weights)

then = helper.make_graph([helper.make_node("MatMul", ["x", "weights"], ["a"])], "a", [], [value("a", [1, 8])], constants[1:])
otherwise = helper.make_graph([helper.make_node("Neg", ["x"], ["b"])], "b", [], [value("b", [1, 8])])
nodes = [
    helper.make_node("Constant", [], ["yes"], value=numpy_helper.from_array(np.array(True))),
    helper.make_node("If", ["yes"], ["y"], then_branch=then, else_branch=otherwise),
]
graph = helper.make_graph(nodes, "g", [value("x", [1, 8])], [value("y", [1, 8])])
save("branch", graph, 13, table, table @ weights, save_as_external_data=True, location="branch.data", size_threshold=64)
