"""The same trials of users' waiting time, for poolweb and for HTCondor."""

import json
import time
from collections.abc import Callable
from typing import Protocol

from benchmarks.live_pools import PATIENCE_SECONDS, LivePool

SLOTS, SHORT_JOBS, MANY_JOBS = 8, 300, 50_000
POLL_SECONDS = 0.5
_INSTALLED = "transfer_executable = false\nshould_transfer_files = YES\nrequest_memory = 64\n"
# The job says when it ran, so the time to notice that is no part of any figure.
CLOCK = f"executable = /bin/date\narguments = +%s.%N\noutput = clock.out\n{_INSTALLED}queue\n"
SHORT = f"executable = /bin/true\n{_INSTALLED}queue {SHORT_JOBS}\n"
MANY = (
    f"executable = /bin/echo\narguments = $(Process)\n{_INSTALLED}"
    f"output = out.$(Process)\nerror = err.$(Process)\nqueue {MANY_JOBS}\n"
)


class Scheduler(Protocol):
    def submit(self, user: str, text: str) -> int:
        """With its own command. Returns the cluster."""

    def start_set(self, expression: str) -> None: ...

    def has_completed(self, cluster: int, jobs: int) -> bool: ...

    def output(self, cluster: int) -> str: ...


class Poolweb:
    def __init__(self, pool: LivePool) -> None:
        self._pool = pool

    def submit(self, user: str, text: str) -> int:
        (self._pool.folder / "job.sub").write_text(text)
        return int(
            json.loads(self._pool.command(user, "submit", "job.sub", "--json"))["cluster_id"]
        )

    def start_set(self, expression: str) -> None:
        self._pool.api("POST", "policy", json={"changes": {"START": expression}, "confirmed": True})

    def has_completed(self, cluster: int, jobs: int) -> bool:
        counts = self._pool.api("GET", f"submissions/{cluster}/progress").json()
        return bool(counts["completed"] == jobs)

    def output(self, cluster: int) -> str:
        return self._pool.api("GET", f"jobs/{cluster}.0/output/stdout").text


def submit_to_start(pool: Scheduler) -> float:
    """For a second user, once the first one's job has ended."""
    _started_at(pool, pool.submit("alice", CLOCK))
    began = time.time()
    return _started_at(pool, pool.submit("bob", CLOCK)) - began


def edit_to_start(pool: Scheduler) -> float:
    pool.start_set('Owner != "carol"')
    time.sleep(2)
    cluster = pool.submit("carol", CLOCK)
    time.sleep(2)
    began = time.time()
    pool.start_set("true")
    if (seconds := _started_at(pool, cluster) - began) < 0:
        raise RuntimeError("The job ran although START refused it.")
    return seconds


def short_jobs(pool: Scheduler) -> float:
    """From the submit's return until all are seen to have completed."""
    cluster = pool.submit("alice", SHORT)
    began = time.monotonic()
    _until(lambda: pool.has_completed(cluster, SHORT_JOBS))
    return time.monotonic() - began


def large_submit(pool: Scheduler) -> float:
    pool.start_set("false")
    began = time.monotonic()
    pool.submit("dave", MANY)
    return time.monotonic() - began


def _started_at(pool: Scheduler, cluster: int) -> float:
    _until(lambda: pool.has_completed(cluster, 1))
    return float(pool.output(cluster))


def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The jobs did not complete.")
        time.sleep(POLL_SECONDS)
