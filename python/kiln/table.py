"""Rows from a .npy file that is larger than memory."""

import ast
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._commands import StrPath
from ._operations import future
from .errors import BadInputError, OutOfRangeError

Array = NDArray[Any]

_INT64 = np.dtype(np.int64)


@dataclass(frozen=True)
class TableStats:
    """What this process has read from a table."""

    rows: int
    cache_hits: int
    """Rows that came from the table's own cache."""
    page_cache_hits: int
    requests: int
    bytes_read: int


class Table:
    """`Table(path)[index]` is `numpy.load(path)[index]`, without loading the file.

    Args:
        mode: How to use the kernel's page cache: "auto", "direct" or "cached".
        cache: The memory for hot rows in each process, in bytes or as in "512MiB".
        pread: Whether to use threads even where io_uring works.
        gap: The most unwanted bytes to read in order to save a request.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        mode: str = "auto",
        cache: int | str = 0,
        pread: bool = False,
        gap: int | str | None = None,
    ) -> None:
        self._options: dict[str, Any] = {"mode": mode, "cache": cache, "pread": pread, "gap": gap}
        self._table = _native.Table(
            path, mode, str(cache), pread, None if gap is None else str(gap)
        )
        self.path = os.path.realpath(path)
        header = self._table.header
        encoding = "utf-8" if header[6] == 3 else "latin-1"
        facts = ast.literal_eval(header[10 if header[6] == 1 else 12 :].decode(encoding))
        self.dtype: np.dtype[Any] = np.lib.format.descr_to_dtype(facts["descr"])
        self.shape: tuple[int, ...] = facts["shape"]
        self._row_shape = self.shape[1:]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def engine(self) -> str:
        """How rows are read, with the reason for any fallback."""
        return self._table.engine

    @property
    def stats(self) -> TableStats:
        return TableStats(*self._table.totals())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if type(index) is np.ndarray and index.dtype == _INT64 and index.ndim:
            return self._shaped(self._table.read(_flat(index)), index.shape)
        rows, finish = self._plan(index)
        return finish(self._table.read(rows))

    def __getitems__(self, indices: list[int]) -> list[Any]:
        """PyTorch's DataLoader asks for a whole batch with this."""
        return list(self[indices])

    def read_async(self, index: Any) -> Future[Any]:
        """Starts `self[index]`, and returns at once."""
        rows, finish = self._plan(index)
        return future(self._table.read_async(rows), finish)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise BadInputError("a table is on disk, so an array of it is always a copy")
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._options, self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"<kiln.Table {self.path!r}: {self.shape} of {self.dtype}>"

    def _shaped(self, data: Array, shape: tuple[int, ...]) -> Array:
        return np.ndarray(shape + self._row_shape, self.dtype, data)

    def _plan(self, index: Any) -> tuple[Array, Callable[[Array], Any]]:
        """The rows to read, and how to make the answer from their bytes.

        NumPy applies the whole index to those rows, with the first part renumbered for them.
        """
        parts = index if isinstance(index, tuple) else (index,)
        rows, renumbered = self._rows(parts[0] if parts else ...)
        rest = parts[1:]

        def finish(data: Array) -> Any:
            if not rest and len(renumbered) == 1 and isinstance(renumbered[0], np.ndarray):
                return self._shaped(data, rows.shape)
            key = (*renumbered, *rest)
            return self._shaped(data, (rows.size,))[key if isinstance(index, tuple) else _only(key)]

        return _flat(rows), finish

    def _rows(self, first: Any) -> tuple[Array, tuple[Any, ...]]:
        """The rows that an index's first part names, and what stands for it among those."""
        if isinstance(first, slice):
            return np.arange(*first.indices(len(self))), (slice(None),)
        is_field = isinstance(first, str) or (
            isinstance(first, list) and first and isinstance(first[0], str)
        )
        if (
            first is None
            or first is ...
            or isinstance(first, bool | np.bool_)
            or (is_field and self.dtype.names)
        ):
            return np.arange(len(self)), (first,)
        torch = sys.modules.get("torch")
        rows = np.asarray(first.cpu() if torch and isinstance(first, torch.Tensor) else first)
        if rows.dtype == bool:
            if rows.shape != self.shape[: rows.ndim] or not rows.ndim:
                raise OutOfRangeError(
                    f"a mask of {rows.shape} does not fit a table of {self.shape}"
                )
            rows, *others = np.nonzero(rows)
            return rows, (np.arange(len(rows)), *others)
        if rows.dtype.kind not in "iu" and (rows.size or isinstance(first, np.ndarray)):
            raise OutOfRangeError(f"indices must be integers of at most 64 bits, not {rows.dtype}")
        if rows.ndim == 0:
            return rows, (0,)
        return rows, (np.arange(rows.size).reshape(rows.shape),)


def _only(key: tuple[Any, ...]) -> Any:
    return key[0] if len(key) == 1 else key


def _flat(rows: Array) -> Array:
    wide = np.uint64 if rows.dtype.kind == "u" else np.int64
    flat = rows.astype(wide, copy=False).ravel()
    return flat if flat.flags.aligned else flat.copy()


def _reopen(path: str, options: dict[str, Any], dtype: Any, shape: tuple[int, ...]) -> Table:
    table = Table(path, **options)
    if (table.dtype, table.shape) != (dtype, shape):
        raise BadInputError(
            f"{path}: it was {shape} of {dtype} when it was pickled, but has changed"
        )
    return table
