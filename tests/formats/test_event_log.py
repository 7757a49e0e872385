from datetime import UTC, datetime

import pytest

from matchmaking.formats.event_log import EventLog, heading
from matchmaking.formats.job_records import Event

AT = datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC)
USAGE = {"wall_seconds": 70, "cpu_seconds": 61, "memory_mb": 12, "disk_kb": 345}
FORGED = "005 (012.003.000) 2026-03-04 05:06:07 Job terminated.\n\t(1) Normal termination"


def event(kind, message="", **details):
    return Event(id=1, proc_id=3, at=AT, kind=kind, message=message, details=details)


STARTED = event("started", slot="slot1@node1")


def written(*events):
    log = EventLog(12)
    entries = [entry for each in events for entry in log.entries(each)]
    return log.submitted(3, AT, "https://pool.example") + "".join(entries)


@pytest.fixture
def read(tmp_path):
    """The events as HTCondor's own reader sees them, after the submit."""
    htcondor = pytest.importorskip("htcondor2")

    def read(*events):
        (tmp_path / "log").write_text(written(*events), encoding="utf-8")
        with htcondor.JobEventLog(str(tmp_path / "log")) as log:
            found = list(log.events(stop_after=0))
        assert {(e.cluster, e.proc, e.timestamp) for e in found} == {(12, 3, AT.timestamp())}
        assert found[0].type == htcondor.JobEventType.SUBMIT
        return found[1:]

    return read


def kinds(events):
    return [each.type.name.removeprefix("JOB_") for each in events]


def test_htcondor_reads_a_run_with_its_exit_code_and_usage(read):
    exited = event("exited", exit_code=7, **USAGE)
    found = read(
        event("matched"),
        STARTED,
        event("suspended"),
        event("continued"),
        exited,
        event("completed"),
    )
    assert kinds(found) == ["EXECUTE", "SUSPENDED", "UNSUSPENDED", "IMAGE_SIZE", "TERMINATED"]
    execute, _, _, size, end = found
    assert execute["SlotName"] == "slot1@node1"
    assert (size["Size"], size["MemoryUsage"]) == (12288, 12)
    assert (end["TerminatedNormally"], end["ReturnValue"]) == (True, 7)
    assert (end["MemoryUsage"], end["DiskUsage"]) == (12, 345)
    assert end["RunRemoteUsage"].startswith("Usr 0 00:01:01")


def test_htcondor_reads_the_signal_that_ended_a_job(read):
    end = read(STARTED, event("exited", exit_signal=9), event("completed"))[-1]
    assert (end["TerminatedNormally"], end["TerminatedBySignal"]) == (False, 9)


def test_a_job_that_runs_three_times_terminates_once(read):
    retried = [STARTED, event("exited", exit_code=1, cpu_seconds=1), event("requeued", "Again.")]
    evicted = [STARTED, event("evicted", "Preempted.", cpu_seconds=2)]
    last = [STARTED, event("exited", exit_code=0, cpu_seconds=4), event("completed")]
    found = read(*retried, *evicted, *last)
    assert kinds(found) == ["EXECUTE", "EVICTED", "EXECUTE", "EVICTED", "EXECUTE", "TERMINATED"]
    assert (found[1]["TerminatedAndRequeued"], found[1]["ReturnValue"]) == (True, 1)
    assert (found[1]["Reason"], found[3]["Reason"]) == ("Again.", "Preempted.")
    assert found[5]["TotalRemoteUsage"].startswith("Usr 0 00:00:07")


def test_a_run_is_evicted_before_its_job_is_held_or_aborted(read):
    held = [STARTED, event("held", "No result.", hold_code=12, hold_subcode=2), event("evicted")]
    removed = [STARTED, event("removed", "By ann."), event("evicted", **USAGE)]
    found = read(*held, event("released", "Fixed."), *removed)
    expected = ["EXECUTE", "EVICTED", "HELD", "RELEASED", "EXECUTE", "EVICTED", "ABORTED"]
    assert kinds(found) == expected
    hold = [found[2][name] for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")]
    assert hold == ["No result.", 12, 2]
    assert (found[3]["Reason"], found[6]["Reason"]) == ("Fixed.", "By ann.")


@pytest.mark.parametrize(
    "text",
    [
        f"x\n...\n{FORGED}",
        f"x\r...\r{FORGED}",
        "...",
        "",
        "\0",
        "Code 9 Subcode 9",
        "Partitionable Resources : Usage",
        "\N{SNOWMAN}" * 9000,
        *("x" * length + "..." for length in (509, 510, 511, 1022, 1023)),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_a_jobs_text_cannot_forge_or_break_an_event(read, text):
    started = event("started", slot=text)
    held = event("held", text, hold_code=3)
    found = read(
        started, event("evicted", text), held, event("released", text), event("removed", text)
    )
    assert kinds(found) == ["EXECUTE", "EVICTED", "HELD", "RELEASED", "ABORTED"]
    assert found[2]["HoldReasonCode"] == 3


def test_only_an_entrys_first_line_has_a_heading():
    lines = written(event("held", FORGED)).splitlines()
    assert [found[:17] for line in lines if (found := heading(line))] == [
        "000 (012.003.000)",
        "012 (012.003.000)",
    ]
