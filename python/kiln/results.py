"""What a compilation or a sweep delivered."""

import html
import json
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from . import _native, _samples, _staging
from ._commands import StrPath, command
from ._operations import result
from .jobs import Job


class Result:
    """A job's files, in a temporary folder that lasts as long as this object."""

    def __init__(self, kept: _native.Kept, scratch: "tempfile.TemporaryDirectory[str]") -> None:
        self._kept, self._scratch = kept, scratch
        self.job = Job.parse(kept.job)
        self.folder = Path(kept.folder)

    @property
    def warnings(self) -> list[str]:
        return self.job.warnings

    def save(self, out: StrPath) -> list[Path]:
        """Writes the files into a folder, as the command's `--out` does."""
        return list(result(self._kept.save(out)))

    def _json(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.folder / name).read_bytes()))

    def _repr_html_(self) -> str:
        page = html.escape((self.folder / "report.html").read_text(encoding="utf-8"))
        style = "width: 100%; height: 48em; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


class Pipeline(Result):
    """A compiled network."""

    @cached_property
    def report(self) -> dict[str, Any]:
        """The content of `pipeline_selection.json`."""
        return self._json("pipeline_selection.json")

    @property
    def layers(self) -> list[dict[str, Any]]:
        """The rows of `layers.csv`."""
        return list(self.report["layers"])

    @cached_property
    def outputs(self) -> Any:
        """What the program computed for `verify`, or None. Several outputs make a dict."""
        return self._arrays("outputs")

    @cached_property
    def evaluation(self) -> Any:
        """The same for `evaluate`."""
        return self._arrays("evaluation")

    def run(self, samples: Any, **flags: Any) -> Any:
        """Executes the program on new samples, as `kiln run` does."""
        layout = next(self.folder.glob("segments.json"), self.folder / "layout.json")
        model = json.loads(layout.read_bytes())["model"] if layout.exists() else None
        with _staging.temporary_folder() as folder:
            # A timing study has no layout, and the command says so before it reads any samples.
            if model is None:
                samples = folder
            elif not _samples.is_named(samples):
                inputs = [_samples.Input(it["name"], it["shape"]) for it in model["inputs"]]
                samples = _samples.write("inputs", samples, inputs, folder)
            out = folder / ("y.npz" if model and len(model["outputs"]) > 1 else "y.npy")
            run = command("run", [self.folder], {**flags, "inputs": samples, "out": out})
            result(run.run_bundle())
            return _samples.read(out)

    def _arrays(self, name: str) -> Any:
        return next(map(_samples.read, self.folder.glob(f"{name}.np[yz]")), None)

    def __repr__(self) -> str:
        return f"<kiln.Pipeline of {self.job.name}>"


class Sweep(Result, list[dict[str, Any]]):
    """A list with a dict for each point, which has the columns of `sweep.csv`."""

    def __init__(self, kept: _native.Kept, scratch: "tempfile.TemporaryDirectory[str]") -> None:
        super().__init__(kept, scratch)
        self.report = self._json("sweep.json")
        self.chips: list[dict[str, Any]] = self.report["chips"]
        self.extend(self.report["points"])
