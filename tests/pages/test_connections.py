"""Connecting to HTCondor, as far as it needs no daemon."""

import io
import json
import tarfile
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from matchmaking import bridge
from matchmaking.bridge import calls
from matchmaking.models import AuditRecord, Connection, Pool, Startd
from matchmaking.services.accounts import users as accounts
from matchmaking.services.backups.saving import backup_write
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.errors import ConflictError
from matchmaking.services.imports.run import imports_run
from matchmaking.services.mirror.chores import REST_WHILE_FILLING, mirror_chores_run
from matchmaking.services.mirror.connection_check import connection_check
from matchmaking.services.mirror.connections import connection_change
from matchmaking.services.mirror.jobs import jobs_store
from matchmaking.services.mirror.slots import slots_store
from matchmaking.services.pools import cycle_request, pool_locked
from tests.htcondor.acting import commands
from tests.pages.reading import as_user, words
from tests.support.mirrors import (
    COLLECTOR,
    SIGNATURE,
    id_token,
    job_ad,
    mirror_refresh,
    slot_ad,
    stand_in_mirror,
)

PAGE = "/pools/campus/connection/"
NEW = {"name": "campus", "collector": COLLECTOR, "token": id_token()}


@pytest.fixture(autouse=True)
def signed_in(client, admin, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    client.force_login(admin)


@pytest.fixture
def mirror(admin):
    return stand_in_mirror(admin, keeps_token=True)


def tokens_in(folder):
    return [path.read_text().strip() for path in folder.glob("htcondor/*/token")]


def test_the_token_is_in_one_private_file_and_nowhere_else(client, admin, tmp_path, caplog):
    bearer = {"Authorization": f"Bearer {accounts.token_create(user=admin, name='t')}"}
    newer = id_token(jti="2")
    answers = [
        client.post("/connect/", NEW | {"name": "bad name"}),
        client.post("/connect/", NEW, follow=True),
        client.post(PAGE, {"replace": "", "collector": "no/host", "token": newer}),
        client.post(PAGE, {"replace": "", "collector": COLLECTOR, "token": newer}, follow=True),
        client.post("/api/connections", NEW, "application/json", headers=bearer),
        client.post("/api/connections", {"token": newer}, "application/json", headers=bearer),
        client.get("/api/pools/campus/connection", headers=bearer),
        client.get("/pools/campus/audit/"),
    ]
    assert [each.status_code for each in answers] == [200, 200, 200, 200, 400, 400, 200, 200]
    rows = json.dumps([list(it.objects.values()) for it in apps.get_models()], default=repr)
    assert SIGNATURE not in "".join([rows, caplog.text, *(each.text for each in answers)])
    assert tokens_in(tmp_path) == [newer]
    assert (Connection.objects.get().tokens / "token").stat().st_mode & 0o077 == 0
    assert str(bridge.BridgeError(f"Bad {newer} here")) == "Bad [token] here"


@pytest.mark.django_db(transaction=True)
def test_a_backup_has_no_token_and_the_mirror_then_asks_for_it(mirror, tmp_path):
    backup_write(target=(saved := io.BytesIO()))
    with tarfile.open(fileobj=io.BytesIO(saved.getvalue())) as archive:
        contents = b"".join(archive.extractfile(each).read() for each in archive if each.isfile())
    assert b"poolweb@example.org" in contents
    assert SIGNATURE.encode() not in contents
    (mirror.connection.tokens / "token").unlink()
    mirror_refresh(mirror)
    assert all("give it again" in each.error for each in mirror.daemons.all())


@pytest.mark.parametrize(
    ("wrong", "sentence"),
    [
        ({"name": "main"}, "already a pool named main"),
        ({"collector": "cm:99999"}, "as a host, or as host:port"),
        ({"collector": "$(HOME)"}, "as a host, or as host:port"),
        ({"token": "hunter2"}, "not an IDTOKEN"),
        ({"token": id_token(sub=["x"])}, "not an IDTOKEN"),
        ({"token": id_token(sub="a\nALLOW_WRITE = *")}, "not an IDTOKEN"),
        ({"token": id_token(exp=86400)}, "expired on 1970-01-02"),
    ],
)
def test_a_wrong_form_says_why_and_keeps_nothing(client, tmp_path, wrong, sentence):
    assert sentence in client.post("/connect/", NEW | wrong).text
    assert (Connection.objects.count(), tokens_in(tmp_path)) == (0, [])


def test_without_the_package_the_page_and_the_check_name_the_extra(client, mirror, monkeypatch):
    monkeypatch.setattr(calls, "find_spec", lambda name: None)
    connection_check(mirror)
    for path in ("/connect/", PAGE):
        assert "poolweb[htcondor]" in client.get(path).text


def test_it_is_read_only_until_an_admin_allows_actions(client, mirror):
    assert "Connection page" in client.get("/pools/campus/submit/").text
    client.post(f"{PAGE}actions/", {"allow": ""})
    assert Pool.objects.get(name="campus").takes_actions
    client.post(f"{PAGE}actions/")
    assert not Pool.objects.get(name="campus").takes_actions
    deeds = AuditRecord.objects.values_list("action", flat=True)
    assert {"connection.allow", "connection.forbid"} < set(deeds)


def test_we_never_negotiate_for_it(mirror, admin):
    connection_change(actor=admin, pool=mirror, allows_actions=True)
    slots_store(mirror, [slot_ad("slot1@a")])
    jobs_store(mirror, "ap1", [job_ad()])
    cycle_request(mirror)
    cycle_run_wanted(pool_id=mirror.pk)
    assert (mirror.cycles.count(), mirror.jobs.get().status) == (0, 1)
    with pytest.raises(ConflictError, match="HTCondor runs the pool"), pool_locked(mirror.pk):
        pass


@pytest.mark.parametrize(
    ("owner", "sentence"),
    [
        ("ALICE", "already the owner of ann"),
        ("root", "other than root"),
        ("poolweb", "own identity"),
        ('x" || true', "without its domain"),
    ],
)
def test_an_owner_is_one_users_and_no_super_user(client, mirror, ann, bob, owner, sentence):
    client.post(PAGE, {"map": "", "user": "ann", "owner": "alice"})
    assert sentence in client.post(PAGE, {"map": "", "user": "bob", "owner": owner}).text
    assert [str(each) for each in mirror.owner_mappings.all()] == ["ann as alice"]


def test_old_data_are_marked_on_pages_and_in_their_refreshes(client, mirror, ann):
    now = timezone.now()
    mirror.daemons.update(read_at=now - timedelta(hours=5), due_at=now + timedelta(hours=1))
    assert "out of date" not in client.get("/pools/campus/").text
    mirror.daemons.filter(kind="schedd").update(due_at=now - timedelta(hours=1))
    client.force_login(ann)
    for path, headers in (("", {}), ("machines/", {"HX-Request": "true"}), ("policy/", {})):
        text = words(client.get(f"/pools/campus/{path}", headers=headers))
        assert "The jobs from schedd gone.example.org are 5 h" in text
    assert "is not being read" in client.get("/pools/campus/").text


def test_commands_warn_when_the_daemon_behind_their_list_is_late(mirror, ann, monkeypatch):
    poolweb, now = commands(ann, monkeypatch), timezone.now()
    mirror.daemons.update(read_at=now - timedelta(hours=5), due_at=now + timedelta(hours=1))
    mirror.daemons.filter(kind="schedd").update(error="No answer.")
    listed = poolweb("q", "--json")
    assert json.loads(listed.stdout) == []
    assert "out of date. The schedd gone.example.org was last read" in listed.stderr
    assert poolweb("status").stderr == ""
    mirror.daemons.update(error="No answer.")
    assert "The collector was last read" in poolweb("status").stderr


def test_a_slow_first_reading_does_not_put_off_the_first_sample(mirror):
    mirror.daemons.update(due_at=timezone.now() - timedelta(hours=1))
    assert mirror_chores_run(mirror) == REST_WHILE_FILLING


def test_an_admin_has_a_machine_that_refused_tried_again_at_once(client, mirror, ann):
    policy, later = "/pools/campus/policy/", timezone.now() + timedelta(hours=1)
    assert "Retry now" not in client.get(policy).text
    row = Startd.objects.create(
        pool=mirror, name="a", machine="a", result="refused", failures=9, due_at=later
    )
    assert "Retry now" in client.get(policy).text
    assert "Retry now" not in as_user(ann).get(policy).text
    assert client.post(f"{PAGE}check/", {"next": policy}).url == policy
    row.refresh_from_db()
    assert (row.result, row.failures, row.due_at < later) == ("pending", 0, True)


def test_disconnecting_deletes_the_token_and_the_copy(client, mirror, tmp_path):
    jobs_store(mirror, "ap1", [job_ad()])
    client.post(f"{PAGE}delete/")
    assert (client.get("/pools/campus/").status_code, tokens_in(tmp_path)) == (404, [])
    imports_run()
    assert not Pool.with_hidden.filter(pk=mirror.pk).exists()
