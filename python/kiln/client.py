"""A farm's client, blocking or for asyncio."""

import builtins
import importlib.metadata
import json
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import aclosing, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._commands import StrPath, command, options
from ._operations import async_items, async_result, items, result
from .errors import BadInputError
from .jobs import Job, LogLine, Update

if TYPE_CHECKING:
    from typing_extensions import Self

JobRef = Job | str


def _program() -> str:
    """The `kiln` command that came with this package, and so has its version."""
    files = importlib.metadata.files("kiln-farm") or []
    return next((str(it.locate()) for it in files if it.match("bin/kiln")), "kiln")


def _id(job: JobRef) -> str:
    return job.id if isinstance(job, Job) else str(job)


def _ids(jobs: Iterable[JobRef]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_id, jobs)))


def _lines(text: str) -> list[LogLine]:
    return [LogLine(**line) for line in json.loads(text)]


def _files(job: str, paths: list[Path]) -> list[Path]:
    """A failed job may have a report. One that has nothing raises its failure."""
    if not paths:
        Job.parse(job).check()
    return paths


class _Connection:
    def __init__(self, server: str | None, token: str | None, settings: Mapping[str, Any]) -> None:
        self._settings = options({"server": server, "token": token, **settings})
        self._open: _native.Farm | None = None

    def _connect(self) -> _native.Operation:
        return _native.Farm.connect(self._settings, _program())

    @property
    def _farm(self) -> _native.Farm:
        if self._open is None:
            raise BadInputError("the client is not connected; use it inside its `with` block")
        return self._open

    @property
    def address(self) -> str:
        return self._farm.address


class Client(_Connection):
    """A connection to a farm.

    What is not given here comes from the `KILN_*` variables and the settings file, as for the
    command. Without a server it uses the embedded stack, which runs until the client is closed.
    """

    def __init__(self, server: str | None = None, token: str | None = None, **settings: Any):
        super().__init__(server, token, settings)
        self._open = result(self._connect())

    def close(self) -> None:
        farm, self._open = self._open, None
        if farm:
            result(farm.close())

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, what: StrPath | Mapping[str, Any], /, *arguments: Any, **flags: Any) -> Job:
        """Uploads a job's inputs and submits it.

        `what` is a job command such as "pipeline" or "bench model", with its arguments and flags.
        It may also be a job file, or a dict with the keys of one.
        """
        return Job.parse(result(self._farm.submit(command(what, arguments, flags))))

    def job(self, job: JobRef) -> Job:
        """The job as it stands now."""
        return Job.parse(result(self._farm.job(_id(job))))

    def wait(self, job: JobRef, timeout: float | None = None, progress: bool = False) -> Job:
        """The job once it has succeeded. A timeout or Ctrl-C leaves it running."""
        return Job.parse(result(self._farm.wait(_id(job), progress), timeout)).check()

    def watch(self, job: JobRef) -> Iterator[Update]:
        """Each change and log line, from the start of the log until the job ends."""
        with closing(items(self._farm.watch(_id(job)))) as updates:
            yield from map(Update.parse, updates)

    def as_completed(self, jobs: Iterable[JobRef], timeout: float | None = None) -> Iterator[Job]:
        """Each job when it has ended, in any way."""
        with closing(items(self._farm.wait_each(_ids(jobs)), timeout)) as ended:
            yield from map(Job.parse, ended)

    def logs(self, job: JobRef) -> builtins.list[LogLine]:
        return _lines(result(self._farm.logs(_id(job))))

    def cancel(self, job: JobRef) -> Job:
        """Cancels a job with its descendants, and returns it as it ended."""
        return Job.parse(result(self._farm.cancel(_id(job))))

    def list(self, **filters: Any) -> builtins.list[Job]:
        """Newest first. The filters are the flags of `kiln jobs list`."""
        return [*map(Job.parse, result(self._farm.list(command("jobs list", [], filters))))]

    def download(self, job: JobRef, out: StrPath) -> builtins.list[Path]:
        """Writes an ended job's files into a folder, as `kiln get` does."""
        return _files(*result(self._farm.download(_id(job), out)))


class AsyncClient(_Connection):
    """`Client` for asyncio. It connects in `async with`."""

    def __init__(self, server: str | None = None, token: str | None = None, **settings: Any):
        super().__init__(server, token, settings)

    async def __aenter__(self) -> "Self":
        self._open = await async_result(self._connect())
        return self

    async def __aexit__(self, *_: object) -> None:
        farm, self._open = self._farm, None
        await async_result(farm.close())

    async def submit(
        self, what: StrPath | Mapping[str, Any], /, *arguments: Any, **flags: Any
    ) -> Job:
        return Job.parse(await async_result(self._farm.submit(command(what, arguments, flags))))

    async def job(self, job: JobRef) -> Job:
        return Job.parse(await async_result(self._farm.job(_id(job))))

    async def wait(self, job: JobRef, timeout: float | None = None, progress: bool = False) -> Job:
        return Job.parse(await async_result(self._farm.wait(_id(job), progress), timeout)).check()

    async def watch(self, job: JobRef) -> AsyncIterator[Update]:
        async with aclosing(async_items(self._farm.watch(_id(job)))) as updates:
            async for update in updates:
                yield Update.parse(update)

    async def as_completed(
        self, jobs: Iterable[JobRef], timeout: float | None = None
    ) -> AsyncIterator[Job]:
        async with aclosing(async_items(self._farm.wait_each(_ids(jobs)), timeout)) as ended:
            async for job in ended:
                yield Job.parse(job)

    async def logs(self, job: JobRef) -> builtins.list[LogLine]:
        return _lines(await async_result(self._farm.logs(_id(job))))

    async def cancel(self, job: JobRef) -> Job:
        return Job.parse(await async_result(self._farm.cancel(_id(job))))

    async def list(self, **filters: Any) -> builtins.list[Job]:
        found = await async_result(self._farm.list(command("jobs list", [], filters)))
        return [*map(Job.parse, found)]

    async def download(self, job: JobRef, out: StrPath) -> builtins.list[Path]:
        return _files(*await async_result(self._farm.download(_id(job), out)))
