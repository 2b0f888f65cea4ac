"""Random tables and indices as NumPy writes them, and the check of what was gathered from them.

cases.py write FOLDER SEED COUNT    writes N.table.npy and N.index.npy
cases.py check FOLDER               compares each N.out-*.npy with NumPy's answer
"""

import math
import random
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

SCALARS = [
    "?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "g", "c8", "c16",
    "S7", "U3", "V2", "M8[ns]", "m8[25s]", "M8",
]  # fmt: skip
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
NAMES = ["x", "it's", 'a "b\\', "é", "特征", "(1, 2)", "}\n", "descr"]


def any_dtype(rng: random.Random, depth: int = 0) -> np.dtype[Any]:
    if depth == 2 or rng.random() < 0.7:
        return np.dtype(rng.choice(SCALARS)).newbyteorder(rng.choice("<>"))
    fields = [
        (
            (f"title of {name}", name) if rng.random() < 0.2 else name,
            any_dtype(rng, depth + 1),
            rng.choice([(), (), (3,), (2, 2), (0,)]),
        )
        for name in rng.sample(NAMES, rng.randint(1, 4))
    ]
    return np.dtype(fields, align=rng.random() < 0.5)


def any_table(rng: random.Random, number: int) -> np.ndarray[Any, Any]:
    if number == 0:
        # Its header is too long for version 1.
        dtype = np.dtype([(f"field{n}", "u1") for n in range(5000)])
        shape = [9]
    elif number % 20 == 1:
        # Rows that take several reads.
        dtype, shape = np.dtype("f4"), [5, rng.randint(65_000, 140_000)]
    else:
        dtype = any_dtype(rng)
        shape = [rng.choice([1, 2, 3, 5, 8, 33, 128]) for _ in range(rng.randint(0, 3))]
        while math.prod(shape) * dtype.itemsize > 50_000:
            shape.pop()
        most = 1_500_000 // max(1, math.prod(shape) * dtype.itemsize)
        shape.insert(0, rng.choice([1, 7, rng.randint(1, most), most]))
        if rng.random() < 0.1:
            shape[rng.randrange(len(shape))] = 0
    data = bytearray(rng.randbytes(math.prod(shape) * dtype.itemsize))
    return np.ndarray(shape, dtype, data, order="F" if rng.random() < 0.3 else "C")


def any_index(rng: random.Random, rows: int, most: int) -> np.ndarray[Any, Any]:
    dtype = np.dtype(rng.choice(INTEGERS)).newbyteorder(rng.choice("<>"))
    shape = rng.choice([(), (0,), (2, 0), (3, 4), (2, 3, 2), (9,), (most,), (most,)])
    shape = shape if rows else (0,)
    low, high = max(-rows, np.iinfo(dtype).min), min(rows - 1, np.iinfo(dtype).max)
    edges = [low, high, 0]
    values = [
        rng.choice(edges) if rng.random() < 0.1 else rng.randint(low, high)
        for _ in range(math.prod(shape))
    ]
    return np.array(np.reshape(values, shape), dtype, order=rng.choice(["C", "F"]))


def save(rng: random.Random, path: Path, array: np.ndarray[Any, Any]) -> None:
    try:
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, rng.choice([(1, 0), (2, 0), (3, 0)]))
    except ValueError:
        # The header needs a later version, which NumPy then picks.
        np.save(path, array)


def write(folder: Path, seed: int, count: int) -> None:
    rng = random.Random(seed)
    for number in range(count):
        table = any_table(rng, number)
        most = min(3000, 2_000_000 * len(table) // max(1, table.nbytes))
        index = any_index(rng, len(table), rng.randint(0, most))
        save(rng, folder / f"{number}.table.npy", table)
        save(rng, folder / f"{number}.index.npy", index)


def content(array: np.ndarray[Any, Any]) -> bytes:
    """Its bytes without padding, which NumPy's indexing does not copy."""
    if array.dtype.names is None:
        return array.tobytes()
    return b"".join(content(array[name]) for name in array.dtype.names)


def check(folder: Path) -> None:
    def load(path: Path) -> Any:
        return np.load(path, max_header_size=1 << 20)

    outputs = sorted(folder.glob("*.out-*.npy"))
    for path in outputs:
        number = path.name.split(".")[0]
        table = load(folder / f"{number}.table.npy")
        # The ellipsis keeps a single element an array, with its byte order.
        expected = table[load(folder / f"{number}.index.npy"), ...]
        found = load(path)
        about = f"{path.name}, from {table.shape} of {table.dtype}"
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), about
        assert content(found) == content(expected), about
    print(len(outputs))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Stored array in format")
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
    else:
        check(Path(sys.argv[2]))
