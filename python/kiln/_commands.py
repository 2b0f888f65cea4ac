"""From Python's values to a command's words. The command's own parser judges them."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Number
from typing import Any

import numpy as np

from ._native import Command
from .errors import BadInputError

StrPath = str | os.PathLike[str]
JOB_FILE_SUFFIXES = (".toml", ".yaml", ".yml", ".json")


def plain(value: Any) -> Any:
    """What JSON lacks, as a job file would spell it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise BadInputError(f"a {type(value).__name__} cannot be part of a job")


def to_json(value: Any) -> str:
    try:
        return json.dumps(value, default=plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise BadInputError(str(error)) from None


def _word(name: str, value: Any) -> str:
    if isinstance(value, str | Number):
        return str(value)
    if isinstance(value, os.PathLike | timedelta):
        return str(plain(value))
    raise BadInputError(f"`{name}` takes text, a number or a path, not a {type(value).__name__}")


def options(given: Mapping[str, Any]) -> list[tuple[str, bool | list[str]]]:
    def spell(name: str, value: Any) -> bool | list[str]:
        if isinstance(value, bool | np.bool_):
            return bool(value)
        if isinstance(value, Mapping):
            return [f"{key}={_word(name, it)}" for key, it in value.items()]
        if isinstance(value, list | tuple | range):
            return [_word(name, it) for it in value]
        return [_word(name, value)]

    return [(name, spell(name, value)) for name, value in given.items() if value is not None]


def command(
    what: StrPath | Mapping[str, Any], arguments: Iterable[Any], given: Mapping[str, Any]
) -> Command:
    """`what` is a subcommand, a job file, or the content of one."""
    words, content = [_word("an argument", it) for it in arguments], None
    if isinstance(what, Mapping):
        names, words, content = ["submit"], ["the job", *words], to_json(what)
    elif isinstance(what, str) and not what.lower().endswith(JOB_FILE_SUFFIXES):
        names = what.split()
    else:
        names, words = ["submit"], [_word("the job", what), *words]
    return Command(names, words, options(given), content)
