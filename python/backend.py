"""The build backend: maturin's, after it has put the `kiln` command among the wheel's scripts.

Maturin packs either an extension module or a program, and the wheel needs both.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin

SCRIPTS = Path("target/wheel-data/scripts")


def _add_command() -> None:
    if not shutil.which("cargo"):
        raise SystemExit("building Kiln needs Rust 1.95 or later; get it from https://rustup.rs")
    build = "cargo build --locked --release --bin kiln --message-format json-render-diagnostics"
    messages = map(json.loads, subprocess.check_output(build.split()).splitlines())
    (program,) = (it["executable"] for it in messages if it.get("executable"))
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    shutil.copy(program, SCRIPTS / "kiln")


def build_wheel(*arguments: Any, **keywords: Any) -> str:
    _add_command()
    return str(maturin.build_wheel(*arguments, **keywords))


def build_editable(*arguments: Any, **keywords: Any) -> str:
    _add_command()
    return str(maturin.build_editable(*arguments, **keywords))


def build_sdist(*arguments: Any, **keywords: Any) -> str:
    raise SystemExit(
        "Kiln has no source distribution; build a wheel, or install from its repository"
    )
