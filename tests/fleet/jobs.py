"""The jobs that every farm must run. Each is checked against something other than the farm's word."""

import struct
import sys

import numpy as np
from processes import REPOSITORY, run


def pipeline(farm):
    """The downloaded program, run here, reads digits that the farm never saw."""
    digits = REPOSITORY / "examples/digits"
    run(sys.executable, digits / "samples.py", cwd=farm.folder)
    farm.kiln("pipeline --target mesh64 --calibration calibration.npy --out digits", digits / "digits.onnx")
    farm.kiln("run digits --inputs test.npy --out scores.npy")
    answers = np.load(farm.folder / "scores.npy").argmax(axis=1)
    assert np.mean(answers == np.load(farm.folder / "labels.npy")) > 0.9


def trace(farm):
    (farm.folder / "build").mkdir()
    source = "static int square(int x) { return x * x; } int f(int x) { return square(x) + square(x + 1); }"
    run("clang-19 -Oz -Xclang -fembed-bitcode=all -x c -c - -o build/f.o", input=source, cwd=farm.folder)
    farm.kiln("corpus extract build --out corpus")
    job = farm.kiln("trace --data_path corpus --output_path f.tfrecord")
    assert job["summary"]["decisions"] == source.count("square(x")
    record = (farm.folder / "f.tfrecord").read_bytes()
    # One record: its length, a checksum, the data, and another checksum.
    assert len(record) == 8 + 4 + struct.unpack_from("<Q", record)[0] + 4
    assert b"inlining_decision" in record


def rollout(farm):
    """A ball falls for 100 steps of semi-implicit Euler, on both engines."""
    steps, timestep, gravity = 100, 0.002, -9.81
    ball = '<body><joint type="slide" axis="0 0 1"/><geom size="0.1"/></body>'
    (farm.folder / "ball.xml").write_text(f"<mujoco><worldbody>{ball}</worldbody></mujoco>")
    for engine in ["native", "mjx"]:
        farm.kiln(f"bench rollout --mjcf ball.xml --engine {engine} --batch_size 4 --nstep {steps} --out {engine}")
        _, height, speed = np.load(farm.folder / engine / "initial_states.npy").T
        height = height + speed * steps * timestep + gravity * timestep**2 * steps * (steps + 1) / 2
        expected = np.stack([np.full(4, steps * timestep), height, speed + gravity * steps * timestep], axis=1)
        np.testing.assert_allclose(np.load(farm.folder / engine / "final_states.npy"), expected, atol=1e-4)


def gather(farm, flags=""):
    random = np.random.default_rng(0)
    table, index = random.random((4096, 128), dtype=np.float32), random.integers(4096, size=500)
    np.save(farm.folder / "table.npy", table)
    np.save(farm.folder / "index.npy", index)
    job = farm.kiln(f"gather table.npy index.npy --mode direct --no-cache --out rows.npy {flags}")
    np.testing.assert_array_equal(np.load(farm.folder / "rows.npy"), table[index])
    return job["summary"]


JOBS = [pipeline, trace, rollout, gather]
