"""Saves ONNX's own tests of single nodes, with one input as data and the others as constants.

    onnx_examples.py FOLDER OPERATOR...

Each becomes NAME.onnx, its sample NAME.x.npy, and NAME.y.npz with the outputs that ONNX expects.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

# The chip has no use for strings, or for floats of 8 bits or fewer.
KINDS = "fiub"

folder, operators = Path(sys.argv[1]), set(sys.argv[2:])
warnings.simplefilter("ignore")
np.random.seed(0)
for case in collect_testcases(None):
    graph = case.model.graph
    if len(graph.node) != 1 or graph.node[0].op_type not in operators:
        continue
    if not all(value.type.HasField("tensor_type") for value in [*graph.input, *graph.output]):
        continue
    inputs, outputs = (
        [numpy_helper.to_array(it) if isinstance(it, TensorProto) else np.asarray(it) for it in arrays]
        for arrays in case.data_sets[0]
    )
    if not all(array.dtype.kind in KINDS and array.dtype.isbuiltin == 1 for array in inputs + outputs):
        continue
    data = int(graph.node[0].op_type == "Where")
    for index in reversed(range(len(inputs))):
        if index != data:
            graph.initializer.append(numpy_helper.from_array(inputs[index], graph.input.pop(index).name))
    onnx.save(case.model, folder / f"{case.name}.onnx")
    np.save(folder / f"{case.name}.x.npy", inputs[data][None])
    np.savez(folder / f"{case.name}.y.npz", **{it.name: np.float32(y)[None] for it, y in zip(graph.output, outputs)})
