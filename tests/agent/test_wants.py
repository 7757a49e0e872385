import signal

import psutil
import pytest

from tests.agent.machine import AWAIT_RELEASE, eventually, processes_in, release, survivors

# A plain child, an orphan, and an orphan in its own session with nothing left of its environment.
FAMILY = "sleep 100 & (sleep 100 &); (setsid env -i sleep 100 &);"
# Each generation starts the next in a new session and exits, at most 5000 times.
HOPPER = """echo '[ $1 -lt 5000 ] && echo >> hops && setsid sh hop $(($1 + 1)) &' > hop
sh hop 0; until [ -s hops ]; do :; done;"""


def family_in(scratch):
    def sleepers():
        found = psutil.process_iter(["cwd", "cmdline"])
        wanted = {"cwd": str(scratch), "cmdline": ["sleep", "100"]}
        return [process for process in found if process.info == wanted]

    eventually(lambda: len(sleepers()) == 3)
    return sleepers()


def test_kill_ends_the_whole_tree_and_returns_the_output(busy):
    token, scratch = busy.running(f"trap '' TERM; echo so far; {FAMILY} touch ready; wait")
    family = family_in(scratch)
    busy.server.want(token, "kill")
    assert busy.server.result(token).kind == "stopped"
    assert survivors(family) == []
    assert busy.server.output(token) == "so far\n"


def test_a_jobs_own_exit_ends_the_whole_tree(busy):
    token, scratch = busy.running(f"{FAMILY} touch ready; {AWAIT_RELEASE}")
    family = family_in(scratch)
    release(scratch)
    assert busy.server.result(token).exit_code == 0
    assert survivors(family) == []


def test_a_job_cannot_outrun_the_kill_by_forking(busy):
    token, scratch = busy.running(f"{HOPPER} touch ready; sleep 100")
    busy.server.want(token, "kill")
    assert busy.server.result(token).kind == "stopped"
    assert processes_in(scratch) == []
    assert (scratch / "hops").stat().st_size < 5000


def test_suspend_and_continue_reach_the_whole_tree(busy):
    token, scratch = busy.running(f"{FAMILY} touch ready; wait")
    family = family_in(scratch)
    busy.server.want(token, "suspend")
    busy.server.reaches(token, "suspended")
    eventually(lambda: {process.status() for process in family} == {psutil.STATUS_STOPPED})
    busy.server.want(token, "run")
    busy.server.reaches(token, "running")
    eventually(lambda: {process.status() for process in family} == {psutil.STATUS_SLEEPING})


@pytest.mark.parametrize("name", ["SIGUSR1", "usr1", str(signal.SIGUSR1.value)])
def test_vacate_wakes_a_suspended_job_and_its_exit_counts_as_stopped(busy, name):
    script = f"trap 'echo saved; exit 0' USR1; touch ready; {AWAIT_RELEASE}"
    token, _ = busy.running(script, vacate_signal=name)
    busy.server.want(token, "suspend")
    busy.server.reaches(token, "suspended")
    busy.server.want(token, "vacate")
    assert busy.server.result(token).kind == "stopped"
    assert busy.server.output(token) == "saved\n"


def test_the_soft_signal_comes_once_even_across_a_restart(machine):
    machine.start()
    script = f"trap 'echo soft; touch heard' TERM; touch ready; {AWAIT_RELEASE}"
    token, scratch = machine.running(script)
    machine.server.want(token, "vacate")
    eventually((scratch / "heard").exists)
    machine.crash()
    machine.start()
    machine.server.next_report()
    release(scratch)
    assert machine.server.output(token) == "soft\n"
    assert machine.server.result(token).kind == "stopped"


def test_a_job_can_trap_a_signal_that_the_agent_was_started_ignoring(machine):
    machine.start(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    token = machine.shell("grep SigIgn /proc/self/status")
    assert int(machine.server.output(token).split()[1], 16) & 0x7FFFFFFF == 0


@pytest.mark.parametrize("want", ["vacate", "kill"])
def test_a_run_that_is_stopped_before_it_starts_never_runs(busy, want):
    token = busy.shell("echo ran", want=want)
    assert busy.server.result(token).kind == "stopped"
    assert busy.server.output(token) == ""


def test_a_stalled_download_holds_up_neither_other_jobs_nor_its_own_stop(busy):
    busy.server.downloads_allowed.clear()
    stalled = busy.shell("echo ran", files=[busy.server.offer("big", b"slow")])
    assert busy.server.output(busy.shell("echo quick")) == "quick\n"
    assert busy.server.runs[stalled].state == "starting"
    busy.server.want(stalled, "vacate")
    assert busy.server.result(stalled).kind == "stopped"
    busy.server.downloads_allowed.set()


def test_a_run_that_the_server_no_longer_lists_is_killed(busy):
    token, scratch = busy.running(f"{FAMILY} touch ready; wait")
    family = family_in(scratch)
    busy.server.forget(token)
    eventually(lambda: not scratch.exists())
    assert survivors(family) == []
