"""How readings of an HTCondor pool become rows. tests/htcondor has the real daemons."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from matchmaking.models import Job, JobEvent, Slot
from matchmaking.models.ads import job_ad as stored_ad
from matchmaking.models.jobs import UNRECKONED
from matchmaking.services.imports.reasons import reasons_reckon
from matchmaking.services.jobs.lists import jobs_sorted
from matchmaking.services.jobs.selection import Selection, jobs_selected
from matchmaking.services.mirror import jobs as mirror_jobs
from matchmaking.services.mirror.chores import mirror_chores_run
from matchmaking.services.mirror.connections import schedd_forget
from matchmaking.services.mirror.jobs import LOST, JobMirror, jobs_store
from matchmaking.services.mirror.owner_mappings import owner_map
from matchmaking.services.mirror.priorities import priorities_store
from matchmaking.services.mirror.slots import SlotMirror, slots_store
from matchmaking.services.relay import jobs as relay_jobs
from matchmaking.services.samples import completed_in_a_day, sample_latest, sample_take
from tests.support.api import script_of
from tests.support.mirrors import job_ad, lines, slot_ad, stand_in_mirror

HELD, COMPLETED = Job.Status.HELD, Job.Status.COMPLETED


@pytest.fixture
def mirror(admin, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return stand_in_mirror(admin)


@pytest.fixture
def read(mirror):
    schedds = {}

    def reading(*ads, schedd="ap1", meanwhile=lambda: None):
        jobs = schedds.setdefault(schedd, JobMirror(schedd))
        before = jobs.versions(mirror)
        meanwhile()
        jobs.write(mirror, lines(*ads), before)
        return jobs

    return reading


def statuses(pool):
    return {job.label: job.status for job in pool.jobs.all()}


def test_an_idle_job_is_listed_with_the_reason_that_was_reckoned_for_it(admin, mirror, read):
    read(job_ad())
    reasons_reckon(mirror)
    read(job_ad(), job_ad(proc=1))
    known, new = script_of(admin).get("/api/pools/campus/jobs?why=true").json()["items"]
    assert known["WaitReason"].startswith("By our reckoning")
    assert new["WaitReason"] == UNRECKONED.sentence


def test_jobs_are_sorted_by_their_ads_and_not_by_their_arrival(mirror, read):
    times = {"JobStartDate": 1_700_000_010, "JobCurrentStartDate": 1_700_000_500}
    read(job_ad(proc=1, status=COMPLETED, MemoryUsage=300, **times))
    read(job_ad(proc=0, status=COMPLETED, MemoryUsage=20))
    for sort in ("id", "size", "waited"):
        jobs = jobs_sorted(mirror.jobs.all(), sort, mirror.now)
        assert [job.proc_id for job in jobs] == [0, 1]
    assert jobs[1].waited_seconds(mirror.now) == 10


def test_an_action_is_not_noted_for_a_job_that_went_meanwhile(mirror, read):
    read(job_ad(), job_ad(proc=1))
    kept, gone = jobs = list(mirror.jobs.all())
    mirror.jobs.filter(pk=gone.pk).delete()
    relay_jobs._note(mirror, jobs, SimpleNamespace(verb="hold", sentence="Held by ann."))
    events = JobEvent.objects.filter(kind="held").values_list("job", "message")
    assert list(events) == [(kept.pk, "Held by ann.")]


def test_a_job_keeps_its_row_from_the_queue_into_the_history(mirror, read):
    read(job_ad(Extra=1), job_ad(proc=1, Extra=1))
    keys = list(mirror.jobs.values_list("pk", flat=True))
    read(job_ad(status=4, ExitCode=3), job_ad(proc=1, Extra=1))
    read(job_ad(proc=1, Extra=1))
    ended, idle = mirror.jobs.all()
    assert [ended.pk, idle.pk] == keys
    assert (ended.status, ended.exit_code, idle.status) == (COMPLETED, 3, 1)
    assert ("Extra" in stored_ad(ended), stored_ad(idle).evaluate("Extra")) == (False, 1)


def test_an_unchanged_job_is_not_written_again(mirror, read):
    read(job_ad(), job_ad(proc=1))
    read(job_ad(), job_ad(proc=1, JobPrio=5))
    assert list(mirror.jobs.values_list("version", "priority")) == [(0, 0), (1, 5)]


def test_a_reading_of_many_pieces_loses_nothing(mirror, read, monkeypatch):
    monkeypatch.setattr(mirror_jobs, "JOBS_AT_A_TIME", 2)
    read(*(job_ad(proc=proc) for proc in range(5)))
    read(*(job_ad(proc=proc, status=5) for proc in range(4)))
    assert list(statuses(mirror).values()) == [HELD] * 4 + [Job.Status.REMOVED]


def test_two_schedds_may_use_the_same_number(mirror, read):
    read(job_ad())
    read(job_ad(owner="bob", status=5), schedd="ap2")
    read(job_ad())
    found = mirror.jobs.values_list("submission__schedd", "submission__owner", "status")
    assert sorted(found) == [("ap1", "alice", 1), ("ap2", "bob", 5)]


def test_an_older_reading_does_not_undo_an_action(mirror, read):
    read(job_ad(), job_ad(cluster=2))

    def act():
        jobs_store(
            mirror, "ap1", [job_ad(status=5), job_ad(cluster=2, status=3), job_ad(cluster=3)]
        )

    read(job_ad(JobPrio=1), job_ad(cluster=2, JobPrio=1), meanwhile=act)
    assert statuses(mirror) == {"1.0": HELD, "2.0": Job.Status.REMOVED, "3.0": 1}


def test_a_job_that_returns_to_its_last_ad_after_an_action_is_written(mirror, read):
    read(job_ad())
    jobs_store(mirror, "ap1", [job_ad(JobPrio=9)])
    read(job_ad())
    assert mirror.jobs.get().priority == 0


def test_a_job_that_vanishes_says_so_until_the_history_has_it(mirror, read):
    read(job_ad())
    read()
    lost = mirror.jobs.get()
    assert (lost.reason, stored_ad(lost).evaluate("JobStatus")) == (LOST, 3)
    read(job_ad(status=4))
    assert statuses(mirror) == {"1.0": COMPLETED}


def test_forgetting_a_schedd_ends_its_queued_jobs_alone(mirror, read, admin):
    read(job_ad(), job_ad(cluster=2, status=4), schedd="gone.example.org")
    read(job_ad(cluster=3))
    schedd_forget(actor=admin, pool=mirror, name="gone.example.org")
    assert statuses(mirror) == {"1.0": Job.Status.REMOVED, "2.0": COMPLETED, "3.0": 1}


def test_only_the_mapped_user_reads_a_jobs_environment(mirror, read, admin, ann, bob):
    def readers():
        job = mirror.jobs.get()
        users, probe = (admin, ann, bob), Selection(constraint='regexp("KEY", Environment)')
        reading = [it for it in users if "Environment" in stored_ad(job, it)]
        assert [it for it in users if jobs_selected(it, mirror, probe).exists()] == reading
        return list(map(str, reading))

    read(job_ad(Environment="KEY=hush", ClaimId="<secret>"))
    assert "ClaimId" not in stored_ad(mirror.jobs.get())
    assert readers() == ["admin"]
    owner_map(actor=admin, pool=mirror, user=ann, owner="alice")
    assert readers() == ["admin", "ann"]
    # The schedd has lost its queue, and gives the number to another.
    read(job_ad(owner="bob", Environment="KEY=bobs", QDate=1_700_000_001))
    assert readers() == ["admin"]
    owner_map(actor=admin, pool=mirror, user=ann, owner="bob")
    owner_map(actor=admin, pool=mirror, user=ann, owner="")
    assert readers() == ["admin"]


def test_an_unusable_ad_is_left_out_and_counted(mirror, read):
    jobs = read(job_ad(), job_ad(cluster=2, Rank="/Expr(1 +)/"), job_ad(cluster=3, status=99))
    assert (statuses(mirror), jobs.skipped.total()) == ({"1.0": 1}, 2)


def test_a_completion_that_is_heard_of_after_a_sample_is_counted_once(mirror, read):
    ended = job_ad(status=4, EnteredCurrentStatus=int(timezone.now().timestamp()) - 5)
    sample_take(pool=mirror)
    read(ended)
    read(ended | {"LeaveJobInQueue": False})
    assert completed_in_a_day(mirror) == 1


def test_chores_expire_old_history_and_leave_a_gap_while_nothing_answers(mirror, read):
    read(job_ad(status=4, EnteredCurrentStatus=1_700_000_100), job_ad(cluster=2))
    mirror.daemons.update(error="No answer.")
    mirror_chores_run(mirror)
    assert (statuses(mirror), sample_latest(mirror)) == ({"2.0": 1}, None)


def test_slots_and_machines_last_as_long_as_their_names(mirror):
    parent = slot_ad("slot1@a", PartitionableSlot=True)
    child = slot_ad("slot1_1@a", DynamicSlot=True, State="Claimed", RemoteUser="alice@x")
    slots, steady = SlotMirror(), [slot_ad("slot1@c")]
    slots.write(mirror, lines([child, parent], [slot_ad("slot1@b")], steady), timezone.now())
    key = mirror.slots.get(name="slot1@a").pk
    assert mirror.slots.get(name="slot1_1@a").parent_id == key
    draining = parent | {"Cpus": 2, "Draining": True, "DrainReason": "Fans"}
    slots.write(mirror, lines([draining], steady), timezone.now())
    assert list(mirror.slots.values_list("name", "cpus")) == [("slot1@a", 2), ("slot1@c", 1)]
    assert mirror.slots.get(name="slot1@a").pk == key
    assert list(mirror.machines.values_list("name", "drain_reason")) == [("a", "Fans"), ("c", "")]


def test_a_startds_own_word_outranks_the_collector_for_a_moment(mirror):
    slots, began = SlotMirror(), timezone.now()
    slots_store(mirror, [slot_ad("slot1@a", State="Drained")])
    slots.write(mirror, lines([slot_ad("slot1@a")]), began)
    assert mirror.slots.get().state == Slot.State.DRAINED
    slots.write(mirror, lines([slot_ad("slot1@a")]), began + timedelta(hours=1))
    assert mirror.slots.get().state == Slot.State.UNCLAIMED


def test_priorities_of_more_than_ten_users_replace_the_last(mirror):
    def users(count):
        values = {"Name": "u{}@x", "Priority": 500.0, "PriorityFactor": 1000.0}
        return {
            f"{name}{at}": value.format(at) if name == "Name" else value
            for at in range(1, count + 1)
            for name, value in values.items()
        }

    priorities_store(mirror, users(16), timezone.now())
    assert mirror.submitters.count() == 16
    priorities_store(mirror, users(1), timezone.now())
    assert list(mirror.submitters.values_list("name", "real_priority")) == [("u1@x", 0.5)]
