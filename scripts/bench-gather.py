#!/usr/bin/env python3
"""Measures `kiln bench gather` beside fio, NumPy's memmap and GraphBolt's strategy, on one table.

It prints Markdown with the medians of several runs, and exits with 1 if a target is missed. It needs fio, NumPy (run
`scripts/setup.sh --test` and source scripts/path.sh), and free memory for the whole table.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

INDICES = 100_000
ROW_SIZES = [400, 512, 4096]
HEADER_BYTES = 128


class Rig:
    """A table of random bytes, which the embedded stack's worker has as a dataset."""

    def __init__(self, kiln: Path, folder: Path, size: int, batches: int) -> None:
        self.kiln, self.folder, self.size, self.batches = kiln, folder, size, batches
        self.table = folder / "table.npy"
        self.random = np.random.default_rng(0)
        self.rows = 0
        with self.table.open("wb") as file:
            file.seek(HEADER_BYTES)
            for _ in range(size >> 24):
                file.write(self.random.bit_generator.random_raw(1 << 21).data)

    def set_row_size(self, row_bytes: int) -> None:
        self.rows = self.size // row_bytes
        shape = (self.rows, row_bytes // 4)
        with self.table.open("r+b") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            assert file.tell() == HEADER_BYTES

    def evict(self) -> None:
        with self.table.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def run(self, line: str) -> Any:
        # None of the user's own settings may point this at a real farm.
        variables = {k: v for k, v in os.environ.items() if not k.startswith("KILN_")}
        variables["KILN_HOME"] = str(self.folder / "home")
        variables["XDG_CONFIG_HOME"] = str(self.folder)
        variables["KILN_DATASETS"] = f"bench={self.folder}"
        command = [str(self.kiln), *line.split(), "--json"]
        done = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, check=False
        )
        if done.returncode != 0 or json.loads(done.stdout)["warnings"]:
            sys.exit(f"kiln {line}\n{done.stderr.decode()}")
        return json.loads(done.stdout)["summary"]

    def bench(self, flags: str, indices: int = INDICES, batches: int = 0) -> list[Any]:
        line = f"bench gather dataset:bench/table.npy --indices {indices} {flags}"
        return list(self.run(f"{line} --batches {batches or self.batches}")["cases"])

    def fio(self, request_bytes: int, jobs: int) -> float:
        line = (
            "fio --name=peer --filename=table.npy --readonly --ioengine=io_uring --direct=1"
            f" --rw=randread --bs={request_bytes} --blockalign=512 --norandommap --fixedbufs"
            " --iodepth=256 --iodepth_batch_submit=32 --iodepth_batch_complete_max=256"
            f" --numjobs={jobs} --runtime=1 --time_based --group_reporting --output-format=json"
        )
        report = json.loads(subprocess.check_output(line.split(), cwd=self.folder))
        return float(report["jobs"][0]["read"]["iops"])

    def request_rates(self) -> tuple[float, float]:
        """Kiln's and fio's, taken in turns. fio gets the better of one and two jobs.

        Without bridging, a request is about one row's blocks, which fio is asked to match.
        """
        rounds = []
        for seed in range(self.batches):
            flags = f"--engines io_uring --distributions uniform --gap 0 --seed {seed}"
            (case,) = self.bench(flags, batches=1)
            read = case["read_amplification"] * case["rows"] * case["row_bytes"]
            size = 512 * round(read / case["requests"] / 512)
            fio = [self.fio(size, jobs) for jobs in (1, 2)]
            rounds.append([case["requests_per_second"], *fio])
        ours, *theirs = np.mean(rounds, axis=0)
        return ours, max(theirs)

    def memmap(self, warm: bool) -> float:
        """Rows a second, with the untimed first pass that Kiln's warm runs also have."""
        seconds, batches = 0.0, self.batches if warm else 1
        if not warm:
            self.evict()
        table = np.load(self.table, mmap_mode="r")
        for _ in range(batches):
            index = self.random.integers(self.rows, size=INDICES)
            if warm:
                table[index]
            start = time.perf_counter()
            rows = table[index]
            seconds += time.perf_counter() - start
            del rows
        return batches * INDICES / seconds

    def check(self) -> None:
        index = self.random.integers(-self.rows, self.rows, size=INDICES // 10)
        np.save(self.folder / "index.npy", index)
        self.run("gather dataset:bench/table.npy index.npy --out out.npy --mode direct")
        expected = np.load(self.table, mmap_mode="r")[index]
        if np.load(self.folder / "out.npy").tobytes() != expected.tobytes():
            sys.exit("kiln gather and NumPy disagree")


class Comparison(NamedTuple):
    case: str
    ours: float
    peer: str
    theirs: float
    target: float


def report(runs: tuple[Comparison, ...]) -> bool:
    case, _, peer, _, target = runs[0]
    ours, theirs = np.median([[it.ours, it.theirs] for it in runs], axis=0)
    ratios = [it.ours / it.theirs for it in runs]
    met = bool(np.median(ratios) >= target)
    print(
        f"| {case} | {ours / 1e3:,.0f} | {peer} | {theirs / 1e3:,.0f} "
        f"| {np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
        f"| {target}{'' if met else ', missed'} |",
        flush=True,
    )
    return met


def measure(rig: Rig, row_bytes: int) -> list[Comparison]:
    def rates(flags: str, indices: int = INDICES) -> list[float]:
        return [case["rows_per_second"] for case in rig.bench(flags, indices)]

    rig.set_row_size(row_bytes)
    rig.evict()
    size, uniform = f"{row_bytes} B", "--distributions uniform"
    requests, fio = rig.request_rates()
    ours, baseline, zipf, zipf_baseline = rates("--engines auto,baseline")
    found = [
        Comparison(f"{size}, requests", requests, "fio", fio, 0.95),
        Comparison(f"{size}, uniform", ours, "baseline", baseline, 1.4),
        Comparison(f"{size}, uniform", ours, "cold memmap", rig.memmap(warm=False), 4),
        Comparison(f"{size}, Zipf", zipf, "baseline", zipf_baseline, 2),
    ]
    if row_bytes == 512:
        ours, baseline = rates(f"--engines auto,baseline {uniform}", 1_000_000)
        found.append(Comparison(f"{size}, 1,000,000 uniform", ours, "baseline", baseline, 3))
    (ours,) = rates(f"--warm {uniform}")
    found.append(Comparison(f"{size}, warm", ours, "warm memmap", rig.memmap(warm=True), 1))
    rig.check()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kiln", type=Path, default="target/release/kiln")
    parser.add_argument("--folder", help="on the disk to measure (default: TMPDIR)")
    parser.add_argument("--gib", type=int, default=4, help="the table's size")
    parser.add_argument("--batches", type=int, default=2, help="in each run")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    for program, fix in [("fio", "install it"), (options.kiln, "run `make build`")]:
        if not shutil.which(program):
            parser.error(f"{program} is missing; {fix}")

    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        kiln, folder = options.kiln.resolve(), Path(name).resolve()
        rig = Rig(kiln, folder, options.gib << 30, options.batches)
        print("| Case | Kiln, k/s | Peer | Peer, k/s | Ratio | Target |")
        print("| --- | ---: | --- | ---: | ---: | --- |")
        met: list[bool] = []
        for row_bytes in ROW_SIZES:
            met += map(report, zip(*[measure(rig, row_bytes) for _ in range(options.runs)]))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
