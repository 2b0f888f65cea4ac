"""A table as a feature of DGL's GraphBolt. This needs PyTorch, and does not import DGL."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import torch

from ._commands import StrPath
from ._tensors import to_tensor
from .errors import BadInputError
from .table import Table


@dataclass
class _Pending:
    rows: Future[Any]
    device: torch.device

    def wait(self) -> torch.Tensor:
        return to_tensor(self.rows.result()).to(self.device)


class Feature:
    """Has the methods of `dgl.graphbolt.Feature`. Rows arrive on the device of their ids."""

    def __init__(self, table: Table | StrPath, metadata: dict[str, Any] | None = None) -> None:
        self.table = table if isinstance(table, Table) else Table(table)
        self._metadata = metadata or {}

    def read(self, ids: torch.Tensor | None = None) -> torch.Tensor:
        if ids is None:
            return to_tensor(self.table[:])
        return to_tensor(self.table[ids]).to(ids.device)

    def read_async(self, ids: torch.Tensor) -> Iterator[_Pending]:
        yield _Pending(self.table.read_async(ids), ids.device)

    def read_async_num_stages(self, ids_device: torch.device) -> int:
        return 1

    def size(self) -> torch.Size:
        """Of one row."""
        return torch.Size(self.table.shape[1:])

    def count(self) -> int:
        return len(self.table)

    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def update(self, value: torch.Tensor, ids: torch.Tensor | None = None) -> None:
        raise BadInputError(f"{self.table.path}: a table cannot be written")
