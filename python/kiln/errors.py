"""The exceptions: one for each class of failure, with the message that the command would print."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .jobs import Job


class Error(Exception):
    """Anything that Kiln raises."""

    job: "Job | None" = None
    """The job that failed, if one did."""


class BadInputError(Error, ValueError):
    """An argument, a setting or a file must change."""


class OutOfRangeError(BadInputError, IndexError):
    """An index does not fit the table."""


class DeterministicError(Error):
    """The same work would fail in the same way, as when verification fails."""


class JobTimeoutError(Error):
    """The job ran past its own timeout."""


class OutOfMemoryError(Error, MemoryError):
    """The work needed more memory than it could have."""


class CrashError(Error):
    """The job's process died, or Kiln hit a bug."""


class WorkerLostError(Error):
    """The job's worker vanished, in its last attempt."""


class StorageError(Error, OSError):
    """A file could not be read, written or stored."""


class JobCancelledError(Error):
    """Somebody cancelled the job."""


class UnreachableError(Error, ConnectionError):
    """The farm cannot be reached, or the embedded stack cannot start."""


CLASSES: dict[str, type[Error]] = {
    "bad_input": BadInputError,
    "cancelled": JobCancelledError,
    "crash": CrashError,
    "deterministic": DeterministicError,
    "out_of_memory": OutOfMemoryError,
    "out_of_range": OutOfRangeError,
    "storage": StorageError,
    "timeout": JobTimeoutError,
    "unreachable": UnreachableError,
    "worker_lost": WorkerLostError,
}


def of_class(name: str, message: str) -> Error:
    """A later farm may have a class that this version lacks."""
    return CLASSES.get(name, Error)(message)
