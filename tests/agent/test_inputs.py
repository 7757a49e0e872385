import itertools

import pytest

from matchmaking.formats.protocol import InPlace
from poolweb.agent.chunks import CHUNK_BYTES
from tests.agent.fake_server import HANG_UP, refusal
from tests.agent.machine import eventually

MB = 2**20


def cached(machine):
    return {path.name for path in (machine.state / "cache").iterdir()}


def size_seen(machine, file):
    return int(machine.server.output(machine.shell(f"wc -c < {file.path}", files=[file])))


def test_jobs_that_start_together_share_one_fetch_and_each_may_spoil_its_copy(busy):
    file = busy.server.offer("together", b"shared\n")
    gate = busy.server.gate(file.sha256)
    tokens = [busy.shell("cat together; echo spoilt > together", files=[file]) for _ in range(10)]
    eventually(lambda: len([*busy.scratch.glob("*/together")]) == len(tokens))
    gate.set()
    busy.server.result(tokens[-1])
    tokens.append(busy.shell("cat together", files=[file]))
    assert {busy.server.output(token) for token in tokens} == {"shared\n"}
    assert busy.server.count(file.sha256) == 1


def test_when_the_job_that_was_fetching_is_removed_another_fetches(busy):
    file = busy.server.offer("data", b"handed on")
    gate = busy.server.gate(file.sha256)
    first = busy.shell("cat data", files=[file])
    busy.server.wait_for(lambda: busy.server.count(file.sha256))
    second = busy.shell("cat data", files=[file])
    busy.server.want(first, "kill")
    assert busy.server.result(first).kind == "stopped"
    gate.set()
    assert busy.server.output(second) == "handed on"


@pytest.mark.parametrize("damage", [b"", b"x" * 9, b"x" * 99, None])
def test_a_damaged_entry_is_fetched_again_once(busy, damage):
    content = f"{damage!r:.9}{len(damage or '')}".encode()
    file = busy.server.offer("data", content)
    size_seen(busy, file)
    entry = busy.state / "cache" / file.sha256
    entry.unlink()
    if damage is not None:
        entry.write_bytes(damage)
    tokens = [busy.shell("cat data", files=[file]) for _ in range(4)]
    assert {busy.server.output(token) for token in tokens} == {content.decode()}
    assert busy.server.count(file.sha256) == 2


def test_the_cache_outlives_the_agent_and_drops_what_was_used_longest_ago(machine):
    machine.start("--cache-size", "2")
    a, b, c = (machine.server.offer(name, name.encode() * MB) for name in "abc")
    huge = machine.server.offer("huge", bytes(3 * MB))
    for file in (a, b, a, huge):
        assert size_seen(machine, file) == file.size
    assert cached(machine) == {a.sha256, b.sha256}
    machine.crash()
    machine.start("--cache-size", "2")
    for file in (c, a):
        assert size_seen(machine, file) == MB
    assert cached(machine) == {a.sha256, c.sha256}
    assert machine.server.count(a.sha256) == 1
    files = [machine.server.offer(name, name.encode() * MB) for name in "defghi"]
    tokens = [machine.shell("cat ? | wc -c", files=[file]) for file in files]
    assert {int(machine.server.output(token)) for token in tokens} == {MB}
    assert len(cached(machine)) == 2


def test_a_fetch_outlasts_a_busy_server_a_dropped_connection_and_wrong_bytes(busy):
    file = busy.server.offer("data", b"at last")
    faults = [refusal(503, Retry_After="0"), HANG_UP, (200, b"at worst"), refusal(502)]
    busy.server.faults[file.sha256] = iter(faults)
    assert busy.server.output(busy.shell("cat data", files=[file])) == "at last"
    assert busy.server.count(file.sha256) == 5


def test_at_most_four_transfers_run_and_small_ones_pass_large_ones(machine):
    machine.start()
    server = machine.server
    large = [server.offer("data", bytes([n]) * 2 * CHUNK_BYTES) for n in range(5)]
    small = [server.offer("data", bytes([n])) for n in range(5)]
    gates = [server.gate(file.sha256) for file in large + small]
    tokens = [machine.shell("true", files=[file]) for file in large]
    server.wait_for(lambda: server.under_way == 3)
    assert server.output(machine.shell("echo passed")) == "passed\n"
    tokens += [machine.shell("true", files=[file]) for file in small]
    eventually(lambda: len([*machine.scratch.glob("*/data")]) == 10)
    server.wait_for(lambda: server.under_way == 4)
    server.next_report()
    assert server.most_under_way == 4
    for gate in gates:
        gate.set()
    assert {server.result(token).exit_code for token in tokens} == {0}


def test_a_transfer_that_alone_keeps_failing_is_given_up_but_a_busy_server_is_not(machine):
    server = machine.server
    server.report_seconds = 0.02
    machine.start()
    broken, slow = server.offer("broken", b"1"), server.offer("slow", b"2")
    server.faults[broken.sha256] = itertools.repeat(refusal(500, Retry_After="0"))
    server.faults[slow.sha256] = itertools.repeat(refusal(503, Retry_After="0"), 15)
    held, patient = (machine.shell("true", files=[file]) for file in (broken, slow))
    sending = machine.shell("printf 1 > out")
    assert server.result(held).hold_code == 13
    assert (server.result(sending).hold_code, server.result(sending).exit_code) == (12, 0)
    assert server.result(patient).exit_code == 0


def test_a_job_in_place_has_no_files_moved_but_its_streams(busy):
    file = busy.server.offer("data", b"stays")
    script = 'cd "$_CONDOR_SCRATCH_DIR"; ls; echo new > made; echo done'
    token = busy.shell(script, files=[file], in_place=InPlace(folder=str(busy.folder)))
    assert busy.server.output(token) == "done\n"
    assert busy.server.outputs(token) == {}
