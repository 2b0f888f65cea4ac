"""Compile networks for crossbar chips, drive a Kiln farm, and read features from disk."""

from ._native import VERSION as __version__
from .client import AsyncClient, Client
from .compiler import pipeline, simulate, sweep
from .errors import (
    BadInputError,
    CrashError,
    DeterministicError,
    Error,
    JobCancelledError,
    JobTimeoutError,
    OutOfMemoryError,
    OutOfRangeError,
    StorageError,
    UnreachableError,
    WorkerLostError,
)
from .jobs import Job, LogLine, Update
from .results import Pipeline, Result, Sweep
from .table import Table, TableStats

__all__ = [
    "AsyncClient",
    "BadInputError",
    "Client",
    "CrashError",
    "DeterministicError",
    "Error",
    "Job",
    "JobCancelledError",
    "JobTimeoutError",
    "LogLine",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Pipeline",
    "Result",
    "StorageError",
    "Sweep",
    "Table",
    "TableStats",
    "UnreachableError",
    "Update",
    "WorkerLostError",
    "__version__",
    "pipeline",
    "simulate",
    "sweep",
]
