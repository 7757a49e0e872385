"""Core, socket or whole machine, on a machine with two dual-core processors."""

from datetime import timedelta

import pytest
from django.db.models import F

from matchmaking.formats.errors import FormatError
from matchmaking.models import Job, Reservation, Submitter
from matchmaking.services.accounting.submitters import submitter_update
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.jobs.actions import job_hold, job_remove
from matchmaking.services.machines.draining import machine_drain
from tests.pages.reading import MAIN, as_user, words
from tests.support.pool import Node, act, cycle, job, set_policy, submit

SOCKET, MACHINE = "request_scope = socket", "request_scope = machine"


@pytest.fixture
def box(pool):
    return Node(pool, cpus=4, sockets=[[0, 2], [1, 3]], can_pin=True, gpu_ids=["a", "b"])


def cores(node):
    """Run a cycle. Returns the system's numbers of each running job's cores."""
    cycle()
    node.report()
    return {name: node.launches[name].cores for name in node.runs}


def let_pass(minutes):
    Job.objects.update(status_since=F("status_since") - timedelta(minutes=minutes))


def end_a_small_job(node):
    node.end(next(iter(node.runs)))
    return cores(node)


def test_one_busy_core_blocks_its_socket_and_the_machine_but_not_the_other_socket(ann, box):
    submit(ann)
    submit(ann, MACHINE)
    submit(ann, SOCKET, count=2)
    assert cores(box) == {"1.0": [0], "3.0": [1, 3]}


def test_a_busy_socket_blocks_its_cores_and_the_machine(ann, box):
    submit(ann, SOCKET)
    submit(ann, MACHINE)
    submit(ann, count=3)
    assert cores(box) == {"1.0": [0, 2], "3.0": [1], "3.1": [3]}


def test_a_busy_machine_blocks_everything(ann, box):
    submit(ann, MACHINE)
    submit(ann, SOCKET)
    submit(ann)
    assert cores(box) == {"1.0": [0, 2, 1, 3]}


def test_two_free_cores_on_different_sockets_are_no_socket(ann, box):
    submit(ann, count=4)
    cores(box)
    box.end("1.0")
    box.end("1.3")
    submit(ann, SOCKET)
    assert "2.0" not in cores(box)
    submit(ann, "request_cpus = 2")
    assert cores(box)["3.0"] == [0, 3]


def test_small_jobs_pack_so_that_sockets_stay_whole(ann, box):
    submit(ann, count=3)
    cores(box)
    box.end("1.0")
    box.end("1.1")
    submit(ann)
    assert cores(box) == {"1.2": [1], "2.0": [3]}


def test_an_admin_overrides_the_topology(admin, ann, box):
    set_policy(admin, "node1", CORES_PER_SOCKET="4")
    submit(ann, SOCKET, count=2)
    assert cores(box) == {"1.0": [0, 2, 1, 3]}


def test_cores_that_the_machine_does_not_really_have_are_not_pinned(admin, ann, box):
    set_policy(admin, NUM_CPUS="8")
    submit(ann)
    assert cores(box) == {"1.0": []}


@pytest.mark.parametrize("lines", [["request_scope = rack"], [SOCKET, "request_cpus = 2"]])
def test_a_scope_that_makes_no_sense_is_refused(ann, pool, lines):
    with pytest.raises(FormatError):
        submit(ann, *lines)


@pytest.mark.parametrize("prefix", ["slot", "vm"])
def test_a_slot_reads_its_siblings_state_even_within_one_cycle(admin, ann, node, prefix):
    others = f'(SlotID == 1 ? {prefix}2_State : {prefix}1_State) != "Claimed"'
    set_policy(admin, START=others)
    submit(ann, count=2)
    assert list(cores(node)) == ["1.0"]
    node.end("1.0")
    assert list(cores(node)) == ["1.1"]


@pytest.fixture
def stream(ann, box):
    """Ann's small jobs fill the machine, and many more wait."""
    submit(ann, "request_memory = 2000", count=40)
    cores(box)
    return box


@pytest.mark.parametrize("wish", [SOCKET, MACHINE, "request_cpus = 3", "request_memory = 7000"])
@pytest.mark.parametrize("same_user", [False, True])
def test_a_big_job_starts_after_its_delay_despite_a_stream_of_small_ones(
    ann, bob, stream, wish, same_user
):
    submit(ann if same_user else bob, wish, "priority = 1")
    for _ in range(6):
        assert "2.0" not in end_a_small_job(stream)
    assert not Reservation.objects.exists()
    let_pass(10)
    end_a_small_job(stream)
    assert "reserved for it" in job("2.0").reason
    assert any("2.0" in end_a_small_job(stream) for _ in range(4))
    assert not Reservation.objects.filter(job=job("2.0")).exists()


def test_refills_keep_a_reservation_until_its_job_starts(pool, bob, stream):
    submit(bob, "request_cpus = 3")
    cores(stream)
    let_pass(10)
    end_a_small_job(stream)
    for left in (1, 1, 0):
        stream.end(min(stream.runs))
        cycle_run_wanted(pool_id=pool.pk)
        assert Reservation.objects.count() == left
    assert job("2.0").status == Job.Status.RUNNING
    assert [each.matches for each in pool.cycles.filter(is_refill=True)] == [1, 0, 0]


def test_scattered_gpus_are_gathered(ann, bob, box):
    submit(ann, "request_gpus = 1", count=20)
    cores(box)
    submit(bob, "request_gpus = 2")
    let_pass(10)
    assert any("2.0" in end_a_small_job(box) for _ in range(3))


@pytest.fixture
def reserved(bob, stream):
    submit(bob, SOCKET, count=2)
    let_pass(10)
    end_a_small_job(stream)
    return stream


def test_only_one_socket_is_reserved_and_small_jobs_keep_the_other(bob, reserved):
    assert [(each.job.label, each.cores) for each in Reservation.objects.all()] == [("2.0", [0, 1])]
    on = {tuple(held): name for name, held in cores(reserved).items()}
    reserved.end(on[0,])
    reserved.end(on[1,])
    assert sorted(cores(reserved).values()) == [[1], [2], [3]]
    page = words(as_user(bob).get(f"{MAIN}/machines/node1/"))
    assert "2 cores and 512 MB have been reserved for job 2.0" in page
    assert f"Socket 0 reserved {on[2,]} Socket 1" in page


@pytest.mark.parametrize("service", [job_hold, job_remove])
def test_a_reservation_ends_with_its_job(bob, reserved, service):
    act(service, bob, "2")
    assert not Reservation.objects.exists()
    assert len(end_a_small_job(reserved)) == 4


def test_a_reservation_ends_when_it_can_no_longer_be_kept(admin, pool, reserved):
    submitter_update(actor=admin, pool=pool, name="bob", changes={"ceiling": 1})
    cycle()
    assert not Reservation.objects.exists()
    submitter_update(actor=admin, pool=pool, name="bob", changes={"ceiling": None})
    end_a_small_job(reserved)
    assert Reservation.objects.exists()
    machine_drain(actor=admin, machine=reserved.machine)
    cycle()
    assert not Reservation.objects.exists()


def test_a_user_over_their_share_gets_no_reservation(ann, bob, stream):
    submit(ann, MACHINE, "priority = 1")
    submit(bob, count=20)
    Submitter.objects.filter(name="ann@local").update(real_priority=100)
    let_pass(10)
    end_a_small_job(stream)
    assert not Reservation.objects.exists()


def test_reservations_can_be_turned_off(admin, bob, stream):
    set_policy(admin, RESERVATION_DELAY="0")
    submit(bob, MACHINE)
    let_pass(600)
    assert len(end_a_small_job(stream)) == 4
    assert not Reservation.objects.exists()


def test_under_strict_priority_a_big_job_waits_for_higher_levels(admin, bob, stream):
    set_policy(admin, NEGOTIATOR_STRICT_PRIORITY="JobPrio")
    submit(bob, MACHINE, "priority = -1")
    let_pass(10)
    end_a_small_job(stream)
    assert not Reservation.objects.exists()


def test_a_reservation_outlasts_a_start_that_keeps_a_core_free(admin, ann, bob, box):
    set_policy(admin, START="TARGET.RequestCpus < Cpus")
    submit(ann, count=40)
    cores(box)
    submit(bob, SOCKET)
    let_pass(10)
    assert any("2.0" in end_a_small_job(box) for _ in range(4))


def test_machines_and_jobs_that_have_nothing_to_do_with_it_do_not_hide_a_big_job(
    admin, ann, bob, pool, box
):
    here, there = 'requirements = Machine == "node1"', 'requirements = Machine == "single"'
    Node(pool, "single", slots=1)
    for number in range(21):
        Node(pool, f"empty{number}", cpus=8)
    set_policy(admin, NEGOTIATOR_STRICT_PRIORITY="JobPrio")
    submit(ann, here, count=40)
    submit(bob, there, "priority = 9", count=2)
    cores(box)
    submit(bob, here, MACHINE)
    let_pass(10)
    assert any("3.0" in end_a_small_job(box) for _ in range(5))


def test_a_reservation_yields_to_a_higher_level(admin, ann, reserved):
    set_policy(admin, NEGOTIATOR_STRICT_PRIORITY="JobPrio")
    submit(ann, "priority = 10", count=9)
    for _ in range(5):
        running = end_a_small_job(reserved)
        assert (len(running), "2.0" in running) == (4, False)


def test_a_reservation_ends_when_its_machine_no_longer_suits_the_job(admin, ann, pool, reserved):
    Node(pool, "other", slots=1)
    set_policy(admin, "node1", START='TARGET.Owner != "bob"')
    cycle()
    assert not Reservation.objects.exists()
    assert len(end_a_small_job(reserved)) == 4
