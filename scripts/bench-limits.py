#!/usr/bin/env python3
"""Tries each size that Kiln promises to take, and one over each limit, under caps on memory and time.

    scripts/bench-limits.py [--kiln PATH] [WORD...]

Words choose the cases whose names have them. The 64 GiB file is stored only if it is chosen so, as it
needs that much disk. It needs clang and the packages of tests/requirements.txt: run `. scripts/path.sh` first.
"""

import argparse
import gzip
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

MIB, GIB = 1 << 20, 1 << 30
COMMAND_MEMORY, JOB_MEMORY = GIB, 12 * GIB
SECONDS_TO_TAKE, SECONDS_TO_REFUSE = 5400, 30
PIPELINE = "--target mesh64 --out out --evaluation-budget 2"


def hollow(name: str, size: int) -> str:
    """A file of zeros that takes up no disk."""
    with open(name, "ab") as file:
        file.truncate(size)
    return name


def save_model(nodes: list[onnx.NodeProto], shape: list[int], weights: Iterable[TensorProto] = ()) -> str:
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in ("x0", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "net", ends[:1], ends[1:], list(weights))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    Path("net.onnx").write_bytes(model.SerializeToString())
    return "net.onnx"


def dense_model(gibibytes: int, filled: bool) -> str:
    width, layers = 4096, range(16 * gibibytes)
    size = 4 * width * width
    weights = [TensorProto(name=f"w{n}", dims=[width, width], data_type=TensorProto.FLOAT) for n in layers]
    with open("weights", "wb") as file:
        for n, weight in zip(layers, weights):
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": n * size, "length": size}.items():
                weight.external_data.add(key=key, value=str(value))
            if filled:
                (np.random.default_rng(n).standard_normal(width * width, "f4") / 64).tofile(file)
        file.truncate(len(layers) * size)
    return save_model([helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in layers], [1, width], weights)


def long_model(nodes: int) -> str:
    chain = [helper.make_node(("Relu", "Neg")[n % 2], [f"x{n}"], [f"x{n + 1}"]) for n in range(nodes)]
    return save_model(chain, [1, 8])


def swelling_model() -> str:
    shape = helper.make_tensor("shape", TensorProto.INT64, [2], [MIB, MIB])
    nodes = [helper.make_node("ConstantOfShape", ["shape"], ["w"]), helper.make_node("MatMul", ["x0", "w"], ["y"])]
    return save_model(nodes, [1, MIB], [shape])


def chip(cores: int) -> str:
    Path("noc.json").write_text(json.dumps({"latency": {}, "energy": {}}))
    config = {"core_cnt": cores, "network_config": {"net_config_file_path": "noc.json"}}
    Path("chip.json").write_text(json.dumps({"chip_config": config}))
    return "chip.json"


def job(content: object) -> str:
    Path("job.json").write_text(json.dumps(content))
    return "submit job.json"


def sweep(model: str, **axes: int) -> str:
    return job({"sweep": {"models": [model], "target": "mesh64", "evaluation_budget": 2, **axes}})


def trace(modules: int) -> str:
    """Each module has a file of its own, and costs a run of clang."""
    Path("corpus").mkdir()
    names = [f"m{n}" for n in range(modules)]
    for n, name in enumerate(names):
        callee = f"define internal i32 @f() {{\nret i32 {n}\n}}\n"
        Path("corpus", f"{name}.bc").write_text(callee + "define i32 @g() {\n%a = call i32 @f()\nret i32 %a\n}\n")
    description = {"modules": names, "global_command_override": ["-cc1", "-emit-obj", "-Oz"]}
    Path("corpus/corpus_description.json").write_text(json.dumps(description))
    return "trace --data_path corpus --output_path trace.tfrecord"


def gather(indices: int, filled: bool) -> str:
    np.save("table.npy", np.arange(4 * MIB, dtype="f4").reshape(-1, 4))
    index = np.lib.format.open_memmap("index.npy", "w+", "i4", (indices,))
    if filled:
        index[:] = np.random.default_rng(0).integers(MIB, size=indices, dtype="i4")
    return "gather table.npy index.npy --out rows.npy"


def swelling_program() -> str:
    Path("p.json.gz").write_bytes(gzip.compress(b"{") + gzip.compress(b" " * 64 * MIB) * 16 * 9)
    return "simulate p.json.gz --target mesh64"


def swelling_samples() -> str:
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("x.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f2", "fortran_order": False, "shape": (1536 * 1024, 3, 16, 16)})
        for _ in range(36):
            file.write(bytes(64 * MIB))
    return f"pipeline zoo:tiny --calibration x.npz {PIPELINE}"


def swelling_yaml() -> str:
    levels = [f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]" for n in range(12)]
    Path("job.yaml").write_text("\n".join(["l0: &l0 [x]", *levels]))
    return "submit job.yaml"


class Case(NamedTuple):
    name: str
    prepare: Callable[[], str]
    """Writes the files into the current folder, and returns the command."""
    refusal: str = ""


CASES = [
    Case("a 2 GiB model", lambda: sweep(dense_model(2, filled=True), cores=1024, crossbar_size=512)),
    Case("a 5 GiB model", lambda: f"pipeline {dense_model(5, filled=False)} {PIPELINE}", "model_bytes"),
    Case("100,000 nodes", lambda: f"pipeline {long_model(100_000)} {PIPELINE}"),
    Case("1,000,001 nodes", lambda: f"pipeline {long_model(1_000_001)} {PIPELINE}", "nodes"),
    Case("4,096 cores", lambda: sweep("zoo:squeezenet1_1", cores=4096)),
    Case("4,097 cores", lambda: f"pipeline zoo:tiny --target {chip(4097)} --out out", "cores"),
    Case("100,000 modules", lambda: trace(100_000)),
    Case("200,001 modules", lambda: trace(200_001), "max-modules"),
    Case("100,000 children", lambda: job({"noop": {"children": [{"count": 100_000}]}})),
    Case("100,001 children", lambda: job({"noop": {"children": [{"count": 100_001}]}}), "max_children"),
    Case("a 64 GiB file", lambda: f"blob put {hollow('file', 64 * GIB)}"),
    Case("a file of one byte more", lambda: f"blob put {hollow('file', 64 * GIB + 1)}", "max_blob"),
    Case("100 million indices", lambda: gather(10**8, filled=True)),
    Case("1,000,000,001 indices", lambda: gather(10**9 + 1, filled=False), "max_indices"),
    Case("a spec of 1 MiB", lambda: job({"noop": {"output": "x" * (MIB - 8)}})),
    Case("a spec of one byte more", lambda: job({"noop": {"output": "x" * (MIB - 7)}}), "max_spec"),
    Case("a gzip program of 9 GiB", swelling_program, "max_program"),
    Case("zipped samples of 4.5 GiB", swelling_samples, "sample_bytes"),
    Case("YAML aliases for 10^12 values", swelling_yaml, "alias"),
    Case("a shape of 2^40 elements", lambda: f"pipeline {swelling_model()} {PIPELINE}", "tensor_elements"),
]


def peak_bytes(process: int | str) -> int:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    return 0


def children(process: int) -> list[str]:
    with suppress(OSError):
        return [child for task in Path(f"/proc/{process}/task").glob("*/children") for child in task.read_text().split()]
    return []


def attempt(kiln: Path, case: Case) -> bool:
    """Runs the case in the current folder, on a stack of its own, and prints its row."""
    words = shlex.split(case.prepare())
    seconds = SECONDS_TO_REFUSE if case.refusal else SECONDS_TO_TAKE
    up = [str(kiln), "up", "--listen=127.0.0.1:0", f"--memory={JOB_MEMORY}", "--log=error"]
    with subprocess.Popen(up, stdout=subprocess.PIPE) as stack, open("said", "w+") as said:
        try:
            assert stack.stdout and stack.stdout.readline(), "the stack did not start"
            started, peaks = time.monotonic(), [0, 0, 0]
            command = subprocess.Popen(["prlimit", f"--data={COMMAND_MEMORY}", kiln, *words], stdout=said, stderr=said)
            while command.poll() is None:
                jobs = max(map(peak_bytes, children(stack.pid)), default=0)
                now = peak_bytes(command.pid), peak_bytes(stack.pid), jobs
                peaks = [max(pair) for pair in zip(peaks, now)]
                if time.monotonic() > started + seconds:
                    command.kill()
                time.sleep(0.02)
            took = time.monotonic() - started
        finally:
            stack.terminate()
    text = Path("said").read_text()
    right = command.returncode == (2 if case.refusal else 0) and case.refusal in text
    verdict = "WRONG" if not right else "refused" if case.refusal else "taken"
    print(f"{case.name:<32}{verdict:<8}{took:8.1f}" + "".join(f"{peak // MIB:9}" for peak in peaks), flush=True)
    if case.refusal or not right:
        print(f"    exit {command.returncode}:", *text.splitlines()[-1 if right else -8 :], flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--kiln", type=Path, default="target/release/kiln")
    parser.add_argument("words", nargs="*")
    args = parser.parse_args()
    kiln, wrong = args.kiln.resolve(), 0
    print(f"{'':40}{'seconds':>8}  peak MiB of the command, the stack and its largest child")
    for case in CASES:
        if any(word in case.name for word in args.words) or not (args.words or "64 GiB" in case.name):
            with tempfile.TemporaryDirectory() as folder:
                os.chmod(folder, 0o755)
                os.chdir(folder)
                os.environ["KILN_HOME"] = f"{folder}/home"
                wrong += not attempt(kiln, case)
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
