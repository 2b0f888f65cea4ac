#!/usr/bin/env python3
"""Checks Kiln's crossbars against CrossSim's on single matrices, and times both on one core.

    CROSSSIM=path/to/cross-sim scripts/bench-device.py [values|noise|speed]...
    CROSSSIM=path/to/cross-sim scripts/bench-device.py network MODEL.onnx CALIBRATION.npy X.npy LABELS.npy

It needs NumPy, SciPy and ONNX. The matrices and inputs are those of the device crate's tests.
"""

import functools
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

ROOT = Path(__file__).parents[1]
ROWS = 128
# CrossSim's single-precision sums of millions are off by up to this.
ROUNDING = 4
KILN = ["cargo", "run", "--quiet", "--release", "--package=kiln-pim-device", "--example=multiply"]


class Case(NamedTuple):
    mapping: str = "offset"
    range: str = "max"
    adc_bits: int = 0
    cell_bits: int = 2
    on_off_ratio: float = 0
    noise: str = "independent"
    programming_sigma: float = 0
    read_sigma: float = 0
    drive_bits: int = 1


def seeded(shape: tuple[int, int], seed: int) -> np.ndarray:
    """Whole numbers from -127 to 127, of which small ones are the likeliest."""
    state = (np.arange(shape[0] * shape[1], dtype=np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return ((state >> np.uint64(57)).astype(int) - (state >> np.uint64(40) & np.uint64(127)).astype(int)).reshape(shape)


def device_of(case: Case) -> dict[str, Any]:
    cell = {key: getattr(case, key) for key in ["mapping", "noise", "programming_sigma", "read_sigma"]}
    adc = {"bits": case.adc_bits, "range": case.range} if case.adc_bits else {"lossless": True}
    return {"cell": cell | {"on_off_ratio": case.on_off_ratio or None}, "adc": adc}


def in_kiln(case: Case, weights: np.ndarray, inputs: np.ndarray) -> dict[str, Any]:
    request = {"device": device_of(case), "cell_bits": case.cell_bits, "weights": weights.tolist(), "inputs": inputs.tolist()}
    command = [os.environ["MULTIPLY"]] if "MULTIPLY" in os.environ else KILN
    done = subprocess.run(command, input=json.dumps(request), cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    return dict(json.loads(done.stdout))


def peer_core(case: Case, weights: np.ndarray, ranges: np.ndarray | None = None) -> Any:
    """`ranges` has each slice's ends, in levels."""
    peer = importlib.import_module("simulator")
    is_signed = case.mapping == "differential"
    settings: dict[str, Any] = {
        "core.style": "BITSLICED",
        "core.bit_sliced.style": "BALANCED" if is_signed else "OFFSET",
        "core.bit_sliced.num_slices": 8 // case.cell_bits,
        "core.weight_bits": 8,
        "core.rows_max": ROWS,
        "core.mapping.weights.percentile": None,
        "core.mapping.weights.min": -127,
        "core.mapping.weights.max": 127,
        "core.mapping.inputs.mvm.percentile": None,
        "core.mapping.inputs.mvm.min": 0,
        "core.mapping.inputs.mvm.max": 255,
        "xbar.device.infinite_on_off_ratio": not case.on_off_ratio,
        "xbar.device.Rmin": 1e4,
        "xbar.device.Rmax": 1e4 * (case.on_off_ratio or 100),
        "xbar.dac.mvm.model": "QuantizerDAC",
        "xbar.dac.mvm.bits": 8,
        "xbar.dac.mvm.signed": False,
        # Slices make no difference without an ADC or read noise, and take eight times as long.
        "xbar.dac.mvm.input_bitslicing": bool(case.adc_bits or case.read_sigma),
        "xbar.dac.mvm.slice_size": case.drive_bits,
        "xbar.adc.mvm.model": "SignMagnitudeADC" if is_signed and ranges is None else "QuantizerADC",
        "xbar.adc.mvm.bits": case.adc_bits,
        "xbar.adc.mvm.signed": is_signed,
        "xbar.adc.mvm.adc_per_ibit": bool(case.adc_bits),
        "xbar.adc.mvm.adc_range_option": case.range.upper(),
    }
    if ranges is not None:
        settings["xbar.adc.mvm.calibrated_range"] = ranges / (2**case.cell_bits - 1)
    for name, sigma in [("programming_error", case.programming_sigma), ("read_noise", case.read_sigma)]:
        settings[f"xbar.device.{name}.enable"] = sigma > 0
        settings[f"xbar.device.{name}.model"] = f"Normal{case.noise.title()}Device"
        settings[f"xbar.device.{name}.magnitude"] = sigma
    parameters = peer.CrossSimParameters()
    for key, value in settings.items():
        *path, last = key.split(".")
        setattr(functools.reduce(getattr, path, parameters), last, value)
    core = peer.AnalogCore(weights.T.astype(np.float32), params=parameters)
    if case.adc_bits and ranges is None and (case.range, is_signed) != ("max", True):
        # CrossSim widens these ranges by 256/255, for inputs that are driven whole. With a
        # conversion for each input bit that puts its levels between the sums, so it is undone.
        for adc in core.cores[0][0].adcs:
            adc.mvm.min, adc.mvm.max, adc.mvm.range = (it * 255 / 256 for it in (adc.mvm.min, adc.mvm.max, adc.mvm.range))
    return core


def in_peer(case: Case, weights: np.ndarray, inputs: np.ndarray, ranges: np.ndarray | None = None) -> np.ndarray:
    """CrossSim takes the inputs moved up by 128, as Kiln drives them. Its ranges are the same for all drives."""
    driven = inputs + 128
    if ranges is None:
        parts = [(driven, peer_core(case, weights))]
    else:
        parts = [(driven & (1 << drive), peer_core(case, weights, own)) for drive, own in enumerate(ranges)]
    results = -128.0 * weights.sum(axis=0)
    for part, core in parts:
        # Drives of all zeros give a constant in a range that leaves 0 out. Only one drive counts here.
        idle = 0 if ranges is None else idle_share(core, part)
        results = results + (core @ part.T.astype(np.float32)).T - idle
    return np.asarray(results)


def idle_share(core: Any, part: np.ndarray) -> np.ndarray:
    return np.asarray((core @ np.zeros((ROWS, 1), np.float32)).T * (255 - part.max()) / 255)


def values() -> None:
    weights, inputs = seeded((ROWS, 64), 1 << 20), seeded((64, ROWS), 1 << 30)
    print("mapping, range, ADC bits, cell bits, on/off: results that differ; the error's deviation in Kiln and CrossSim; its first results")
    for mapping in ["offset", "differential"]:
        for kind, bits, cell_bits, ratio in [("max", 7, 2, 0), ("max", 6, 4, 9.7319), ("granular", 6, 2, 0), ("calibrated", 5, 2, 0), ("calibrated", 6, 4, 9.7319)]:
            case = Case(mapping, kind, bits, cell_bits, ratio)
            own = in_kiln(case, weights, inputs)
            ranges = np.reshape(own["ranges"], (8, -1, 2)) if kind == "calibrated" else None
            peer = in_peer(case, weights, inputs, ranges)
            differing = np.sum(np.abs(peer - own["results"]) > ROUNDING)
            errors = ", ".join(f"{np.std(it - inputs @ weights):.0f}" for it in (own["results"], peer))
            print(f"  {case[:5]}: {differing} of {peer.size}; {errors}; {np.rint(peer[0, :4]).astype(int).tolist()}")


def noise() -> None:
    weights, inputs = seeded((ROWS, 4096), 1 << 20), seeded((16, ROWS), 1 << 30)
    print("mapping, noise, programming and read sigma: the error's mean and deviation in Kiln, and in CrossSim")
    for mapping in ["offset", "differential"]:
        for model in ["independent", "proportional"]:
            for programming, read in [(0.03, 0.0), (0.0, 0.03)]:
                case = Case(mapping, noise=model, programming_sigma=programming, read_sigma=read)
                results = [np.array(in_kiln(case, weights, inputs)["results"]), in_peer(case, weights, inputs)]
                errors = [it - inputs @ weights for it in results]
                figures = "; ".join(f"{it.mean():.0f}, {it.std():.0f}" for it in errors)
                print(f"  {mapping}, {model}, {programming}, {read}: {figures}")


def speed() -> None:
    print("columns, cell bits, programming and read sigma: GMAC/s in Kiln and in CrossSim, and their ratio")
    for columns, cell_bits, programming, read in [(128, 2, 0.0, 0.0), (1152, 2, 0.0, 0.0), (1152, 2, 0.02, 0.0), (1152, 4, 0.0, 0.0), (128, 2, 0.02, 0.02)]:
        weights, inputs = seeded((ROWS, columns), 1 << 20), seeded((196 if read else 784, ROWS), 1 << 30)
        case = Case("offset", "max", 8, cell_bits, programming_sigma=programming, read_sigma=read)
        core, driven = peer_core(case, weights), (inputs + 128).T.astype(np.float32)
        own, peer = [], []
        for _ in range(3):
            own.append(in_kiln(case, weights, inputs)["seconds"])
            started = time.perf_counter()
            core.matmat(driven)
            peer.append(time.perf_counter() - started)
        rates = [weights.size * len(inputs) / min(seconds) / 1e9 for seconds in (own, peer)]
        print(f"  {columns}, {cell_bits}, {programming}, {read}: {rates[0]:.2f}, {rates[1]:.3f}, {rates[0] / rates[1]:.1f}")


def peer_top1(case: Case, model: str, calibration: np.ndarray, samples: np.ndarray, labels: np.ndarray) -> float:
    """Runs a plain CNN with each product in CrossSim. Weights are scaled by channel, and inputs by layer."""
    ranges: dict[str, tuple[float, float]] = {}
    cores: dict[str, Any] = {}

    def product(name: str, inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if name not in ranges:
            ranges[name] = (inputs.min(), np.quantile(inputs, 0.99999))
            return np.asarray(inputs @ weights)
        (least, most), steps = ranges[name], np.abs(weights).max(axis=0).clip(1e-12) / 127
        whole, step = np.rint(weights / steps), (most - least) / 255
        if name not in cores:
            cores[name] = peer_core(case, whole)
        driven = np.rint((inputs - least) / step).clip(0, 255).astype(np.float32)
        return np.asarray(((cores[name] @ driven.T).T * step + least * whole.sum(axis=0)) * steps, np.float32)

    def windows(x: np.ndarray, shape: list[int], pads: list[int], strides: list[int]) -> np.ndarray:
        padded = np.pad(x, [(0, 0), (0, 0), (pads[0], pads[2]), (pads[1], pads[3])])
        return np.lib.stride_tricks.sliding_window_view(padded, shape, (2, 3))[:, :, :: strides[0], :: strides[1]]

    class Conv(OpRun):
        def _run(self, x: np.ndarray, w: np.ndarray, b: np.ndarray, **given: Any) -> tuple[np.ndarray]:
            patches = windows(x, list(w.shape[2:]), given["pads"], given["strides"]).transpose(0, 2, 3, 4, 5, 1)
            sums = product(self.onnx_node.output[0], patches.reshape(-1, w[0].size), w.transpose(2, 3, 1, 0).reshape(-1, len(w)))
            return ((sums + b).reshape(*patches.shape[:3], -1).transpose(0, 3, 1, 2),)

    class Gemm(OpRun):
        def _run(self, x: np.ndarray, w: np.ndarray, b: np.ndarray, **given: Any) -> tuple[np.ndarray]:
            return (product(self.onnx_node.output[0], x, w.T if given["transB"] else w) + b,)

    class MaxPool(OpRun):
        def _run(self, x: np.ndarray, **given: Any) -> tuple[np.ndarray]:
            return (windows(x, given["kernel_shape"], given["pads"], given["strides"]).max(axis=(4, 5)),)

    class Reshape(OpRun):
        def _run(self, x: np.ndarray, _shape: np.ndarray, **_given: Any) -> tuple[np.ndarray]:
            return (x.reshape(len(x), -1),)

    network = ReferenceEvaluator(model, new_ops=[Conv, Gemm, MaxPool, Reshape])
    batches = [calibration, *np.split(samples, len(samples))]
    scores = [next(iter(network.run(None, {network.input_names[0]: batch}))) for batch in batches]
    return float(np.mean(np.concatenate(scores[1:]).argmax(axis=1) == labels))


def kiln_top1(case: Case, model: str, calibration: str, samples: str, labels: str, folder: Path) -> float:
    (folder / "device.json").write_text(json.dumps(device_of(case)))
    matrices = {"xbar_array_count": 128, "cell_precision": case.cell_bits, "dac_resolution": case.drive_bits}
    (folder / "chip.json").write_text(json.dumps({"chip_config": {"core_cnt": 64, "core_config": {"matrix_config": matrices}}}))
    command = [os.environ.get("KILN", str(ROOT / "target/release/kiln")), "pipeline", model, "--mesh", "--evaluation-budget=4"]
    command += [f"--target={folder}/chip.json", f"--device={folder}/device.json", f"--out={folder}/out"]
    command += [f"--calibration={calibration}", f"--evaluate={samples}", f"--labels={labels}"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return float(json.loads((folder / "out/pipeline_selection.json").read_bytes())["evaluation"]["top1"])


def network(model: str, *files: str) -> None:
    print("ADC bits, programming sigma: top-1 in Kiln, and in CrossSim")
    for bits, sigma in [(0, 0.03), (0, 0.1), (0, 0.2), (13, 0.0), (12, 0.0), (11, 0.0)]:
        case = Case("differential", "max", bits, 4, noise="proportional", programming_sigma=sigma, drive_bits=4)
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(1) as beside:
            own = beside.submit(kiln_top1, case, model, files[0], files[1], files[2], Path(folder))
            peer = peer_top1(case, model, *map(np.load, files))
            print(f"  {bits or 'lossless'}, {sigma}: {own.result():.1%}, {peer:.1%}", flush=True)


if __name__ == "__main__":
    sys.path.insert(0, os.environ["CROSSSIM"])
    parts = {"values": values, "noise": noise, "speed": speed}
    if sys.argv[1:2] == ["network"]:
        network(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
