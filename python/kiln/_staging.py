"""Puts a job's objects into files, where the command would have been given files."""

import copy
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from . import _samples
from ._commands import to_json
from .errors import BadInputError, Error

SAMPLES = ("calibration", "verify", "evaluate")
NOC_KEY = "net_config_file_path"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """The user did not name it, so it is taken out of messages."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as name:
        try:
            yield Path(name)
        except Error as error:
            error.args = (str(error).replace(f"{name}/", ""),)
            raise


def _is_a(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the value cannot be of its type."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _model_file(given: dict[str, Any], folder: Path) -> str:
    model, example = given["model"], given.pop("example", None)
    if _is_a(model, "torch.nn", "Module"):
        from . import _export

        name = next((it for it in SAMPLES if not _samples.is_named(given.get(it))), None)
        if example is None and name is None:
            raise BadInputError("a torch.nn.Module needs `example` inputs, or samples in memory")
        if example is None and name is not None:
            batch, given[name] = _samples.peek(name, given[name])
            example = _export.first_sample(model, batch)
        _export.export(model, example, path := folder / f"{type(model).__name__}.onnx")
        return str(path)
    if example is not None:
        raise BadInputError("`example` is for a torch.nn.Module; an ONNX model has `dim`")
    if _is_a(model, "onnx", "ModelProto"):
        (path := folder / "model.onnx").write_bytes(model.SerializeToString())
        return str(path)
    if not isinstance(model, str | os.PathLike):
        kinds = "a path, an onnx.ModelProto or a torch.nn.Module"
        raise BadInputError(f"the model must be {kinds}, not a {type(model).__name__}")
    return str(os.fspath(model))


def model(given: Mapping[str, Any], parent: Path) -> dict[str, Any]:
    """The same keys, with paths in place of the model, its samples and its labels."""
    staged, folder = dict(given), Path(tempfile.mkdtemp(dir=parent))
    staged["model"] = _model_file(staged, folder)
    names = [name for name in SAMPLES if not _samples.is_named(staged.get(name))]
    inputs = _samples.inputs_of(staged["model"]) if names else []
    for name in names:
        if name != "evaluate":
            staged[name] = _samples.write(name, staged[name], inputs, folder)
            continue
        staged[name], labels = _samples.write_test_set(staged[name], inputs, folder)
        # Targets that are not whole numbers are no classes.
        if staged.get("labels") is None and labels is not None and labels.dtype.kind in "iu":
            staged["labels"] = labels
    if not _samples.is_named(staged.get("labels")):
        np.save(folder / "labels.npy", _samples.to_array("labels", staged["labels"]))
        staged["labels"] = folder / "labels.npy"
    return staged


def _network(target: Mapping[str, Any]) -> Any:
    chip = target.get("chip_config")
    network = chip.get("network_config") if isinstance(chip, Mapping) else None
    return network if isinstance(network, Mapping) else {}


def lacks_noc(target: Any) -> bool:
    """Whether it is a dict that names no NoC file, and so needs a generated mesh."""
    return isinstance(target, Mapping) and not _network(target).get(NOC_KEY)


def chip(given: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The same keys, with paths in place of the target and the device."""
    staged = dict(given)
    if isinstance(target := staged.get("target"), Mapping) and not lacks_noc(target):
        # In a file, the path would start at that file's folder.
        staged["target"] = copy.deepcopy(target)
        _network(staged["target"])[NOC_KEY] = os.path.abspath(str(_network(target)[NOC_KEY]))
    for name in ("target", "device"):
        if isinstance(staged.get(name), Mapping):
            (path := folder / f"{name}.json").write_text(to_json(staged[name]))
            staged[name] = path
    return staged
