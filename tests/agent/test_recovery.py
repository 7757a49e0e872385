import resource
import signal
import subprocess

import psutil

from tests.agent.fake_server import PATIENCE
from tests.agent.machine import AWAIT_RELEASE, eventually, processes_in, release, survivors

WAITER = f"touch ready; {AWAIT_RELEASE}; echo done; exit 4"
STUBBORN = "trap '' TERM; echo begun; (setsid sleep 100 &); touch ready; sleep 100"


def fork_server_and_supervisor(machine):
    [fork_server] = psutil.Process(machine.agent.pid).children()
    [supervisor] = fork_server.children()
    return fork_server, supervisor


def test_a_restarted_agent_adopts_running_jobs_and_finds_finished_ones(machine):
    machine.start()
    finished, finished_scratch = machine.running(WAITER)
    adopted, adopted_scratch = machine.running(WAITER)
    machine.crash()
    release(finished_scratch)
    eventually(lambda: len(machine.helpers()) == 2)
    first = {run.token: run for run in machine.start().runs}
    assert first.keys() == {finished, adopted}
    assert first[adopted].state == "running"
    assert machine.server.result(finished).exit_code == 4
    release(adopted_scratch)
    assert machine.server.output(adopted) == machine.server.output(finished) == "done\n"


def test_the_lease_ends_a_job_even_with_the_agent_dead(machine):
    machine.start()
    token, scratch = machine.running(STUBBORN)
    machine.server.lease_seconds = 1
    machine.server.next_report()
    machine.server.next_report()
    machine.crash()
    eventually(lambda: not machine.helpers())
    assert processes_in(scratch) == []
    machine.start()
    result = machine.server.result(token)
    assert result.kind == "lost"
    assert "lease ran out" in result.message


def test_reports_renew_the_lease(machine):
    machine.server.lease_seconds, machine.server.report_seconds = 2, 0.1
    machine.start()
    assert machine.server.result(machine.shell("sleep 2.5")).kind == "exited"


def test_the_job_of_a_killed_supervisor_is_ended_before_it_is_reported_lost(machine):
    machine.start()
    token, scratch = machine.running("(setsid env -i sleep 100 &); touch ready; sleep 100")
    _, supervisor = fork_server_and_supervisor(machine)
    bystander, bystander_scratch = machine.running(WAITER)
    supervisor.kill()
    assert machine.server.result(token).kind == "lost"
    assert processes_in(scratch) == []
    release(bystander_scratch)
    assert machine.server.result(bystander).exit_code == 4


def test_when_everything_of_ours_is_killed_the_next_agent_ends_the_job(machine):
    machine.start()
    token, scratch = machine.running(STUBBORN)
    ours = fork_server_and_supervisor(machine)
    machine.crash()
    for process in ours:
        process.kill()
    eventually(lambda: not survivors(ours))
    assert processes_in(scratch)
    machine.start()
    assert machine.server.result(token).kind == "lost"
    assert processes_in(scratch) == []


def test_a_killed_fork_server_costs_no_job(machine):
    machine.start()
    token, scratch = machine.running(WAITER)
    fork_server, _ = fork_server_and_supervisor(machine)
    fork_server.kill()
    eventually(lambda: not survivors([fork_server]))
    assert machine.server.output(machine.shell("echo next")) == "next\n"
    release(scratch)
    assert machine.server.result(token).exit_code == 4


def test_running_out_of_room_is_the_machines_fault(machine):
    machine.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
    big_input = machine.launch("/bin/true", files=[machine.server.offer("big", bytes(2**21))])
    big_output = machine.shell("yes")
    for token, kind in ((big_input, "failed"), (big_output, "lost")):
        result = machine.server.result(token)
        assert (result.kind, result.hold_code) == (kind, None)
        assert "File too large" in result.message


def test_a_result_outlasts_an_outage_which_is_logged_once(machine):
    machine.start()
    token, scratch = machine.running(WAITER)
    machine.server.is_down = True
    machine.server.call_in()
    release(scratch)
    machine.server.wait_for(lambda: machine.server.turned_away >= 3)
    machine.server.is_down = False
    assert machine.server.output(token) == "done\n"
    assert machine.log().count("Cannot reach") == 1


def test_an_interrupted_agent_says_it_is_leaving_and_lets_jobs_run_on(machine):
    machine.start()
    token, scratch = machine.running(WAITER)
    machine.server.downloads_allowed.clear()
    unstarted = machine.launch("/bin/true", files=[machine.server.offer("big", b"slow")])
    eventually(lambda: any(machine.scratch.glob("*/big")))
    machine.agent.send_signal(signal.SIGINT)
    assert machine.agent.wait(PATIENCE) == 0
    assert machine.server.reports[-1].leaving
    assert machine.server.runs[token].state == "running"
    assert machine.server.runs[unstarted].result.kind == "lost"
    assert not machine.start().leaving
    release(scratch)
    assert machine.server.result(token).exit_code == 4


def test_stop_jobs_on_exit_asks_first_and_then_kills(machine):
    machine.start("--stop-jobs-on-exit")
    polite, _ = machine.running(f"trap 'echo saved; exit' TERM; {WAITER}")
    stubborn, scratch = machine.running(STUBBORN)
    machine.stop()
    last = machine.server.reports[-1]
    assert last.leaving
    assert [run.result.kind for run in last.runs] == ["stopped", "stopped"]
    assert machine.server.output(polite) == "saved\n"
    assert machine.server.output(stubborn) == "begun\n"
    assert processes_in(scratch) == []
    eventually(lambda: not machine.helpers())


def test_jobs_stopped_during_an_outage_are_reported_at_the_next_start(machine):
    machine.start()
    token, _ = machine.running(f"echo begun; {WAITER}")
    machine.crash()
    machine.server.is_down = True
    machine.agent = machine.spawn("--stop-jobs-on-exit")
    eventually(lambda: "Cannot reach" in machine.log())
    machine.stop()
    machine.server.is_down = False
    machine.start()
    assert machine.server.result(token).kind == "stopped"
    assert machine.server.output(token) == "begun\n"


def test_the_agent_leaves_when_its_parent_is_gone(machine):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        machine.start("--parent-pid", str(parent.pid))
    assert machine.agent.wait(PATIENCE) == 0
    assert machine.server.reports[-1].leaving
