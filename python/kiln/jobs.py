"""What a farm says of a job."""

import json
from dataclasses import dataclass, field
from typing import Any

from .errors import of_class


@dataclass(frozen=True)
class Job:
    """A job as it stood when it was fetched. Two are equal if they are the same job."""

    id: str
    kind: str = field(compare=False)
    name: str = field(compare=False)
    state: str = field(compare=False)
    record: dict[str, Any] = field(compare=False, repr=False)
    """All that `kiln jobs show --json` prints."""

    @classmethod
    def parse(cls, text: str) -> "Job":
        return cls.of(json.loads(text))

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Job":
        return cls(record["id"], record["kind"], record["name"], record["state"], record)

    @property
    def summary(self) -> Any:
        return self.record["summary"]

    @property
    def warnings(self) -> list[str]:
        return list(self.record["warnings"])

    def check(self) -> "Job":
        """Raises its failure's exception if it has failed or was cancelled."""
        if self.state == "cancelled":
            error = of_class("cancelled", f"job {self.id} was cancelled")
        elif self.state == "failed":
            error = of_class(self.record["failure"]["class"], self.record["failure"]["message"])
        else:
            return self
        error.job = self
        raise error


@dataclass(frozen=True)
class LogLine:
    attempt: int
    time: str | None
    level: str
    text: str


@dataclass(frozen=True)
class Update:
    job: Job | None
    """Set if the job has changed."""
    lines: list[LogLine]

    @classmethod
    def parse(cls, text: str) -> "Update":
        update = json.loads(text)
        job = update["job"] and Job.of(update["job"])
        return cls(job, [LogLine(**line) for line in update["lines"]])
