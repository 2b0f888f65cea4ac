"""Compiles, sweeps and simulates, in this process or on a farm."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from . import _native, _staging
from ._commands import StrPath, command
from ._operations import result
from .client import Client
from .errors import BadInputError
from .jobs import Job
from .results import Pipeline, Result, Sweep

R = TypeVar("R", bound=Result)
Target = StrPath | Mapping[str, Any]

# The keys of a sweep that each of its models may have too.
_OF_A_MODEL = (*_staging.SAMPLES, "labels", "example")


def _run(
    kind: type[R],
    stage: Callable[[Path], _native.Command],
    server: Client | str | None,
    token: str | None,
    progress: bool,
) -> R:
    if token is not None and not isinstance(server, str):
        raise BadInputError("`token` goes with the URL of a `server`")
    scratch = tempfile.TemporaryDirectory(prefix="kiln-", ignore_cleanup_errors=True)
    with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as in_any_case:
        on_failure.callback(scratch.cleanup)
        if isinstance(server, str):
            server = in_any_case.enter_context(Client(server, token))
        job = stage(in_any_case.enter_context(_staging.temporary_folder()))
        if server is None:
            kept = result(job.run_job(scratch.name, progress))
        else:
            kept = result(server._farm.run_job(job, scratch.name, progress))
        Job.parse(kept.job).check()
        on_failure.pop_all()
    return kind(kept, scratch)


def _with_chip(flags: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    mesh = {"mesh": True} if _staging.lacks_noc(flags["target"]) else {}
    return _staging.chip({**mesh, **flags}, folder)


def pipeline(
    model: Any,
    target: Target,
    *,
    example: Any = None,
    calibration: Any = None,
    verify: Any = None,
    evaluate: Any = None,
    labels: Any = None,
    out: StrPath | None = None,
    server: Client | str | None = None,
    token: str | None = None,
    progress: bool = True,
    **flags: Any,
) -> Pipeline:
    """Compiles a network for a crossbar chip, as `kiln pipeline` does.

    Args:
        model: A path, "zoo:NAME", an `onnx.ModelProto` or a `torch.nn.Module`.
        target: A built-in chip's name, a pimsim-nn config's path, or its content.
        example: A module's inputs for one sample. Default: the first of the samples.
        calibration, verify, evaluate: Paths, arrays, tensors, dicts of them or DataLoaders.
        labels: The classes of `evaluate`. Default: those that its batches have.
        out: A folder to write the files into.
        server, token: A farm to run on. Default: this process.
        progress: Whether to show progress and warnings on stderr.
        flags: Any other flag of the command, with `_` for `-`.
    """

    def stage(folder: Path) -> _native.Command:
        samples = {"calibration": calibration, "verify": verify, "evaluate": evaluate}
        own = _staging.model(
            {"model": model, "example": example, "labels": labels, **samples}, folder
        )
        chip = _with_chip({"target": target, **flags}, folder)
        return command("pipeline", [own.pop("model")], {**own, **chip, "out": out})

    return _run(Pipeline, stage, server, token, progress)


def sweep(
    space: StrPath | Mapping[str, Any],
    *,
    out: StrPath | None = None,
    server: Client | str | None = None,
    token: str | None = None,
    progress: bool = True,
    **flags: Any,
) -> Sweep:
    """Compiles networks for many chips, as `kiln sweep` does.

    `space` is a sweep file, or a dict with its keys. In a dict, the models, samples, target and
    device may be any that `pipeline` takes.
    """

    def stage(folder: Path) -> _native.Command:
        if not isinstance(space, Mapping):
            return command("sweep", [space], {**flags, "out": out})
        keys = _staging.chip(space, folder)
        shared = {key: keys.pop(key) for key in _OF_A_MODEL if key in keys}
        models = keys.get("models", [])

        def staged(number: int, entry: Any) -> dict[str, Any]:
            own = entry if isinstance(entry, Mapping) else {"model": entry}
            # Labels belong to the samples that they were given with.
            usual = {**shared, "labels": None} if "evaluate" in own else shared
            model = _staging.model({**usual, **own}, folder)
            if Path(model["model"]).is_relative_to(folder):
                model.setdefault("name", f"{Path(model['model']).stem} {number}")
            return model

        models = models if isinstance(models, list | tuple) else [models]
        keys["models"] = [staged(*entry) for entry in enumerate(models, 1)]
        return command({"name": "sweep", "sweep": keys}, [], {**flags, "out": out})

    return _run(Sweep, stage, server, token, progress)


def simulate(
    program: StrPath | Pipeline, target: Target | None = None, **flags: Any
) -> dict[str, Any]:
    """Times a pimsim-nn program, and returns what `kiln simulate --json` prints.

    For a `Pipeline`, the target is by default the one that it was compiled for.
    """
    if isinstance(program, Pipeline):
        if (program.folder / "segments.json").exists():
            raise BadInputError("the model is in segments; simulate the program of one of them")
        target = program.folder / "chip.json" if target is None else target
    path = program.folder / "program.json.gz" if isinstance(program, Pipeline) else program
    with _staging.temporary_folder() as folder:
        chip = _with_chip({"target": target, **flags}, folder)
        return dict(json.loads(result(command("simulate", [path], chip).simulate())))
