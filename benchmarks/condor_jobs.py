"""A real HTCondor pool of one machine, at HTCondor's default intervals."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from benchmarks.job_trials import SLOTS
from benchmarks.workloads import TOOLS
from tests.support.waiting import wait_for

# The intervals are those that `refpool` shortens.
SETTINGS = f"""
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_CYCLE_DELAY = 20
NEGOTIATOR_MIN_INTERVAL = 5
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
UPDATE_INTERVAL = 300
POLLING_INTERVAL = 5
MAX_JOBS_PER_SUBMISSION = 100000
NUM_CPUS = {SLOTS}
"""


class Condor:
    def __init__(self, name: str) -> None:
        self._name = name
        self._folder = Path(_refpool("dir", name).strip())

    def run(self, user: str, *command: str) -> str:
        return _refpool("run", self._name, *command, user=user)

    def submit(self, user: str, text: str) -> int:
        (self._folder / "work/clock.out").unlink(missing_ok=True)
        (self._folder / "work/job.sub").write_text(text)
        return int(self.run(user, "condor_submit", "-terse", "job.sub").partition(".")[0])

    def start_set(self, expression: str) -> None:
        (self._folder / "local_config").write_text(f"{SETTINGS}START = {expression}\n")
        self.run("root", "condor_reconfig", "-startd")

    def has_completed(self, cluster: int, jobs: int) -> bool:
        """Read from its history file, since a command would take CPU from the jobs."""
        history = self._folder / "spool/history"
        return history.exists() and history.read_text().count(f"\nClusterId = {cluster}\n") >= jobs

    def output(self, cluster: int) -> str:
        return (self._folder / "work/clock.out").read_text()


@contextmanager
def condor_pool() -> Iterator[Condor]:
    name = f"jobs{os.getpid()}"
    try:
        with NamedTemporaryFile("w") as settings:
            print(SETTINGS, file=settings, flush=True)
            _refpool("start", name, settings.name)
        pool = Condor(name)
        wait_for(lambda: pool.run("alice", "condor_status", "-af", "Name"), "HTCondor's slots")
        yield pool
    finally:
        _refpool("stop", name)


def _refpool(*words: str, user: str = "alice") -> str:
    environment = os.environ | {"REFPOOL_USER": user}
    return subprocess.check_output([TOOLS / "refpool", *words], env=environment, text=True)
