"""Why a job waits: in its row, on its page and through the API."""

import html
import json
import re
from datetime import timedelta

import pytest
from click.testing import CliRunner
from django.db.models import F
from django.utils import timezone

from matchmaking.models import Job, Pool, Reservation
from matchmaking.services.accounting.submitters import submitter_update
from matchmaking.services.explain.job_reasons import job_explain
from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.machines.draining import machine_drain
from matchmaking.services.runs.lifecycle import job_rest
from poolweb.cli.negotiate import negotiate_command
from tests.pages.reading import MAIN, as_user, words
from tests.support.dumps import WHOLE_POOL, upload
from tests.support.pool import Node, act, cycle, job, set_policy, submit


def told(user, name):
    """The cause, and the sentence, which the job's row must hold too."""
    found = job_explain(actor=user, pool=Pool.objects.get(), job=job(name))
    assert found.sentence in words(as_user(user).get(f"{MAIN}/jobs/", {"who": "everyone"}))
    return f"{found.cause}: {found.sentence}"


def page(user, name="1.0"):
    return as_user(user).get(f"{MAIN}/jobs/{name}/why/")


def test_a_new_job_waits_for_a_cycle_then_for_a_machine_and_the_negotiator(ann, pool):
    submit(ann)
    assert told(ann, "1.0") == "unseen: Waiting for the next negotiation cycle."
    cycle()
    assert told(ann, "1.0").startswith("no-slots: ")
    assert "no slot to try" in words(page(ann))
    Pool.objects.update(ticked_at=timezone.now() - timedelta(minutes=5))
    assert told(ann, "1.0").startswith("paused: The negotiator is not running")


def test_others_are_ahead_and_then_the_slots_are_busy(ann, bob, node):
    submit(ann, count=2)
    cycle()
    node.report()
    submit(bob, count=3)
    node.end("1.0")
    cycle()
    assert told(ann, "2.2").endswith("ahead of it in the queue of bob@local.")
    cycle()
    assert told(ann, "2.2") == "busy: Every slot that suits it is busy."
    text = words(page(ann, "2.2"))
    assert re.search(r"Who is ahead .* ann@local [\d.]+ 1 ", text)
    assert "Its owner has 1 idle job ahead of it." in text


def test_a_drain_and_an_absence_are_told(admin, ann, pool, node):
    machine_drain(actor=admin, machine=node.machine)
    submit(ann)
    cycle()
    assert told(ann, "1.0").startswith("closed: ")
    node.report(leaving=True)
    cycle()
    assert "absent" in told(ann, "1.0")
    assert "1 machine is absent" in words(page(ann))


def test_a_job_that_only_an_absent_machine_suits_is_told_which(ann, pool, node):
    Node(pool, "big", memory_mb=65536).report(leaving=True)
    Node(pool, "small").report(leaving=True)
    submit(ann, "request_memory = 32 GB")
    cycle()
    assert told(ann, "1.0").startswith("absent: Only machines that are absent suit it.")
    assert "Absent, and would suit it: big." in words(page(ann))


def test_a_platform_that_no_machine_runs_is_named(ann, node):
    submit(ann, '+JobPlatform = "OSX PPC"')
    cycle()
    assert told(ann, "1.0").endswith("No machine that is present runs its platform (OSX PPC).")


def test_a_ceiling_is_a_step_of_the_funnel(admin, ann, pool, node):
    submit(ann, count=2)
    submitter_update(actor=admin, pool=pool, name="ann", changes={"ceiling": 1})
    cycle()
    assert told(ann, "1.1").startswith("ceiling: ")
    assert "0 are within its quota, ceiling and limits" in words(page(ann, "1.1"))


def test_a_job_rests_after_short_runs(ann, node):
    submit(ann)
    Job.objects.update(short_runs=9)
    job_rest(job("1.0"), timezone.now())
    cycle()
    assert told(ann, "1.0").startswith("resting: It came back")


def test_a_job_waits_for_the_one_that_it_preempts(admin, ann, bob, pool):
    node = Node(pool, slots=1)
    set_policy(admin, RANK='Owner == "bob"')
    submit(ann)
    cycle()
    node.report()
    submit(bob)
    cycle()
    assert re.fullmatch("preempting: .* as soon as job 1.0 has left.", told(bob, "2.0"))


def test_a_job_that_is_kept_off_a_reserved_slot_is_told_for_whom(ann, bob, pool):
    node = Node(pool, cpus=4)
    submit(ann, count=9)
    cycle()
    node.report()
    submit(bob, "request_cpus = 4")
    Job.objects.update(status_since=F("status_since") - timedelta(minutes=30))
    for name in ("1.0", "1.1"):
        node.end(name)
        cycle()
        node.report()
    cycle()
    assert Reservation.objects.get().job == job("2.0")
    assert re.fullmatch("reserved-for-other: .* a bigger job, 2.0.", told(ann, "1.8"))
    assert "0 are not reserved for a bigger job" in words(page(ann, "1.8"))
    assert told(bob, "2.0").startswith("reserved: ")


@pytest.mark.parametrize(
    ("line", "start", "cause"),
    [
        ("request_memory = 64 GB", "true", "nothing-fits"),
        ('requirements = OpSys == "LINUXX" && (Cpus > 0 || Disk > 0)', "true", "nothing-fits"),
        ("", 'TARGET.Project == "<b>"', "refused"),
    ],
)
def test_an_offered_edit_starts_the_job(admin, ann, bob, node, line, start, cause):
    set_policy(admin, START=start)
    submit(ann, line, count=2)
    cycle()
    assert told(ann, "1.0").startswith(cause)
    assert "Review this edit" not in page(bob).text
    shown = page(ann).text
    assert "<b>&quot;" not in shown
    fields = re.findall(r'name="(constraint|assignments)" value="([^"]*)"', shown)[:2]
    form = {name: html.unescape(value) for name, value in fields}
    assert "1 job would be edited" in words(as_user(ann).post(f"{MAIN}/jobs/edit/", form))
    as_user(ann).post(f"{MAIN}/jobs/edit/", form | {"apply": "1"})
    cycle()
    node.report()
    assert list(node.runs) == ["1.0"]


def test_anothers_environment_shows_in_no_value_count_or_change(ann, bob, node):
    wish = "requirements = TARGET.Name == MY.Environment"
    submit(ann, 'environment = "KEY=hunter2"', wish)
    cycle()
    assert "hunter2" in page(ann).text
    assert "hunter2" not in page(bob).text + told(bob, "1.0")
    found = job_explain(actor=bob, pool=Pool.objects.get(), job=job("1.0")).analysis
    assert found.tables[0].clauses[0].undefined == 2
    assert "hidden from you" in found.notes[0]


def test_a_job_that_is_not_idle_is_said_to_be_what_it_is(ann, pool, node):
    submit(ann, count=3)
    act(job_hold, ann, "1.2")
    cycle()
    node.report()
    node.end("1.0", exit_code=3)
    done, running, held = (job_explain(actor=ann, pool=pool, job=it) for it in Job.objects.all())
    assert (done.status, done.sentence) == ("completed", "Its exit code was 3.")
    assert re.fullmatch(r"It is on slot\d@node1\.", running.sentence)
    assert (held.analysis, held.sentence.endswith("until it is released.")) == (None, True)


def test_a_snapshots_reasons_are_said_to_be_our_own(admin, pool):
    import_start(actor=admin, name="dump", files=list(map(upload, WHOLE_POOL)))
    imports_run()
    idle = Job.objects.filter(pool__name="dump", status=Job.Status.IDLE)
    assert {each.wait.sentence.partition(",")[0] for each in idle} == {"By our reckoning"}
    for each in idle:
        shown = words(as_user(admin).get(f"/pools/dump/jobs/{each}/why/"))
        assert "slots in the pool" in shown
        assert "Review this edit" not in shown


def test_a_folder_of_ads_is_explained_with_no_server(tmp_path):
    (tmp_path / "slots.ads").write_text('Name = "a"\nMemory = 1024\nRequirements = true\n')
    wish = "RequestMemory = 4096\nRequirements = Memory >= RequestMemory"
    (tmp_path / "jobs.ads").write_text(f'ClusterId = 1\nProcId = 0\nOwner = "ann"\n{wish}\n')

    def run(*options):
        return CliRunner().invoke(negotiate_command, [str(tmp_path), "--why", *options]).output

    assert "With 1 GB of memory, 1 slot fits (1 free now)." in run("1.0")
    assert json.loads(run("1.0", "--json"))["cause"] == "nothing-fits"
    assert "There is no job '9.9'" in run("9.9")
