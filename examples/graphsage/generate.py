"""Makes a graph of communities, whose nodes' features hint at their community."""

import argparse
from pathlib import Path

import numpy as np

CLASSES = 8
NEIGHBOURS = 5
ROWS_AT_ONCE = 1 << 14


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=1 << 20)
    parser.add_argument("--features", type=int, default=1024, help="floats for each node")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    nodes, width, random = options.nodes, options.features, np.random.default_rng(0)

    labels = np.arange(nodes) % CLASSES
    targets = np.arange(nodes).repeat(NEIGHBOURS)
    is_inside = random.random(len(targets)) < 0.8
    classes = np.where(is_inside, labels[targets], random.integers(CLASSES, size=len(targets)))
    sources = CLASSES * random.integers(nodes // CLASSES, size=len(targets)) + classes
    np.save(options.folder / "edges.npy", np.stack([sources, targets]))
    np.save(options.folder / "labels.npy", labels)

    centres = random.standard_normal((CLASSES, width), np.float32) * 2 / width**0.5
    with (options.folder / "features.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (nodes, width)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, nodes, ROWS_AT_ONCE):
            means = centres[labels[start : start + ROWS_AT_ONCE]]
            file.write((means + random.standard_normal(means.shape, np.float32)).astype("<f4").data)


if __name__ == "__main__":
    main()
