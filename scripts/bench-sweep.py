#!/usr/bin/env python3
"""Says how much of a full sweep's hypervolume a budgeted one found.

    scripts/bench-sweep.py full/sweep.json budgeted/sweep.json

Each objective is taken as a logarithm, but for accuracy, and scaled so that the full front spans 0 to 1.
The volume is measured from 1.1, by a million random points.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

COLUMNS = {
    "throughput": "simulated_interval_ns",
    "latency": "simulated_latency_ns",
    "energy": "energy_pj",
    "area": "area_mm2",
    "power": "watts",
    "crossbars": "chip_crossbars",
}


def front(table: dict[str, Any], model: str) -> np.ndarray:
    points = [it for it in table["points"] if it["pareto"] and it["model"] == model]
    return np.array([[np.log(it[COLUMNS[name]]) if name in COLUMNS else -it[name] for name in table["front"]] for it in points])


def beaten(costs: np.ndarray, probes: np.ndarray) -> int:
    return int(np.logical_or.reduce([(probes >= point).all(axis=1) for point in costs]).sum())


def main(full_path: str, budgeted_path: str) -> None:
    full, budgeted = (json.loads(Path(path).read_bytes()) for path in (full_path, budgeted_path))
    print(f"{len(budgeted['points'])} of {len(full['points'])} points, for {', '.join(full['front'])}")
    for model in dict.fromkeys(it["model"] for it in full["points"]):
        whole, found = front(full, model), front(budgeted, model)
        shares = np.random.default_rng(0).uniform(0, 1.1, (1_000_000, whole.shape[1]))
        probes = whole.min(axis=0) + shares * np.ptp(whole, axis=0)
        print(f"  {model}: {beaten(found, probes) / beaten(whole, probes):.1%} of the hypervolume")


if __name__ == "__main__":
    main(*sys.argv[1:])
