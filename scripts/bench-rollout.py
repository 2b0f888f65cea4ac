#!/usr/bin/env python3
"""Measures `kiln bench rollout` beside mujoco.rollout, in turns, from the same starting states.

    scripts/bench-rollout.py [--kiln PATH] [--threads 1 2] [--turns 5]

It needs the packages of tests/requirements.txt: run `. scripts/path.sh` first.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco import rollout

MODEL = Path(mujoco.__file__).parent / "mjx/test_data/humanoid/humanoid.xml"
BATCH, STEPS = 64, 1000
# mujoco.rollout abandons a rollout that diverges, so only stable options give both the same work.
FLAGS = f"--mjcf {MODEL} --batch_size {BATCH} --nstep {STEPS} --solver newton --repeats 1"


def kiln_rate(kiln: str, threads: int, out: Path) -> float:
    command = [kiln, "bench", "rollout", *FLAGS.split(), f"--threads={threads}", "--json"]
    done = subprocess.run([*command, "--out", str(out)], capture_output=True, check=True)
    summary = json.loads(done.stdout)["summary"]
    assert summary["diverged"] == 0
    return float(summary["steps_per_second"])


def peer_rate(threads: int, out: Path) -> float:
    model = mujoco.MjModel.from_xml_path(str(MODEL))
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.iterations, model.opt.ls_iterations = 1, 4
    data = [mujoco.MjData(model) for _ in range(threads)]
    first = np.load(out / "initial_states.npy")
    with rollout.Rollout(nthread=threads) as pool:
        states, sensors = pool.rollout(model, data, first, nstep=STEPS)
        began = time.perf_counter()
        pool.rollout(model, data, first, nstep=STEPS, state=states, sensordata=sensors)
        seconds = time.perf_counter() - began
    assert np.array_equal(states[:, -1], np.load(out / "final_states.npy"))
    return BATCH * STEPS / seconds


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--kiln", default="target/release/kiln")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for threads in args.threads:
            turns = [
                (kiln_rate(args.kiln, threads, Path(folder)), peer_rate(threads, Path(folder)))
                for _ in range(args.turns)
            ]
            ours, theirs = (statistics.median(rates) for rates in zip(*turns))
            ratios = sorted(mine / peer for mine, peer in turns)
            print(
                f"{threads} threads: Kiln {ours:.0f} steps/s, mujoco.rollout {theirs:.0f}; ratio "
                f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}); same states"
            )


if __name__ == "__main__":
    main()
