"""Against a server that answers from a script, to have the faults that a real one seldom has."""

import hashlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from matchmaking.classad import ClassAd
from matchmaking.formats.job_records import JobOutput
from poolweb.cli import transfers
from poolweb.cli.client import RefusedError
from poolweb.cli.collector import Collector
from poolweb.cli.destinations import AsSubmitted
from poolweb.cli.progress import LARGE_BYTES, Progress

BUSY = (503, b'{"error": "Busy."}', {"Retry-After": "0"})
CUT_SHORT = (200, b"a longer start", {"Content-Length": "99"})
FILE = {"path": "a", "sha256": hashlib.sha256(b"good").hexdigest(), "size": 4, "executable": False}


def ok(body):
    return 200, body, {}


class Scripted(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body, headers = self.server.answers.pop(0)
        self.send_response_only(status)
        for header in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.do_GET()


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.answers, server.bodies = [], []
        Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("POOLWEB_DATA_DIR", str(tmp_path))
        monkeypatch.setenv("POOLWEB_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("POOLWEB_TOKEN", "token")
        monkeypatch.setattr(transfers, "LONGEST_PAUSE", 0)
        yield server
        server.shutdown()


@pytest.fixture
def transfer(scripted):
    return transfers.TransferClient("main", Progress())


@pytest.fixture
def bring(transfer, tmp_path):
    collector = Collector(transfer, AsSubmitted())

    def bring(name="1.0", out="/dev/null", run=1, **output):
        job = ClassAd({"Iwd": str(tmp_path), "Out": out})
        collector.bring(name, job, JobOutput(proc_id=0, status=4, run=run, **output))

    return bring


def test_a_download_outlasts_a_busy_server_a_cut_and_wrong_bytes(scripted, bring, tmp_path):
    scripted.answers += [BUSY, CUT_SHORT, ok(b"evil"), ok(b"good")]
    bring(files=[FILE])
    assert (tmp_path / "a").read_bytes() == b"good"


def test_bytes_that_never_match_their_hash_replace_nothing(scripted, bring, tmp_path, capsys):
    (tmp_path / "a").write_text("old")
    scripted.answers += [ok(b"evil")] * transfers.ATTEMPTS
    bring(files=[FILE])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert "Cannot fetch" in capsys.readouterr().err


def test_a_new_run_replaces_its_jobs_stream_but_not_another_jobs(scripted, bring, tmp_path):
    scripted.answers += [ok(b"a"), ok(b"b"), CUT_SHORT, ok(b"c"), ok(b"d")]
    for name, run in [("1.0", 1), ("1.0", 2), ("1.0", 2), ("1.1", 3), ("1.0", 4)]:
        bring(name, "out", run, stdout_size=1)
    assert (tmp_path / "out").read_text() == "bcd"


def test_nothing_is_written_for_a_job_that_ran_in_place(bring, tmp_path):
    (tmp_path / "out").write_text("its own")
    bring(out="out", ran_in_place=True, stdout_size=3)
    assert (tmp_path / "out").read_text() == "its own"


def test_a_large_upload_shows_progress_and_is_sent_again_whole(
    scripted, transfer, tmp_path, capsys
):
    (tmp_path / "big").write_bytes(bytes(LARGE_BYTES))
    scripted.answers += [BUSY, ok(b"{}")]
    transfer.upload(tmp_path / "big", "0" * 64)
    assert list(map(len, scripted.bodies)) == [LARGE_BYTES] * 2
    assert "Uploading big: 50% of 16 MB\n" in capsys.readouterr().err


def test_full_storage_is_said_and_not_tried_again(scripted, transfer, tmp_path):
    (tmp_path / "a").write_text("a")
    scripted.answers.append((413, b'{"error": "Your storage is full."}', {}))
    with pytest.raises(RefusedError, match="storage is full"):
        transfer.upload(tmp_path / "a", "0" * 64)
