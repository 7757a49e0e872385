"""Selecting jobs. A constraint has the plain evaluator's answer, on what its reader sees."""

from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.classad import evaluate, is_true, parse
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.ads import job_ads, job_state
from matchmaking.models.jobs import PAUSED, UNSEEN
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs import constraints as job_constraints
from matchmaking.services.jobs import lists as job_lists
from matchmaking.services.jobs import text_search
from matchmaking.services.jobs.actions import job_hold, job_remove
from matchmaking.services.jobs.bulk import jobs_tally
from matchmaking.services.jobs.constraints import STATE_COLUMNS, TooCostlyError
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.lists import JOB_SORTS, JobList, jobs_sorted
from matchmaking.services.jobs.names import jobs_named
from matchmaking.services.jobs.selection import Selection, jobs_selected
from tests.support.pool import act, cycle, job, submit

CONSTRAINTS = """true
undefined
ExitCode != 0
!(ExitCode == 0)
ExitCode =!= 0
ExitCode != 3 || ProcId >= 4
HoldReasonCode != 3 && ClusterId < 99999999999999
JobStatus == 1 && (JobPrio > 0 || NumJobStarts == 0)
TARGET.ProcId == 1
Owner == "ANN" && ProcId % 2
Owner =?= "ANN"
Owner && true
Owner != "Ann" || Owner == "nobody"
Owner > "ann" || Owner == 1
RemoteWallClockTime > 10 && RemoteUserCpu <= 2 && NumJobCompletions == 1
MemoryUsage > 60
MemoryUsage < 80 && Colour >= 1
Arguments =!= undefined && Colour == 1
0.5 && Colour
colour > 2
Colour == 1 || isUndefined(Colour)
Twice > 4
RequestMemory >= 300
MY["Colour"] == 1
eval("Twice") == 2
'odd name' =?= undefined
time() >= QDate
requestMEMORY > 200 && Colour == 1
RequestGPUs > 0 || RequestMemory == 300
regexp("secret", Environment ?: Env)
regexp("secret", Leak)
regexp("secret", eval("Environ" + "ment"))
size(MY) > 0 && regexp("secret", MY["environment"])""".splitlines()


@pytest.fixture
def mixed(admin, ann, bob, pool, node):
    """Jobs in every status, with values that are shared, their own, edited and private."""
    lines = ("+Colour = $(Process)", "+Twice = 2 * Colour", "+Leak = Environment ?: Env")
    submit(ann, *lines, "environment = KEY=secret$(Process)", "batch_name = sweep", count=7)
    cycle()
    node.report()
    node.end("1.0")
    node.end("1.1", exit_code=3)
    cycle()
    node.report()
    node.end("1.2", exit_signal=9)
    submit(bob, "+Colour = 1", "request_memory = 200", "environment = KEY=secret", count=4)
    submit(bob, "+Colour = 1", "request_memory = 300", "+MemoryUsage = 65")
    act(job_hold, ann, "1.4")
    act(job_remove, ann, "1.5")
    Job.objects.filter(proc_id=1).update(memory_mb=70, disk_kb=9, cpu_seconds=2, wall_seconds=50)
    Job.objects.filter(proc_id=6).update(reason="Nothing fits.", wait_cause="nothing-fits")
    edits = {"2.1": "COLOUR=ProcId + 5", "2.2": "RequestMemory=400", "2.3": "JobPrio=4"}
    for name, edit in edits.items():
        jobs_edit(actor=admin, pool=pool, jobs=jobs_named(pool, [name]), assignments=[edit])


def found(reader, **wanted):
    return [job.label for job in jobs_selected(reader, Pool.objects.get(), Selection(**wanted))]


def listed(pool, **wanted):
    selection, reader = Selection(**wanted), User.objects.get(username="admin")
    return JobList(reader, pool, selection)


def plainly(reader, constraint):
    jobs, expr = list(Job.objects.select_related("submission")), parse(constraint, old_syntax=True)
    ads = zip(jobs, job_ads(jobs, reader), strict=True)
    return [job.label for job, ad in ads if is_true(evaluate(expr, ad))]


def test_a_constraint_finds_what_the_plain_evaluator_does(admin, bob, mixed):
    states = {name: value for job in Job.objects.all() for name, value in job_state(job).items()}
    assert {name.lower() for name in states} == STATE_COLUMNS.keys()
    on_state = [f"{name} =?= {value!r}".replace("'", '"') for name, value in states.items()]
    for reader, constraints in ((admin, CONSTRAINTS + on_state), (bob, CONSTRAINTS)):
        for constraint in constraints:
            assert found(reader, constraint=constraint) == plainly(reader, constraint), constraint
    Submission.objects.filter(cluster_id=1).update(user=None)
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    for constraint in ("ExitCode != 0", "WaitReason =!= undefined", "NumJobStarts == 1"):
        assert found(admin, constraint=constraint) == plainly(admin, constraint), constraint


SOUGHT = r"""regexp("seed 7", Arguments)
regexp("seed 7", arguments, "i")
regexp("seed 7", Arguments, "x")
regexp("^seed 77?$", Arguments)
regexp("seeds{0} 7", Arguments)
regexp("seed 7|other", Arguments)
regexp("50_", Arguments)
regexp("seed 7", TARGET.Arguments)
!regexp("seed 7", Arguments)
Arguments == "SEED 7"
Arguments =?= "seed 7"
Arguments != "seed 7"
Arguments == "" && ProcId > 0
regexp("seed", Arguments) && Out == "out.1" """.splitlines()


def test_a_text_is_sought_in_own_attributes_as_the_plain_evaluator_does(admin, ann, pool):
    values = ["seed 7", "SEED 7", "seed7", "other", "", "50%", "50_", 7, None, ["seed 7"]]
    values += ['/Expr(strcat("see", "d 7"))/', r"/Text(see\x64 7\x00)/"]
    owns = [{"Arguments": value, "Out": "out.1"} for value in values]
    owns += [{}, {"ARGUMENTS": "seed 7"}, {"ARGUMENTS": "other"}]
    for shared in ("seed 7", "nothing"):
        submit(ann, f'arguments = "{shared}"', count=len(owns))
    for proc, own in enumerate(owns):
        Job.objects.filter(proc_id=proc).update(ad=own)
    assert len(found(admin, constraint=SOUGHT[0])) == 9
    for constraint in SOUGHT:
        assert found(admin, constraint=constraint) == plainly(admin, constraint), constraint


def test_a_name_is_found_however_each_batch_spells_it(admin, ann, pool):
    for lines in (["+Colour = 1"], ["+COLOUR = 1"], [], ["+colour = 2"], ["+cOLOUR = 1"]):
        submit(ann, *lines)
        for constraint in ("Colour == 1", "colouR == 1 && Absent =?= undefined"):
            assert found(admin, constraint=constraint) == plainly(admin, constraint), constraint


def test_memory_usage_is_found_however_many_ended_unmeasured(admin, bob, mixed, monkeypatch):
    act(job_remove, bob, "3")
    expected = plainly(admin, "MemoryUsage > 60")
    assert "3.0" in expected
    for most in (0, 9):
        monkeypatch.setattr(job_constraints, "MOST_LISTED", most)
        assert found(admin, constraint="MemoryUsage > 60") == expected


@pytest.mark.parametrize("most_values", [1, 9])
def test_a_word_is_found_anywhere_in_a_reason(ann, mixed, monkeypatch, most_values):
    reasons = text_search._REASONS._replace(most_values=most_values)
    monkeypatch.setattr(text_search, "_REASONS", reasons)
    Job.objects.filter(status=Job.Status.REMOVED).update(reason="long " * 2000 + "Quota")
    assert found(ann, text="quota") == found(ann, text="LONG") == ["1.5"]
    assert found(ann, text="held") == ["1.4"]
    assert found(ann, text="nowhere") == []


def mentions(job, word):
    batch, host = job.submission, job.slot_name.rpartition("@")[2]
    reason = job.wait.sentence if job.status in text_search.WITH_REASONS else ""
    on_host = word.rpartition("@")[2] in host.lower() and word in job.slot_name.lower()
    texts = batch.name, batch.owner, (batch.ad | job.ad)["Cmd"], reason
    return on_host or any(word in text.lower() for text in texts)


@pytest.mark.parametrize("most_listed", [0, 9])
def test_a_search_finds_what_reading_every_job_does(ann, mixed, monkeypatch, most_listed):
    monkeypatch.setattr(text_search, "MOST_LISTED", most_listed)
    Submission.objects.update(wait_cause="busy", wait_reason="All are busy, 100% of them.")
    submit(ann, "batch_name = two", "executable = /bin/$CHOICE(Process, echo, date)", count=2)
    jobs = list(Job.objects.select_related("submission"))
    words = "echo date sweep bob bin busy fits held removed node e1 slot _1@no @ % _ nowhere"
    for word in words.split():
        assert found(ann, text=word) == [it.label for it in jobs if mentions(it, word)], word


def test_a_pasted_reason_finds_its_jobs(ann, node):
    submit(ann, "request_memory = 900G")
    submit(ann, "request_memory = 800G")
    cycle()
    sentence = job("1.0").wait.sentence
    assert len(sentence.split()) > text_search.MAX_WORDS
    assert found(ann, text=f"{sentence} ") == ["1.0"]


def test_a_costly_job_spoils_nobodys_constraint(admin, ann, bob, pool):
    doubling = ["+A0 = 1", *(f"+A{n + 1} = A{n} + A{n}" for n in range(39))]
    submit(bob, *doubling, "+Size = A39")
    submit(ann, "+Size = 3")
    assert found(admin, constraint="Size > 2") == ["2.0"]
    own = "; ".join(line.removeprefix("+") for line in doubling)
    with pytest.raises(InvalidError, match="The constraint is too costly"):
        found(admin, constraint=f"[{own}].A39 > 2")


def test_a_deeply_nested_constraint_is_answered(admin, mixed):
    nested = "".join(f"ProcId != {n} {'||' if n % 2 else '&&'} (" for n in range(30))
    constraint = f"{nested}ProcId == 2{')' * 30}"
    assert found(admin, constraint=constraint) == plainly(admin, constraint) != []


def test_a_batch_has_the_reason_that_its_jobs_show(admin, ann, pool, node):
    def reasons():
        present = Pool.objects.get()
        return listed(present).batches("", 0, 1)[0].reason, job("1.2").wait_in(present).sentence

    submit(ann, count=3)
    assert reasons() == (UNSEEN.sentence,) * 2
    cycle()
    assert reasons() == (job("1.2").wait.sentence,) * 2
    Pool.objects.update(ticked_at=timezone.now() - timedelta(hours=1))
    assert reasons() == (PAUSED.sentence,) * 2


def test_nobody_probes_anothers_environment(ann, bob, mixed):
    assert len(found(ann, constraint='regexp("secret", Leak)')) == 7
    assert found(bob, constraint='regexp("secret", Leak)') == []
    assert found(ann, constraint='regexp("secret", Environment ?: Env)', owners=["bob"]) == []
    assert found(bob, text="secret") == []


def test_filters_and_search(ann, mixed):
    assert found(ann, status="failed") == ["1.1", "1.2"]
    assert found(ann, exit_code=3) == found(ann, text="1.1") == ["1.1"]
    assert found(ann, cause="hopeless") == found(ann, text="SWEEP fits") == ["1.6"]
    assert found(ann, hold_code=1) == ["1.4"]
    assert found(ann, machine="node1", status="running") == ["1.3"]
    assert found(ann, machine="node") == []
    soon = timezone.now() + timedelta(hours=1)
    assert found(ann, ended_before=soon) == ["1.0", "1.1", "1.2", "1.5"]
    assert found(ann, ended_from=soon) == []


def test_sorting_agrees_with_what_is_shown(pool, mixed):
    now = timezone.now() + timedelta(seconds=100)
    ordered = {sort: list(jobs_sorted(pool.jobs.all(), f"-{sort}", now)) for sort in JOB_SORTS}
    assert [job.label for job in ordered["run_time"][:3]] == ["1.3", "2.1", "1.1"]
    assert ordered["priority"][0].label == "2.3"
    waits = [round(job.waited_seconds(now) or 0, 1) for job in ordered["waited"]]
    assert waits == sorted(waits, reverse=True)


def test_batches_with_queued_jobs_come_first_on_every_page(bob, pool, mixed):
    act(job_remove, bob, "2")
    pages = [listed(pool).batches("", start, 1) for start in range(4)]
    assert [each.submission.cluster_id for page in pages for each in page] == [3, 1, 2]
    (held,) = listed(pool, status="held").batches("name", 0, 9)
    assert (held.done, held.total, held.matching.total(), held.reason) == (4, 7, 1, "Held by ann.")


@pytest.mark.parametrize("most_gathered", [1, 1000])
def test_every_stretch_of_a_list_is_that_of_the_plain_order(
    admin, pool, mixed, monkeypatch, most_gathered
):
    monkeypatch.setattr(job_lists, "MOST_GATHERED", most_gathered)
    monkeypatch.setattr(job_lists, "MOST_GATHERED_BY_CONSTRAINT", most_gathered)
    pool.taken_at = timezone.now()  # so that run times stand still
    narrow = ({"text": "n"}, {"constraint": "Colour != 3"}, {"constraint": 'Owner == "ann"'})
    for wanted in ({}, {"status": "finished"}, {"status": "queued"}, *narrow):
        jobs = jobs_selected(admin, pool, Selection(**wanted))
        stretches = listed(pool, **wanted)
        assert stretches.count(1) == 1
        for sort in ("", *JOB_SORTS, *(f"-{key}" for key in JOB_SORTS)):
            plain = [job.pk for job in jobs_sorted(jobs, sort, pool.now)]
            for start in (0, 2, 4):
                assert stretches.keys(sort, start, 2) == plain[start : start + 2], (wanted, sort)
        numbers = sorted({job.submission.cluster_id for job in jobs}, reverse=True)
        for sort in ("", "-id"):
            batches = stretches.batches(sort, 0, 9)
            assert [each.submission.cluster_id for each in batches] == numbers
        matching = {(it.submission.pk, key): n for it in batches for key, n in it.matching.items()}
        assert matching == Counter(jobs.values_list("submission", "status"))


@pytest.mark.parametrize("most_listed", [0, 9])
def test_a_job_is_found_by_its_machine(ann, mixed, monkeypatch, most_listed):
    monkeypatch.setattr(text_search, "MOST_LISTED", most_listed)
    Job.objects.update(slot_name="")
    for proc, name in enumerate(["slot1_2@glide@Far.org", "slot2@far.org", "near"]):
        Job.objects.filter(submission__cluster_id=1, proc_id=proc).update(slot_name=name)
    assert found(ann, text="FAR.") == ["1.0", "1.1"]
    assert found(ann, text="slot2@fa") == found(ann, machine="slot2@far.org") == ["1.1"]
    assert found(ann, machine="Far.org") == found(ann, machine="glide@Far.org") == ["1.0"]
    assert found(ann, machine="near") == found(ann, text="ear") == ["1.2"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 5), ("CPU_SECONDS", -1)])
def test_past_its_budget_a_constraint_has_no_answer(admin, pool, mixed, monkeypatch, limit, value):
    monkeypatch.setattr(job_constraints, limit, value)
    with pytest.raises(TooCostlyError):
        jobs_tally(admin, pool, "remove", Selection(constraint="ProcId % 2 == 0"))
    assert found(admin, constraint="ExitCode > 0") == ["1.1"]
