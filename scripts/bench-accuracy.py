#!/usr/bin/env python3
"""Measures the accuracy of compiled networks, and the speed of `--evaluate` beside ONNX Runtime.

    scripts/bench-accuracy.py [--kiln PATH] TARGET NETWORK...

NETWORK is the common start of NETWORK.onnx, NETWORK.calibration.npz, NETWORK.unseen.npz and, for a
classifier, NETWORK.labels.npy. It needs tests/requirements.txt: run `. scripts/path.sh` first.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

Arrays = dict[str, np.ndarray]


def run_peer(model: str, inputs: Arrays) -> tuple[np.ndarray, float]:
    """The first output for every sample, and the seconds that took with a sample on each core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def run(index: int) -> np.ndarray:
        return np.asarray(session.run(None, {name: rows[index, None] for name, rows in inputs.items()})[0])

    run(0)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        started = time.perf_counter()
        outputs = list(threads.map(run, range(len(next(iter(inputs.values()))))))
        return np.concatenate(outputs), time.perf_counter() - started


def pooled_cosine(found: np.ndarray, right: np.ndarray, mask: np.ndarray) -> float:
    a, b = ((states * mask[..., None]).sum(axis=1) for states in (found, right))
    return float(np.mean((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))


def measure(kiln: str, target: str, network: str, out: Path) -> None:
    command = [kiln, "pipeline", f"{network}.onnx", f"--target={target}", f"--out={out}", "--no-cache", "--device=ideal"]
    command += [f"--calibration={network}.calibration.npz", f"--evaluate={network}.unseen.npz"]
    has_labels = Path(f"{network}.labels.npy").exists()
    command += [f"--labels={network}.labels.npy"] if has_labels else []
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    report = json.loads((out / "pipeline_selection.json").read_bytes())
    scores, inputs = report["evaluation"], dict(np.load(f"{network}.unseen.npz"))
    right, peer_seconds = run_peer(f"{network}.onnx", inputs)

    print(f"{network}: {report['simulated_interval_ns'] / 1e6:.3f} ms, bound {report['lower_bound_ns'] / 1e6:.3f} ms")
    print(f"  {len(report['wide_layers'])} layers with 16-bit inputs, mean cosine {scores['cosine_mean']:.4f}")
    if has_labels:
        peer = np.mean(right.argmax(axis=-1) == np.load(f"{network}.labels.npy"))
        print(f"  top-1 {scores['top1']:.1%}, in floats {scores['float_top1']:.1%}, in ONNX Runtime {peer:.1%}")
        print(f"  the same top class as in floats: {scores['agreement']:.1%}")
    elif "attention_mask" in inputs and right.ndim == 3:
        cosine = pooled_cosine(np.load(out / "evaluation.npy"), right, inputs["attention_mask"])
        print(f"  mean cosine of the pooled embeddings {cosine:.4f}")
    own, peer_ms = (1e3 * seconds / scores["samples"] for seconds in (report["evaluation_seconds"], peer_seconds))
    print(f"  a sample takes {own:.1f} ms, and {peer_ms:.1f} ms in ONNX Runtime: {own / peer_ms:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--kiln", default=str(Path(__file__).parents[1] / "target/release/kiln"))
    parser.add_argument("target")
    parser.add_argument("networks", nargs="+")
    arguments = parser.parse_args()
    for network in arguments.networks:
        with tempfile.TemporaryDirectory() as out:
            measure(arguments.kiln, arguments.target, network, Path(out))


if __name__ == "__main__":
    main()
