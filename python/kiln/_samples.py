"""Writes samples as the NumPy files that the compiler reads."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._operations import result
from .errors import BadInputError

Array = NDArray[Any]
Batch = dict[str, Array]

# A test set is written in shards of about this size, so that it need not fit in memory.
SHARD_BYTES = 256 << 20
LABEL_KEYS = ("labels", "label")


@dataclass(frozen=True)
class Input:
    """One of a model's inputs. An open size is None."""

    name: str
    sizes: list[int | None]

    def stacked(self, array: Array) -> Array:
        """With an axis of samples in front, which a single sample lacks."""
        rank, is_batched = len(self.sizes), self.sizes[:1] in ([1], [None])
        is_one = array.ndim == rank - 1 if is_batched else array.ndim == rank
        return array[np.newaxis] if is_one else array


def inputs_of(model: str) -> list[Input]:
    if model.lower().startswith("zoo:"):
        return [Input("input", [1, None, None, None])]
    return [Input(*it) for it in result(_native.model_inputs(model))]


def is_named(value: Any) -> bool:
    return value is None or isinstance(value, str | os.PathLike)


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Mapping)


def to_array(name: str, value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise BadInputError(f"`{name}` is no array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise BadInputError(f"`{name}` must hold numbers, not {array.dtype}")
    return array


def batches_of(name: str, samples: Any) -> Iterator[Any]:
    """An array, a dict or a tuple is one batch. Anything else is iterated, as a DataLoader is."""
    if is_array(samples) or isinstance(samples, Mapping | tuple):
        return iter([samples])
    try:
        return iter(samples)
    except TypeError:
        kinds = "a path, an array, a dict of arrays or a DataLoader"
        raise BadInputError(f"`{name}` must be {kinds}, not a {type(samples).__name__}") from None


def peek(name: str, samples: Any) -> tuple[Any, Any]:
    """The first batch, and samples that still have it."""
    batches = batches_of(name, samples)
    first = list(itertools.islice(batches, 1))
    if not first:
        raise BadInputError(f"`{name}` has no samples")
    return first[0], itertools.chain(first, batches) if batches is samples else samples


def _check_tuple(name: str, samples: Any, inputs: list[Input]) -> None:
    """A batch may end in labels, but a further array here would be samples that are dropped."""
    if isinstance(samples, tuple) and len(samples) != len(inputs):
        names = [it.name for it in inputs]
        raise BadInputError(
            f"the tuple `{name}` must have an array for each of {names}; put batches in a list"
        )


def _split(name: str, batch: Any, inputs: list[Input]) -> tuple[Batch, Array | None]:
    """A batch's array for each input, and its labels if it has any."""
    names = [it.name for it in inputs]
    if isinstance(batch, Mapping):
        labels = next((batch[key] for key in LABEL_KEYS if key in batch and key not in names), None)
        others = [key for key in batch if key not in LABEL_KEYS]
        keys = others if len(names) == len(others) == 1 else names
        if missing := [key for key in keys if key not in batch]:
            raise BadInputError(f"`{name}` lacks {missing}; it has {list(batch)}")
        values = [batch[key] for key in keys]
    else:
        has_arrays = isinstance(batch, list) and any(is_array(it) and it.ndim for it in batch[:1])
        is_group = has_arrays or isinstance(batch, tuple)
        values = list(batch) if is_group else [batch]
        if not len(names) <= len(values) <= len(names) + 1:
            raise BadInputError(f"a batch of `{name}` has {len(values)} arrays for inputs {names}")
        labels = values.pop() if len(values) > len(names) else None
    arrays = {it.name: to_array(name, value) for it, value in zip(inputs, values)}
    stacked = {it.name: it.stacked(arrays[it.name]) for it in inputs}
    if labels is None or name != "evaluate":
        return stacked, None
    is_one = stacked[names[0]].ndim > arrays[names[0]].ndim
    labels = to_array("labels", labels)
    return stacked, labels[np.newaxis] if is_one else labels


def _join(name: str, arrays: list[Array]) -> Array:
    try:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    except ValueError:
        shapes = sorted({it.shape[1:] for it in arrays})[:2]
        raise BadInputError(f"the samples of `{name}` differ in shape: {shapes}") from None


def _save(name: str, batches: list[Batch], path: Path) -> Path:
    if not batches:
        raise BadInputError(f"`{name}` has no samples")
    arrays = [_join(name, [batch[key] for batch in batches]) for key in batches[0]]
    if len(arrays) == 1:
        np.save(path := path.with_suffix(".npy"), arrays[0])
    else:
        np.savez(path := path.with_suffix(".npz"), *arrays)
    return path


def write(name: str, samples: Any, inputs: list[Input], folder: Path) -> Path:
    _check_tuple(name, samples, inputs)
    batches = [_split(name, batch, inputs)[0] for batch in batches_of(name, samples)]
    return _save(name, batches, folder / name)


def write_test_set(samples: Any, inputs: list[Input], folder: Path) -> tuple[Path, Array | None]:
    """A folder of shards, and the labels that came with the samples."""
    name, labels = "evaluate", []
    _check_tuple(name, samples, inputs)
    (shards := folder / name).mkdir()

    def groups() -> Iterable[list[Batch]]:
        group, size = list[Batch](), 0
        for batch in batches_of(name, samples):
            if size >= SHARD_BYTES:
                yield group
                group, size = [], 0
            arrays, own = _split(name, batch, inputs)
            group.append(arrays)
            labels.append(own)
            size += sum(it.nbytes for it in arrays.values())
        yield group

    for number, group in enumerate(groups()):
        _save(name, group, shards / f"{name}-{number}")
    given = [it for it in labels if it is not None]
    return shards, _join("labels", given) if given else None


def read(path: Path) -> Array | Batch:
    """What the compiler wrote for a model's outputs."""
    if path.suffix == ".npy":
        return np.load(path)
    with np.load(path) as arrays:
        return dict(arrays)
