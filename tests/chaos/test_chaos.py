"""Jobs of mixed sizes run while every kind of process is killed. Their records are the proof."""

import shutil
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.chaos.gates import query
from tests.chaos.journal import Record, grouped, overlaps, peak_cores
from tests.chaos.storm import KINDS, USERS, Storm
from tests.chaos.test_promises import races_and_a_crash
from tests.support.backends import Postgres, Redis
from tests.support.servers import SeparateServer
from tests.support.waiting import wait_for

needs_backends = pytest.mark.skipif(
    not (Postgres.programs() and Redis.program()), reason="PostgreSQL or Redis is not installed"
)

RUNS = """
SELECT s.cluster_id || '.' || j.proc_id AS label, s.owner, m.name AS machine, r.outcome, r.weight,
    r.wall_seconds, extract(epoch FROM r.matched_at)::float AS matched_at,
    extract(epoch FROM r.ended_at)::float AS ended_at
FROM matchmaking_run r
    JOIN matchmaking_job j ON j.id = r.job_id
    JOIN matchmaking_submission s ON s.id = j.submission_id
    JOIN matchmaking_machine m ON m.id = r.machine_id
"""
UNSETTLED = """
SELECT 1 FROM matchmaking_job WHERE status <> 4
UNION SELECT 1 FROM matchmaking_run, matchmaking_pool
    WHERE ended_at IS NULL OR ended_at > usage_settled_at
"""


@needs_backends
def test_two_of_every_part_keep_the_promises_through_a_storm_and_races(tmp_path, capsys):
    """One test, since the server is slow to start."""
    with doubled_server(tmp_path, {"big": 8, "small": 4}, seed=0) as storm:
        weather(storm, capsys, jobs=60, batches=3, rounds=1)
        storm.server.start_agent("node1", wait=False)
        storm.server.end_together(storm.machines)
        storm.server.wait_for_machine("node1")
        races_and_a_crash(storm.server)


@needs_backends
@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3, 4, 5])
def test_a_thousand_jobs(tmp_path, capsys, seed):
    machines = {"huge": 16, "big": 8, "odd": 7, "small": 4}
    with doubled_server(tmp_path, machines, seed) as storm:
        weather(storm, capsys, jobs=1000, batches=20, rounds=4)


def test_the_checks_see_a_double_run_and_a_crowded_machine():
    killed = Record("a", "1.0", "one", 2, 1, first=0, last=5)
    double = Record("a", "1.0", "two", 2, 2, first=4, last=9, has_ended=True)
    other = Record("b", "1.1", "one", 4, 3, first=3, last=6, has_ended=True)
    assert overlaps([double, other, killed]) == [(killed, double)]
    assert peak_cores([killed, double, other]) == {"one": 6, "two": 2}


@contextmanager
def doubled_server(tmp_path, machines, seed):
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="poolweb-chaos-"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o755)
        server = SeparateServer(tmp_path, webs=2, workers=2, beats=2)
        stack.callback(server.stop)
        storm = Storm(server, folder, machines, seed)
        stack.callback(storm.stop)
        server.start(agent=None)
        storm.gather()
        yield storm


def weather(storm, capsys, *, jobs, batches, rounds):
    server = storm.server
    began = time.monotonic()
    storm.rage(jobs=jobs, batches=batches, rounds=rounds)
    wait_for(partial(has_settled, storm), "every job to complete")
    seconds = time.monotonic() - began
    storm.journal.catch_up()
    records, runs = storm.journal.records, query(server, RUNS)
    kills = ", ".join(f"{kind} {storm.kills[kind]}" for kind in KINDS)
    with capsys.disabled():
        print(
            f"\nchaos: seed {storm.seed}, {jobs} jobs, {storm.kills.total()} kills ({kills}), "
            f"{len(records) - jobs} reruns, {seconds:.0f} seconds"
        )

    assert set(storm.kills) == set(KINDS)
    check_jobs(storm, records, runs)
    check_runs(records, runs)
    check_usage(server, records, runs)
    check_slots(server, storm.machines)


def has_settled(storm):
    storm.tend()
    return not (storm.submits or query(storm.server, UNSETTLED)) and storm.server.is_healthy()


def check_jobs(storm, records, runs):
    assert {each.name for each in records if each.has_ended} == storm.names
    assert len({each.label for each in runs}) == len(storm.names), "a submit was queued twice"
    assert overlaps(records) == []
    peaks = peak_cores(records)
    assert peaks.keys() == storm.machines.keys()
    assert all(peaks[name] <= cores for name, cores in storm.machines.items()), peaks
    # No other kill may cost a job its work.
    assert len(records) - len(storm.names) <= storm.kills["supervisor"]


def check_runs(records, runs):
    """Each recorded run lies within a run of its own on the server, which has it right."""
    runs_of = grouped(runs, "label")
    for label, recorded in grouped(records, "label").items():
        unclaimed = runs_of[label]
        (exited,) = [run for run in unclaimed if run.outcome == "exited"]
        for record in recorded:
            (run,) = [it for it in unclaimed if it.matched_at < record.first < it.ended_at]
            unclaimed.remove(run)
            assert record.last < run.ended_at, (record, run)
            assert (run.machine, run.weight) == (record.machine, record.cores)
        assert (run, record.has_ended) == (exited, True)
        assert record.seconds - 0.1 < run.wall_seconds < run.ended_at - run.matched_at


def check_usage(server, records, runs):
    """A user pays for slots from match to end, so for all that the jobs recorded and no more."""
    submitters = server.api("GET", "pools/main/submitters").json()["items"]
    accumulated = {
        it["Name"].partition("@")[0]: it["WeightedAccumulatedUsage"] for it in submitters
    }
    report = {row["name"]: row for row in server.api("GET", "pools/main/usage").json()["items"]}
    for user in USERS:
        own_records = [each for each in records if each.name.startswith(f"{user}-")]
        own_runs = [each for each in runs if each.owner == user]
        held = sum(run.weight * (run.ended_at - run.matched_at) for run in own_runs)
        assert sum(each.cores * each.seconds for each in own_records) < held
        assert accumulated[user] == pytest.approx(held, abs=0.01)
        row, jobs = report[user], len({each.name for each in own_records})
        assert row["core_hours_requested"] == pytest.approx(held / 3600, abs=0.0001)
        assert (row["jobs_started"], row["jobs_finished"]) == (jobs, jobs)
        assert row["evictions"] == len(own_runs) - jobs


def check_slots(server, machines):
    """Every core has come back."""
    slots = server.api("GET", "pools/main/slots").json()["items"]
    assert Counter((it["Machine"], it["Cpus"]) for it in slots) == Counter(machines.items())
