"""Writes policies with the operators that MLGO's have, and runs them in TFLite's interpreter."""

import json
import pathlib

import flatbuffers
import numpy
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

TYPES = {"float32": 0, "int32": 2, "int64": 4}


class Graph:
    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []

    def tensor(self, kind, shape, name=""):
        tensor = schema.TensorT()
        tensor.type, tensor.shape, tensor.name = TYPES[kind], list(shape), name
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values, kind="float32"):
        values, buffer = numpy.asarray(values, kind), schema.BufferT()
        buffer.data = numpy.frombuffer(values.tobytes(), "uint8")
        self.model.buffers.append(buffer)
        number = self.tensor(kind, values.shape)
        self.graph.tensors[number].buffer = len(self.model.buffers) - 1
        return number

    def add(self, name, inputs, shape, kind="float32", options=None, **fields):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [self.tensor(kind, shape)]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def normalise(self, feature):
        """As MLGO does: the feature's quantile, with its square and root, and its z-score."""
        source, one = self.tensor("int64", [1], f"action_{feature}:0"), [1, 1]
        self.graph.inputs.append(source)
        value = self.add("RESHAPE", [source, self.constant(one, "int32")], one, "int64")
        bounds = [-30.0, 0.0, 0.0, 1.0, 2.0, 3.0, 5.0, 20.0, 100.0]
        bucket = self.add("BUCKETIZE", [value], one, "int32", "Bucketize", boundaries=bounds)
        share = self.add("MUL", [self.add("CAST", [bucket], one), self.constant(1 / 9)], one)
        centred = self.add("SUB", [self.add("CAST", [value], one), self.constant(3)], one)
        parts = [
            share,
            self.add("MUL", [share, share], one),
            self.add("SQRT", [share], one),
            self.add("DIV", [centred, self.constant(300)], one),
        ]
        return self.add("CONCATENATION", parts, [1, 4], options="Concatenation", axis=-1)


def save(folder, features):
    graph, random, width = Graph(), numpy.random.default_rng(11), 4 * len(features)
    graph.graph.inputs.append(graph.tensor("int32", [1], "action_step_type:0"))
    parts = [graph.normalise(feature) for feature in features]
    row = graph.add("CONCATENATION", parts, [1, width], options="Concatenation", axis=1)
    row = graph.add("SUB", [row, graph.constant([0.4, 0.2, 0.6, 0] * len(features))], [1, width])
    for units, relu in [(16, 1), (2, 0)]:
        weights = random.normal(size=(units, width))
        weights -= weights.mean(axis=1, keepdims=True)
        inputs = [row, graph.constant(weights), graph.constant(random.normal(size=units) / 50)]
        options = {"options": "FullyConnected", "fusedActivationFunction": relu}
        row, width = graph.add("FULLY_CONNECTED", inputs, [1, units], **options), units
    axis = graph.constant(-1, "int32")
    best = graph.add("ARG_MAX", [row, axis], [1], "int64", "ArgMax", outputType=TYPES["int64"])
    graph.graph.outputs = [graph.add("MINIMUM", [best, graph.constant(1, "int64")], [1], "int64")]
    graph.graph.tensors[graph.graph.outputs[0]].name = "StatefulPartitionedCall:0"

    builder, folder = flatbuffers.Builder(), pathlib.Path(folder)
    builder.Finish(graph.model.Pack(builder), b"TFL3")
    folder.mkdir()
    (folder / "model.tflite").write_bytes(builder.Output())
    tensor = {"name": "StatefulPartitionedCall", "port": 0, "type": "int64_t", "shape": [1]}
    outputs = [{"logging_name": "inlining_decision", "tensor_spec": tensor}]
    (folder / "output_spec.json").write_text(json.dumps(outputs))


def decide(folder, records, out):
    """Writes the interpreter's decisions for the sites of each record."""
    interpreter = Interpreter(f"{folder}/model.tflite")
    interpreter.allocate_tensors()

    def decision(record, site):
        for tensor in interpreter.get_input_details():
            values = record.get(tensor["name"].removeprefix("action_").removesuffix(":0"))
            value = numpy.array([values[site] if values else 0], tensor["dtype"])
            interpreter.set_tensor(tensor["index"], value)
        interpreter.invoke()
        return int(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])

    records = json.loads(pathlib.Path(records).read_text())
    answers = [[decision(it, site) for site in range(len(it["reward"]))] for it in records]
    pathlib.Path(out).write_text(json.dumps(answers))
