"""Exports a PyTorch module to ONNX. Only a caller that has a module imports this."""

import importlib.util
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from .errors import BadInputError

_NAMED = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _parameters(module: torch.nn.Module) -> list[inspect.Parameter]:
    return [it for it in inspect.signature(module.forward).parameters.values() if it.kind in _NAMED]


def first_sample(module: torch.nn.Module, batch: Any) -> Any:
    """Example inputs for one sample, from a batch that may have labels too."""
    parameters = _parameters(module)
    if isinstance(batch, Mapping):
        names = [it.name for it in parameters if it.name in batch and it.name != "labels"]
        return {name: batch[name][:1] for name in names}
    if isinstance(batch, list | tuple):
        required = sum(it.default is it.empty for it in parameters)
        return tuple(it[:1] for it in batch[: max(required, 1)])
    return batch[:1]


def export(module: torch.nn.Module, example: Any, path: Path) -> None:
    """Exports for inference, and leaves the module in the mode that it was in."""
    if not importlib.util.find_spec("onnxscript"):
        raise BadInputError("exporting a module needs more packages; pip install onnx onnxscript")
    like = next((it for it in module.parameters() if it.is_floating_point()), torch.zeros(()))

    def tensor(value: Any) -> torch.Tensor:
        found = torch.as_tensor(value, device=like.device).detach()
        return found.to(like.dtype) if found.is_floating_point() else found

    names = [it.name for it in _parameters(module)]
    arguments, keywords = tuple[torch.Tensor, ...](), dict[str, torch.Tensor]()
    if isinstance(example, Mapping):
        names = [name for name in names if name in example]
        if not example or len(names) < len(example):
            known = [it.name for it in _parameters(module)]
            raise BadInputError(f"the inputs must be named as `forward` names them: {known}")
        keywords = {name: tensor(example[name]) for name in names}
    else:
        arguments = tuple(map(tensor, example if isinstance(example, list | tuple) else [example]))
        names = names[: len(arguments)]

    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        torch.onnx.export(
            module, arguments, path, kwargs=keywords, input_names=names, dynamo=True, verbose=False
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise BadInputError(f"PyTorch cannot export {type(module).__name__}: {cause}") from error
    finally:
        for part, training in modes.items():
            part.training = training
