"""A farm as its user sees it, through the command line."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from processes import STATE, attempt, run, until


@dataclass
class Farm:
    settings: dict
    folder: Path
    client: str = "new"

    def _call(self, runner, line, words):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.settings}
        program = STATE / "clients" / self.client / "kiln"
        return runner(f"{program} --json {line}", *words, env=environment, cwd=self.folder)

    def kiln(self, line, *words):
        return json.loads(self._call(run, line, words))

    def attempt(self, line, *words):
        return self._call(attempt, line, words)

    def submit(self, noop, flags=""):
        """Returns the id of a new job that does what `noop` says. One failed attempt fails it."""
        (self.folder / "job.json").write_text(json.dumps({"noop": noop}))
        return self.kiln(f"submit job.json --detach --max-attempts 1 {flags}")["id"]

    def job_in(self, job, *states):
        """Waits until the job is in one of these states, and returns it."""

        def arrived():
            found = self.kiln("jobs show", job)
            return found["state"] in states and found

        return until(f"job {job} is {' or '.join(states)}", arrived)

    def ended(self, job):
        return self.job_in(job, "succeeded", "failed", "cancelled")
