import json
import os
import random
from collections import Counter

import pytest
from django.db.models import Sum
from django.test import Client

from matchmaking import tasks
from matchmaking.classad import ClassAd
from matchmaking.models import Import, Job, Machine, Pool, Slot, Submission, Submitter
from matchmaking.models.ads import job_ads, slot_ads, submitter_ad
from matchmaking.models.imports import imports_folder
from matchmaking.models.policy import scopes_of
from matchmaking.services.accounts.users import token_create
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError
from matchmaking.services.imports import jobs as imports_jobs
from matchmaking.services.imports import pool as imports_pool
from matchmaking.services.imports import requests as imports
from matchmaking.services.imports import slots as imports_slots
from matchmaking.services.imports.requests import import_start, importer_lock, snapshot_delete
from matchmaking.services.imports.run import imports_run
from tests.support.dumps import (
    EXPECTED,
    ODD_VALUES,
    SAMPLES,
    WHOLE_POOL,
    odd_ads,
    read,
    sample_json,
    upload,
)


def slots_of(pool):
    return {ad["Name"]: ad for ad in slot_ads(pool, pool.slots.all(), scopes_of(pool), pool.now)}


def jobs_of(pool):
    return by_job(job_ads(pool.jobs.all()))


def by_job(ads):
    return {(ad["ClusterId"], ad["ProcId"]): ad for ad in ads}


def assert_nothing_is_stored():
    assert list(Pool.with_hidden.values_list("name", flat=True)) == ["main"]
    assert not any(model.objects.exists() for model in (Machine, Slot, Submission, Job, Submitter))
    assert list(imports_folder().glob("*/*")) == []


@pytest.mark.parametrize("form", ["long.txt", "json", "xml"])
def test_slots_and_jobs_come_back_as_they_were_dumped(run, form):
    paths = [SAMPLES / f"condor_{command}.{form}" for command in ("status", "q", "history")]
    slots, queue, history = (read(path.read_bytes()) for path in paths)
    record = run(*paths)
    assert (record.state, record.warnings) == ("done", [])
    assert slots_of(record.pool) == {ad["Name"]: ad for ad in slots}
    assert jobs_of(record.pool) == by_job(queue + history)
    assert list(imports_folder().glob("*/*")) == []


def test_the_rows_hold_htcondors_totals(run):
    pool, expected = run(*WHOLE_POOL).pool, EXPECTED["condor_status"]
    assert (pool.name, pool.kind, pool.domain) == ("snapshot", "snapshot", "example.org")
    assert pool.now.timestamp() == max(ad["ServerTime"] for ad in sample_json("q"))
    slots = pool.slots.all()
    assert Counter(slot.state for slot in slots) == expected["by_state"]
    assert Counter(slot.kind for slot in slots) == expected["by_slot_type"]
    totals = slots.aggregate(Sum("cpus"), Sum("memory_mb"))
    assert list(totals.values()) == [expected["total_cpus"], expected["total_memory_mb"]]
    assert {slot.parent.name for slot in slots.filter(kind="Dynamic")} == {
        "slot5@node1.example.org"
    }
    assert [slot.state for slot in slots if "RemoteUser" in slot.claim] == ["Claimed"] * 5
    for jobs, command in ((pool.jobs.queued(), "q"), (pool.jobs.finished(), "history")):
        statuses = Counter(job.get_status_display() for job in jobs)
        assert statuses == EXPECTED[f"condor_{command}"]["by_status"]
    assert set(pool.submissions.values_list("user", flat=True)) == {None}
    assert all("Cmd" in job.submission.ad and "Cmd" not in job.ad for job in pool.jobs.all())


@pytest.mark.parametrize(("form", "alices"), [("long", 2270.229), ("modular", 2268.673)])
def test_priorities_are_read_in_both_forms(run, form, alices):
    pool = run(SAMPLES / f"condor_userprio.{form}.txt").pool
    ads = {each.name: submitter_ad(each) for each in pool.submitters.all()}
    users = EXPECTED["condor_userprio"]["users"]
    assert ads.keys() == users.keys()
    for attribute in ("PriorityFactor", "WeightedResourcesUsed"):
        assert all(ads[name][attribute] == user[attribute] for name, user in users.items())
    assert ads["alice@example.org"]["Priority"] == pytest.approx(alices)


def test_ads_stay_exact_whatever_their_order_and_batch(run, monkeypatch):
    monkeypatch.setattr(imports_pool, "ADS_AT_A_TIME", 7)
    chance, ads = random.Random(1), []
    for number in range(100):
        job = {"MyType": "Job", "ClusterId": number % 4, "ProcId": number, "JobStatus": 1}
        slot = {"Name": f"slot{number}@m{number % 4}", "State": "Owner", "Cpus": 1, "Memory": 1}
        for ad in (job, slot):
            names = [name for name in "ABCDE" if chance.random() < 0.95]
            ads.append(
                ad | {name: chance.choice([1, 1, 1, 1.0, True, [1], [1.0]]) for name in names}
            )
    chance.shuffle(ads)
    pool, dumped = run(ads).pool, [ClassAd.from_json(ad) for ad in ads]
    assert jobs_of(pool) == by_job(ad for ad in dumped if "ProcId" in ad)
    assert slots_of(pool) == {ad["Name"]: ad for ad in dumped if "Name" in ad}


def test_capacity_is_counted_once_even_from_a_later_dump(run):
    slots = sample_json("status")
    later = [*slots, slots[-1] | {"Name": "slot5_9@node1.example.org"}]
    record = run(slots, slots, later)
    assert record.pool.slots.aggregate(cpus=Sum("cpus")) == {"cpus": 12}
    (warning,) = record.warnings
    assert "given before. (17 in all)" in warning


def test_dynamic_slots_find_a_parent_in_another_file_and_are_missed_without_it(run):
    dynamic = [ad for ad in sample_json("status") if ad.get("DynamicSlot")]
    others = [ad for ad in sample_json("status") if not ad.get("DynamicSlot")]
    assert run(dynamic, others).pool.slots.exclude(parent=None).count() == 3
    assert "totals are too low" in run(others).warnings[0]


def test_a_job_that_ended_between_two_dumps_is_in_the_history(run):
    running = sample_json("q")[0] | {"JobStatus": 2}
    ended = running | {"JobStatus": 4}
    for dumps in ([[running], [ended]], [[ended], [running]], [[running, ended]]):
        record = run(*dumps)
        assert list(jobs_of(record.pool).values()) == [ClassAd.from_json(ended)]
        assert "more than once" in record.warnings[0]


def test_two_schedds_may_use_the_same_job_number(run):
    job = sample_json("q")[0]
    pool = run([job, job | {"GlobalJobId": "other.example.org#3.0#1"}]).pool
    assert {each.schedd for each in pool.submissions.all()} == {
        "node1.example.org",
        "other.example.org",
    }


def test_no_secret_reaches_the_database(run):
    secrets = {"ClaimId": "SECRET", "ChildClaimIds": ["SECRET"], "TransferKey": "SECRET"}
    record = run([ad | secrets for ad in sample_json("status") + sample_json("q")])
    assert record.pool.slots.count() == 8
    for model in (Machine, Slot, Submission, Job, Import):
        assert "SECRET" not in str(list(model.objects.values()))


def test_odd_values_are_kept_where_they_do_no_harm(run):
    record, dumped = run(odd_ads()), read(json.dumps(odd_ads()))
    assert (record.state, record.warnings) == ("done", [])
    assert jobs_of(record.pool) == by_job(ad for ad in dumped if ad["MyType"] == "Job")
    assert slots_of(record.pool) == {ad["Name"]: ad for ad in dumped if ad["MyType"] == "Machine"}


def test_an_ad_that_cannot_be_a_row_is_skipped_and_counted(run):
    slot, job = sample_json("status")[0], sample_json("q")[0]
    user = {"Name": "ann", "Priority": 1, "PriorityFactor": 1}
    needed = {"Name": slot, "State": slot, "Cpus": slot, "ClusterId": job, "JobStatus": job}
    needed |= {"PriorityFactor": user}
    odd = [ad | {name: value} for name, ad in needed.items() for value in ODD_VALUES]
    record = run([slot, {"MyType": "Scheduler"}, *odd])
    assert record.state == "done"
    assert "Skipped an ad: it describes no slot, job or user." in record.warnings[0]
    assert any("State is not one of HTCondor's states. (15 in all)" in w for w in record.warnings)


def test_a_refused_file_stores_nothing_not_even_the_files_before_it(run):
    record = run(*WHOLE_POOL, b"\nOWNER BATCH_NAME SUBMITTED\n")
    assert (record.state, record.error_line) == ("failed", 2)
    assert record.error.startswith("dump:2: This is a table")
    assert_nothing_is_stored()


def test_files_with_nothing_to_import_make_no_pool(run):
    assert "no slot, job or user" in run(b"", [{"MyType": "Collector"}]).error
    assert_nothing_is_stored()


@pytest.mark.parametrize(
    ("module", "limit"),
    [(imports_slots, "MAX_SLOTS"), (imports_jobs, "MAX_JOBS"), (imports_pool, "MAX_SUBMITTERS")],
)
def test_too_many_ads_are_refused(run, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    assert "at most 2 " in run(*WHOLE_POOL).error
    assert_nothing_is_stored()


def test_a_pool_is_invisible_until_whole_and_a_fault_leaves_none(run, monkeypatch):
    seen = []

    def fail(writer):
        seen.append((Slot.objects.count(), [pool.name for pool in Pool.objects.all()]))
        raise MemoryError

    monkeypatch.setattr(imports_pool.PoolWriter, "finish", fail)
    assert "fault in the server" in run(*WHOLE_POOL).error
    assert seen == [(8, ["main"])]
    assert_nothing_is_stored()


def test_an_import_whose_process_died_is_failed_by_the_next_but_a_live_one_is_not(run, monkeypatch):
    def die(writer):
        raise SystemExit

    monkeypatch.setattr(imports_pool.PoolWriter, "finish", die)
    with pytest.raises(SystemExit):
        run(*WHOLE_POOL)
    with importer_lock():
        imports_run()
    assert Import.objects.get().state == "running"
    imports_run()
    assert "stopped before its end" in Import.objects.get().error
    assert_nothing_is_stored()


def test_the_files_of_an_upload_that_was_never_recorded_are_swept_away(run):
    litter = imports_folder() / "litter"
    litter.mkdir(parents=True)
    os.utime(litter, (0, 0))
    imports_run()
    assert not litter.exists()


def test_names_are_checked_before_any_work(run):
    assert [run(WHOLE_POOL[0]).name for _ in range(2)] == ["snapshot", "snapshot-2"]
    for name in ("main", "two words", "x" * 51, "a\0", "ok\n"):
        with pytest.raises(InvalidError):
            run(WHOLE_POOL[0], name=name)


def test_only_an_admin_deletes_and_only_a_snapshot(run, admin, ann, pool):
    snapshot = run(*WHOLE_POOL).pool
    with pytest.raises(ForbiddenError):
        snapshot_delete(actor=ann, pool=snapshot)
    with pytest.raises(ConflictError):
        snapshot_delete(actor=admin, pool=pool)
    snapshot_delete(actor=admin, pool=snapshot)
    assert list(Pool.objects.all()) == [pool]
    imports_run()
    assert_nothing_is_stored()


def test_the_api_refuses_users_and_oversized_uploads(admin, ann, monkeypatch):
    def as_user(user):
        return Client(headers={"Authorization": f"Bearer {token_create(user=user, name='test')}"})

    assert as_user(ann).post("/api/imports", {"files": upload(b"A = 1")}).status_code == 403
    assert as_user(ann).get("/api/imports/1").status_code == 403
    assert as_user(admin).get(f"/api/imports/{10**30}").status_code == 404
    assert as_user(admin).post("/api/imports", {"name": "x"}).status_code == 400
    monkeypatch.setattr(imports, "MAX_IMPORT_BYTES", 1000)
    assert as_user(admin).post("/api/imports", {"files": upload(WHOLE_POOL[0])}).status_code == 413
    assert not Import.objects.exists()


def test_the_tick_makes_up_for_a_lost_message(admin, monkeypatch):
    sent = []
    monkeypatch.setattr(tasks.run_imports, "delay", lambda: sent.append("run_imports"))
    tasks.tick()
    assert sent == []
    import_start(actor=admin, name="", files=[upload(WHOLE_POOL[0])])
    tasks.tick()
    assert sent == ["run_imports"]
