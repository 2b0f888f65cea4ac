#!/usr/bin/env python3
"""Tries the benchmark gate beside a noisy neighbour, on a copy and on a 10% slowdown.

    scripts/bench-compare.py [--kiln PATH] [--trials 20] [--workloads model tool]

It needs `kiln up --tools sha256sum=sha256sum` running, and the packages of
tests/requirements.txt: run `. scripts/path.sh` first.
"""

import argparse
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

WIDTH = 128
# Each side's units of work.
WORK = {"base": 20, "copy": 20, "slower": 22}
EXITS = {0: "passed", 1: "accused", 2: "undecided"}
LONGEST_SECONDS = 7200


def disturb(seed: int) -> None:
    """Takes a core and streams through memory, in spells of 10 ms to 3 s with like pauses."""
    spells, memory = random.Random(seed), np.zeros(1 << 24)
    end = time.monotonic() + LONGEST_SECONDS
    while time.monotonic() < end:
        busy, idle = (10 ** spells.uniform(-2, 0.5) for _ in range(2))
        until = time.monotonic() + busy
        while time.monotonic() < until:
            memory += 1
        time.sleep(idle)


def model(folder: Path, layers: int) -> list[str]:
    nodes = " ".join(f"x{index + 1} = MatMul(x{index}, w)" for index in range(layers))
    shape = f"float[{WIDTH}, {WIDTH}]"
    graph = f"net ({shape} x0) => ({shape} x{layers}) {{ {nodes} }}"
    network = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 13]>' + graph)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))[0]
    network.graph.initializer.append(onnx.numpy_helper.from_array(rotation.astype("f4"), "w"))
    onnx.save(network, folder / "net.onnx")
    return ["bench", "model", str(folder / "net.onnx"), "--backend=onnxruntime"]


def tool(folder: Path, passes: int) -> list[str]:
    (folder / "data").write_bytes(bytes(1 << 19))
    flags = [f"--input={folder / 'data'}", "--benchmark=hash"]
    return ["tool", "sha256sum", *flags, "--", *["data"] * passes]


def run(kiln: str, *words: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([kiln, "--json", *words], capture_output=True, check=False)


def apart(kiln: str, folder: Path, sides: list[list[str]]) -> int:
    files = [folder / "a.json", folder / "b.json"]
    for file, side in zip(files, sides, strict=True):
        file.write_bytes(run(kiln, *side).stdout)
    return run(kiln, "bench", "compare", *map(str, files)).returncode


def tally(exits: list[int]) -> str:
    return ", ".join(f"{count} {EXITS[status]}" for status, count in sorted(Counter(exits).items()))


def try_gate(kiln: str, trials: int, folder: Path, sides: list[list[str]]) -> str:
    unpaired = [apart(kiln, folder, sides) for _ in range(trials)]
    paired = [run(kiln, "bench", "pair", *map(" ".join, sides)) for _ in range(trials)]
    summaries = [json.loads(done.stdout)["summary"] for done in paired]
    turns, seconds = ([it[key] for it in summaries] for key in ("turns", "seconds"))
    return (
        f"compare: {tally(unpaired)}; pair: {tally([done.returncode for done in paired])}, "
        f"in a median of {statistics.median(turns)} turns and {statistics.median(seconds):.1f} s, "
        f"and at most {max(turns)} and {max(seconds):.1f} s"
    )


def main() -> None:
    workloads = {"model": model, "tool": tool}
    parser = argparse.ArgumentParser()
    parser.add_argument("--kiln", default="target/release/kiln")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=list(workloads))
    args = parser.parse_args()
    # One more than there are cores, so that the benchmark is often left without one.
    for seed in range(len(os.sched_getaffinity(0)) + 1):
        multiprocessing.Process(target=disturb, args=[seed], daemon=True).start()
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            commands = {}
            for side, work in WORK.items():
                Path(scratch, side).mkdir()
                commands[side] = workloads[name](Path(scratch, side), work)
            for side in ("copy", "slower"):
                sides = [commands["base"], commands[side]]
                outcome = try_gate(args.kiln, args.trials, Path(scratch), sides)
                print(f"{name}, {side}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
