"""From a table's rows to PyTorch."""

from typing import Any

import torch
from numpy.typing import NDArray

from .errors import BadInputError


def to_tensor(rows: NDArray[Any]) -> torch.Tensor:
    """Without a copy, unless the bytes are in the other order."""
    try:
        return torch.from_numpy(rows.astype(rows.dtype.newbyteorder("="), copy=False))
    except TypeError:
        raise BadInputError(f"PyTorch has no type for the table's {rows.dtype}") from None
