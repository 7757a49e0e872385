"""What a submit says and stores when it is repeated, or when its server goes away."""

import hashlib
import json
import os
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from click.testing import CliRunner
from django.db import OperationalError

from matchmaking.formats.submit import Manifest
from matchmaking.models import Job, Pool
from matchmaking.models.files import content_path
from matchmaking.services.accounts.users import token_create
from matchmaking.services.errors import ConflictError, TooLargeError
from matchmaking.services.submit import submissions
from matchmaking.services.submit.submissions import SubmitRequest, submission_create
from matchmaking.services.submit.uploads import upload_store
from poolweb.cli import delivery, transfers
from poolweb.cli.submit import submit as submit_command

TEXT = "executable = /bin/true\ntransfer_executable = false\nqueue"
REQUEST = SubmitRequest(TEXT, Manifest.of_uploads({}), request_id="a")
DOWN = 503, {"error": "The server cannot use its database just now."}
NONE_MISSING = 200, {"sha256": []}
QUEUED = 200, {"cluster_id": 7, "jobs": 1, "warnings": []}


class Scripted(BaseHTTPRequestHandler):
    """Its last answer is also that to every later request."""

    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answers = self.server.answers
        status, body = answers.pop(0) if answers[1:] else answers[0]
        self.send_response_only(status)
        if status == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def submit_against(monkeypatch, tmp_path):
    """Returns the command's result and the bodies that it sent."""

    def run(*answers):
        with HTTPServer(("127.0.0.1", 0), Scripted) as server:
            server.answers, server.bodies = list(answers), []
            Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            env = {"POOLWEB_URL": f"http://127.0.0.1:{server.server_port}", "POOLWEB_TOKEN": "t"}
            result = CliRunner().invoke(submit_command, ["job.sub"], env=env)
            server.shutdown()
        return result, server.bodies

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transfers, "LONGEST_PAUSE", 0)
    (tmp_path / "job.sub").write_text(TEXT)
    return run


def test_the_command_outlasts_a_restart_with_one_request_id(submit_against):
    result, bodies = submit_against(DOWN, NONE_MISSING, *[DOWN] * 10, QUEUED)
    assert "1 job(s) submitted to cluster 7." in result.output
    ids = [body["request_id"] for body in bodies[2:]]
    assert ids == [ids[0]] * 11


def test_a_server_that_never_answered_is_not_waited_for(submit_against):
    result, bodies = submit_against(DOWN)
    assert (result.exit_code, len(bodies)) == (1, transfers.ATTEMPTS)
    assert result.output.endswith("Nothing was submitted.\n")


def test_a_command_that_gives_up_says_that_the_jobs_may_be_queued(submit_against, monkeypatch):
    monkeypatch.setattr(delivery, "PATIENCE_SECONDS", 0)
    result, _ = submit_against(NONE_MISSING, DOWN)
    assert result.exit_code == 1
    assert "may have been queued" in result.output


def test_a_database_that_is_away_is_a_503(client, ann, pool, monkeypatch):
    def fail(*_):
        raise OperationalError("the connection is closed")

    monkeypatch.setattr(submissions, "pool_locked", fail)
    headers = {"Authorization": f"Bearer {token_create(user=ann, name='t')}"}
    path = "/api/pools/main/submissions"
    response = client.post(path, {"text": TEXT}, "application/json", headers=headers)
    assert (response.status_code, response.json()) == DOWN


def test_a_request_id_that_is_reused_for_another_file_is_refused(ann, pool):
    submission_create(actor=ann, pool=pool, request=REQUEST)
    with pytest.raises(ConflictError, match="another submit file, queued as 1"):
        submission_create(actor=ann, pool=pool, request=replace(REQUEST, text=f"{TEXT} 2"))
    assert Job.objects.count() == 1


@pytest.mark.parametrize("finds_no_room", [False, True])
def test_a_try_that_is_overtaken_gets_the_others_receipt(ann, pool, monkeypatch, finds_no_room):
    reserve = submissions._cluster_id_reserve

    def no_room(*_):
        raise TooLargeError("The other try has taken the room.")

    def overtaken(pool):
        monkeypatch.setattr(submissions, "_cluster_id_reserve", reserve)
        submission_create(actor=ann, pool=pool, request=REQUEST)
        if finds_no_room:
            monkeypatch.setattr(submissions, "inputs_store", no_room)
        return reserve(pool)

    monkeypatch.setattr(submissions, "_cluster_id_reserve", overtaken)
    receipt = submission_create(actor=ann, pool=pool, request=REQUEST)
    assert receipt.submission.cluster_id == Pool.objects.get().last_cluster_id == 1
    assert Job.objects.count() == 1


def test_an_upload_and_its_new_folders_are_synced(ann, pool, settings, tmp_path, monkeypatch):
    settings.DATA_DIR, synced = tmp_path, set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    sha256 = hashlib.sha256(b"data").hexdigest()
    upload_store(user=ann, chunks=[b"data"], sha256=sha256, size=4)
    path = content_path(sha256)
    stored = [each for each in (path, *path.parents) if each.is_relative_to(tmp_path)]
    assert synced == {each.stat().st_ino for each in stored}


def test_a_submit_that_finds_its_users_line_full_waits(submit_against):
    result, bodies = submit_against(NONE_MISSING, (429, {"error": "Too many."}), QUEUED)
    assert result.exit_code == 0, result.output
    assert bodies[1] == bodies[2]
