import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import kiln

KILN = str(Path(sys.executable).with_name("kiln"))


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """None of the user's settings may point a test at a real farm."""
    for name in [name for name in os.environ if name.startswith(("KILN_", "OTEL_"))]:
        if name != "KILN_POSTGRES_BIN":
            del os.environ[name]
    folder = tmp_path_factory.mktemp("home")
    os.environ.update(KILN_HOME=str(folder / "kiln"), XDG_CONFIG_HOME=str(folder))
    return folder / "kiln"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def client():
    with kiln.Client() as embedded:
        yield embedded


@pytest.fixture
def command():
    return lambda line: subprocess.run(
        [KILN, *line.split()], capture_output=True, text=True, check=False
    )


@pytest.fixture
def interrupt():
    """Runs a program until it prints `cue` on stderr, presses Ctrl-C, and returns what it prints."""

    def run(program, cue):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # What a script starts in the background inherits that SIGINT is ignored.
        heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        with subprocess.Popen([sys.executable, "-c", heed + program], **pipes) as process:
            assert any(cue in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
            printed, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
        return printed

    return run


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    return wait


class Dense:
    """`y = Relu(x @ weights)`, with samples for it."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.weights = random.normal(size=(12, 5)).astype(np.float32)
        self.calibration, self.samples = (
            random.normal(size=(n, 12)).astype(np.float32) for n in (200, 20)
        )
        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["p"]),
            helper.make_node("Relu", ["p"], ["y"]),
        ]
        self.model = onnx_model(nodes, {"x": [1, 12]}, {"y": [1, 5]}, w=self.weights)

    def floats(self, samples):
        return np.maximum(samples @ self.weights, 0)


def onnx_model(nodes, inputs, outputs, **weights):
    def ports(shapes):
        return [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, it)
            for name, it in shapes.items()
        ]

    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "g", ports(inputs), ports(outputs), constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


@pytest.fixture
def dense():
    return Dense()


@pytest.fixture
def two_ports():
    """`total = a + b` and `product = a @ eye`."""
    nodes = [
        helper.make_node("Add", ["a", "b"], ["total"]),
        helper.make_node("MatMul", ["a", "w"], ["product"]),
    ]
    shapes = (
        {"a": ["batch", 4], "b": ["batch", 4]},
        {"total": ["batch", 4], "product": ["batch", 4]},
    )
    return onnx_model(nodes, *shapes, w=np.eye(4, dtype=np.float32))
