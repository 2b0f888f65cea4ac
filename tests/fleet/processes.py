"""Runs commands and servers, and waits for conditions."""

import os
import shlex
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
STATE = Path(os.environ.get("KILN_FLEET_DIR", ""))
LOGS = Path("/var/log")


def attempt(line, *words, timeout=300, **options):
    """Runs `line`, split as a shell would, with `words` after it. It may fail."""
    command = shlex.split(line) + [str(word) for word in words]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)


def run(line, *words, **options):
    """The output of a command that must succeed."""
    done = attempt(line, *words, **options)
    assert done.returncode == 0, f"{shlex.join(done.args)}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def succeeds(line):
    return attempt(line).returncode == 0


def until(what, condition, seconds=120):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"after {seconds} s, still waiting until {what}"
        time.sleep(0.5)
    return value


@contextmanager
def server(line):
    command = shlex.split(line)
    with open(LOGS / f"{command[0]}.log", "a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
