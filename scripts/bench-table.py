#!/usr/bin/env python3
"""Measures `kiln.Table`: beside the Rust library, with its cache, and in training beside memmap.

Run it with a Python that has the package. For `training` that also needs PyTorch Geometric, and
--cgroup must name a memory cgroup in which you may make another.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import kiln

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/graphsage"
TABLE_BYTES, ROW_BYTES, RUNS = 4 << 30, 512, 5
ROWS = TABLE_BYTES // ROW_BYTES
RANDOM = np.random.default_rng(0)


def write_table(path: Path) -> None:
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (ROWS, ROW_BYTES // 4)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(TABLE_BYTES >> 24):
            file.write(RANDOM.bit_generator.random_raw(1 << 21).data)


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def rate(table: kiln.Table, draw: Callable[[], Any], batches: int, warm: bool = False) -> float:
    """Rows a second. A warm batch follows an untimed pass over it, as in `kiln bench gather`."""
    rows, seconds = 0, 0.0
    for _ in range(batches):
        index = draw()
        if warm:
            table[index]
        start = time.perf_counter()
        rows += len(table[index])
        seconds += time.perf_counter() - start
    return rows / seconds


def beside_rust(path: Path) -> None:
    # None of the user's own settings may point this at a real farm.
    for name in [name for name in os.environ if name.startswith("KILN_")]:
        del os.environ[name]
    os.environ.update(XDG_CONFIG_HOME=str(path.parent), KILN_DATASETS=f"bench={path.parent}")
    print(
        "| Batch | Page cache | Python, k/s | Rust, k/s | Ratio |\n| --- | --- | --- | --- | --- |"
    )
    with kiln.Client(home=path.parent / "home") as farm:
        for warm, size in [(warm, size) for warm in (False, True) for size in (1000, 100_000)]:
            batches, runs = max(3, (2_000_000 if warm else 100_000) // size), []
            for _ in range(RUNS):
                flags = {
                    "engines": "auto",
                    "distributions": "uniform",
                    "indices": size,
                    "warm": warm,
                }
                job = farm.submit(
                    "bench gather", f"dataset:bench/{path.name}", batches=batches, **flags
                )
                theirs = farm.wait(job).summary["rows_per_second"]
                ours = rate(
                    kiln.Table(path), partial(RANDOM.integers, ROWS, size=size), batches, warm
                )
                runs.append([ours / 1e3, theirs / 1e3, ours / theirs])
            ours, theirs, ratio = np.median(runs, axis=0)
            print(
                f"| {size:,} | {'warm' if warm else 'cold'} | {ours:,.0f} | {theirs:,.0f} | {ratio:.2f} |"
            )


def with_cache(path: Path) -> None:
    """Zipf with exponent 1, and the popular rows scattered over the table."""
    ranked, weights = RANDOM.permutation(ROWS), np.cumsum(1 / np.arange(1, ROWS + 1))

    def draw() -> Any:
        return ranked[np.searchsorted(weights, RANDOM.random(10_000) * weights[-1])]

    evict(path)
    plain, cached = kiln.Table(path), kiln.Table(path, cache=TABLE_BYTES // 10)
    rate(cached, draw, 600)
    before = cached.stats
    theirs, ours = np.median(
        [[rate(it, draw, 20) for it in (plain, cached)] for _ in range(RUNS)], axis=0
    )
    hits = (cached.stats.cache_hits - before.cache_hits) / (cached.stats.rows - before.rows)
    print(
        f"with the cache {ours / 1e3:,.0f} k/s and {hits:.0%} hits, without {theirs / 1e3:,.0f} k/s"
    )


def training(folder: Path, parent: Path) -> None:
    subprocess.run([sys.executable, EXAMPLE / "generate.py", folder], check=True)
    features = folder / "features.npy"
    (cgroup := parent / f"kiln-bench-{os.getpid()}").mkdir()

    def epoch(reader: str) -> Any:
        evict(features)
        inside = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs")]
        train = [sys.executable, str(EXAMPLE / "sage.py"), str(folder), "--reader", reader]
        return json.loads(subprocess.check_output(inside + train))

    try:
        (limit,) = [*cgroup.glob("memory.max"), *cgroup.glob("memory.limit_in_bytes")]
        limit.write_text(str(features.stat().st_size // 4))
        ours, theirs = epoch("kiln"), epoch("memmap")
    finally:
        cgroup.rmdir()
    if ours["losses"] != theirs["losses"]:
        sys.exit("the losses differ")
    print(f"an epoch takes {ours['seconds']:.1f} s, and {theirs['seconds']:.1f} s with memmap")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["reads", "training"])
    parser.add_argument("--folder", help="on the disk to measure (default: TMPDIR)")
    parser.add_argument("--cgroup", type=Path)
    options = parser.parse_args()
    if options.what == "training" and not options.cgroup:
        parser.error("training needs --cgroup")
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        if options.what == "training":
            return training(Path(name), options.cgroup)
        write_table(path := Path(name, "table.npy").resolve())
        with_cache(path)
        beside_rust(path)


if __name__ == "__main__":
    main()
