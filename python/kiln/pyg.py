"""Tables as a feature store of PyTorch Geometric."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch_geometric import data

from ._commands import StrPath
from ._tensors import to_tensor
from .errors import BadInputError
from .table import Table

Key = tuple[Any, str]


class FeatureStore(data.FeatureStore):
    """Each attribute is a table on disk, or a tensor in memory such as the labels.

    A key is an attribute's name or, in a heterogeneous graph, a node type and a name.
    """

    def __init__(self, attributes: Mapping[str | Key, Table | StrPath | torch.Tensor]) -> None:
        super().__init__()
        self.attributes: dict[Key, Any] = {
            key if isinstance(key, tuple) else (None, key): (
                value if isinstance(value, Table | torch.Tensor) else Table(value)
            )
            for key, value in attributes.items()
        }

    def _put_tensor(self, tensor: Any, attr: data.TensorAttr) -> bool:
        if attr.index is not None:
            raise BadInputError("an attribute is put whole; give index=None")
        value = tensor if isinstance(tensor, Table) else torch.as_tensor(tensor)
        self.attributes[attr.group_name, attr.attr_name] = value
        return True

    def _get_tensor(self, attr: data.TensorAttr) -> torch.Tensor | None:
        return self._multi_get_tensor([attr])[0]

    def _multi_get_tensor(self, attrs: list[data.TensorAttr]) -> list[torch.Tensor | None]:
        """All tables are read at once."""

        def start(attr: data.TensorAttr) -> Any:
            value = self.attributes.get((attr.group_name, attr.attr_name))
            index = slice(None) if attr.index is None else attr.index
            if isinstance(value, Table):
                return value.read_async(index)
            return None if value is None else value[index]

        def finish(read: Any) -> Any:
            is_there = read is None or isinstance(read, torch.Tensor)
            return read if is_there else to_tensor(np.asarray(read.result()))

        return [finish(read) for read in [start(attr) for attr in attrs]]

    def _remove_tensor(self, attr: data.TensorAttr) -> bool:
        return self.attributes.pop((attr.group_name, attr.attr_name), None) is not None

    def _get_tensor_size(self, attr: data.TensorAttr) -> tuple[int, ...] | None:
        value = self.attributes.get((attr.group_name, attr.attr_name))
        if value is None:
            return None
        if attr.index is None or not attr.is_set("index"):
            return tuple(value.shape)
        return tuple(torch.empty(value.shape[0], 0)[attr.index].shape[:-1] + tuple(value.shape[1:]))

    def get_all_tensor_attrs(self) -> list[data.TensorAttr]:
        return [data.TensorAttr(group, name) for group, name in self.attributes]
