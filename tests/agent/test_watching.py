import itertools

from poolweb.agent.chunks import CHUNK_BYTES
from tests.agent.fake_server import refusal
from tests.agent.machine import AWAIT_RELEASE, release

TALKER = f"echo one; echo oops >&2; touch ready; {AWAIT_RELEASE}; echo two"


def pieces(server, token):
    sent = (piece for piece in server.transfers if (piece.token, piece.name) == (token, "stdout"))
    return [(piece.offset, piece.size) for piece in sent]


def wait_for_streams(server, token, **expected):
    server.wait_for(lambda: server.streams.get(token) == expected)


def test_an_unwatched_job_sends_its_streams_once_at_the_end(busy):
    token, scratch = busy.running(TALKER)
    busy.server.next_report()
    release(scratch)
    assert busy.server.output(token) == "one\ntwo\n"
    assert pieces(busy.server, token) == [(0, 8)]


def test_a_watched_job_sends_only_what_is_new(busy):
    token, scratch = busy.running(f"{TALKER}; rm release; {AWAIT_RELEASE}; echo three")
    busy.server.follow(token)
    wait_for_streams(busy.server, token, stdout=b"one\n", stderr=b"oops\n")
    release(scratch)
    wait_for_streams(busy.server, token, stdout=b"one\ntwo\n", stderr=b"oops\n")
    release(scratch)
    assert busy.server.output(token) == "one\ntwo\nthree\n"
    assert pieces(busy.server, token) == [(0, 4), (4, 4), (8, 6)]


def test_a_long_stream_is_caught_up_with_in_small_pieces(busy):
    size = 2 * CHUNK_BYTES + 1
    token, scratch = busy.running(f"head -c {size} /dev/zero; touch ready; {AWAIT_RELEASE}")
    busy.server.follow(token)
    wait_for_streams(busy.server, token, stdout=bytes(size))
    release(scratch)
    assert len(busy.server.output(token)) == size
    assert max(size for _, size in pieces(busy.server, token)) == CHUNK_BYTES


def test_a_stream_that_the_server_lost_is_sent_again_from_the_start(busy):
    token, scratch = busy.running(TALKER)
    busy.server.follow(token)
    wait_for_streams(busy.server, token, stdout=b"one\n", stderr=b"oops\n")
    del busy.server.streams[token]["stdout"]
    release(scratch)
    assert busy.server.output(token) == "one\ntwo\n"
    assert pieces(busy.server, token) == [(0, 4), (4, 4), (0, 8)]


def test_a_stream_that_finds_no_room_holds_the_job_and_spares_the_other(machine):
    machine.start()
    machine.server.faults["stdout"] = itertools.repeat(refusal(413, "Your storage is full."))
    token, scratch = machine.running(f"{TALKER}; exit 3")
    machine.server.follow(token)
    wait_for_streams(machine.server, token, stderr=b"oops\n")
    release(scratch)
    result = machine.server.result(token)
    assert (result.kind, result.hold_code, result.exit_code) == ("failed", 12, 3)
    assert "stdout could be stored (Your storage is full)" in result.message
