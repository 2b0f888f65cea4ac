#!/usr/bin/env python3
"""Tries `kiln bench compare` on real timings: a model against itself, and against one with 20% more layers.

    scripts/bench-compare.py [--kiln PATH] [--turns 60]

Run `kiln up` beside it, so that no run shares the machine with a stack that is starting.
It needs the packages of tests/requirements.txt: run `. scripts/path.sh` first.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

WIDTH = 128
# Short runs in quick turns give each side the same share of a shared machine's slow spells.
FLAGS = ["--backend=onnxruntime", "--round-time=10ms", "--repeats=5"]
LAYERS = {"base": 10, "same": 10, "slower": 12}


def write_model(path: Path, layers: int) -> None:
    nodes = " ".join(f"x{index + 1} = MatMul(x{index}, w)" for index in range(layers))
    shape = f"float[{WIDTH}, {WIDTH}]"
    graph = f"net ({shape} x0) => ({shape} x{layers}) {{ {nodes} }}"
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 13]>' + graph)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))[0]
    model.graph.initializer.append(onnx.numpy_helper.from_array(rotation.astype("f4"), "w"))
    onnx.save(model, path)


def compare(kiln: str, before: Path, after: Path, flags: list[str]) -> str:
    command = [kiln, "bench", "compare", str(before), str(after), "--metric=latency", "--json"]
    done = subprocess.run([*command, *flags], capture_output=True, check=False)
    change = json.loads(done.stdout)["changes"][0]
    low, high = change["interval"]
    return f"exit {done.returncode}, {change['change']:+.1%} ({low:+.1%} to {high:+.1%})"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--kiln", default="target/release/kiln")
    parser.add_argument("--turns", type=int, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        base, same, slower = folders = [Path(name, side) for side in LAYERS]
        for folder in folders:
            folder.mkdir()
            write_model(folder / "net.onnx", LAYERS[folder.name])
        for result in (f"{turn}.json" for turn in range(args.turns)):
            for folder in folders:
                command = [args.kiln, "bench", "model", str(folder / "net.onnx"), "--json"]
                printed = subprocess.run(
                    [*command, *FLAGS], capture_output=True, check=True
                )
                (folder / result).write_bytes(printed.stdout)
        for name, flags in (("median", []), ("quartile", ["--quartile"])):
            verdicts = [compare(args.kiln, base, side, flags) for side in (same, slower)]
            print("by the {}: same: {}; slower: {}".format(name, *verdicts))


if __name__ == "__main__":
    main()
