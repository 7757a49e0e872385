import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from matchmaking.formats.protocol import Hardware, Readings, Report
from matchmaking.models import JoinToken, Machine, Pool
from matchmaking.services.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    UnauthenticatedError,
)
from matchmaking.services.machines.enrolment import (
    TokenTerms,
    join_token_create,
    join_token_revoke,
    machine_authenticate,
    machine_join,
)
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.policy.edits import policy_apply
from matchmaking.services.runs.reports import machine_report
from matchmaking.services.upkeep import pool_tick
from tests.pages.reading import MAIN, as_user, secret_in, words
from tests.support.pool import cycle, job, submit

KEY = "ab" * 16


def ago(**span):
    return timezone.now() - timedelta(**span)


def token_for(admin, pool, **terms):
    return join_token_create(actor=admin, pool=pool, terms=TokenTerms(**terms))


def define(admin, pool, definition):
    group_change(actor=admin, pool=pool, name="lab", definition=definition, confirmed=True)


def fall_silent():
    Machine.objects.update(reported_at=ago(minutes=5), enrolled_at=ago(days=1))
    Pool.objects.update(ticking_since=ago(days=1))


def test_a_token_lasts_as_chosen_and_only_its_hash_is_kept(admin, pool):
    secret = token_for(admin, pool, hours=2)
    assert ago(minutes=-119) < JoinToken.objects.get().expires_at < ago(minutes=-120)
    credential = machine_join(join_token=secret, name="a", key=KEY)
    stored = str([*JoinToken.objects.values(), *Machine.objects.values()])
    assert not any(each in stored for each in (secret, credential, KEY))
    JoinToken.objects.update(expires_at=ago(seconds=1))
    with pytest.raises(UnauthenticatedError, match="expired"):
        machine_join(join_token=secret, name="b")


@pytest.mark.parametrize(
    "terms",
    [{"hours": 0}, {"hours": float("nan")}, {"hours": 1e9}, {"max_uses": 0}, {"label": "\0"}],
)
def test_unsound_terms_are_refused_by_name(admin, pool, terms):
    with pytest.raises(InvalidError) as refusal:
        token_for(admin, pool, **terms)
    assert [refusal.value.field] == list(terms)


def test_a_join_whose_reply_was_lost_is_repeated_without_a_second_use(admin, pool):
    secret = token_for(admin, pool, max_uses=1)
    credential = machine_join(join_token=secret, name="a", key=KEY)
    assert machine_join(join_token=secret, name="a", key=KEY) == credential
    assert JoinToken.objects.get().uses == 1
    for name, key in ("a", "cd" * 16), ("b", KEY):
        with pytest.raises(UnauthenticatedError, match="used up"):
            machine_join(join_token=secret, name=name, key=key)


def test_a_revoked_token_admits_nobody_even_if_renewed_and_its_machines_stay(admin, pool):
    secret = token_for(admin, pool)
    credential = machine_join(join_token=secret, name="a")
    join_token_revoke(actor=admin, pool=pool, number=JoinToken.objects.get().pk)
    join_token_create(actor=None, pool=pool, secret=secret)
    with pytest.raises(UnauthenticatedError, match="revoked"):
        machine_join(join_token=secret, name="b")
    assert machine_authenticate(credential)


def test_joiners_have_their_groups_policy_from_their_first_report(admin, ann, pool):
    define(admin, pool, GroupDefinition())
    policy_apply(actor=admin, pool=pool, changes={"START": "false"}, group="lab", confirmed=True)
    secret = token_for(admin, pool, group="lab")
    machine = machine_authenticate(machine_join(join_token=secret, name="a"))
    system = {"arch": "X86_64", "opsys": "LINUX", "opsys_name": "Debian", "opsys_major_version": 12}
    hardware = Hardware(cpus=2, memory_mb=4096, disk_kb=10**8, **system)
    machine_report(machine=machine, report=Report(hardware=hardware, readings=Readings()))
    submit(ann)
    assert (machine.slots.count(), cycle().matches) == (1, 0)
    define(admin, pool, GroupDefinition())
    assert cycle().matches == 1


def test_a_groups_token_never_admits_a_machine_outside_the_group(admin, pool):
    define(admin, pool, GroupDefinition())
    secret = token_for(admin, pool, group="lab")
    define(admin, pool, GroupDefinition(constraint="DetectedCpus > 8"))
    with pytest.raises(ForbiddenError, match="constraint"):
        machine_join(join_token=secret, name="a")
    with pytest.raises(InvalidError, match="constraint"):
        token_for(admin, pool, group="lab")
    define(admin, pool, None)
    with pytest.raises(UnauthenticatedError):
        machine_join(join_token=secret, name="a")


@pytest.mark.django_db(transaction=True)
def test_machines_that_join_at_once_neither_pass_the_limit_nor_share_a_name(admin, pool):
    if connection.vendor == "sqlite":
        pytest.skip("the tests' SQLite database takes one writer")
    define(admin, pool, GroupDefinition())
    secret = token_for(admin, pool, max_uses=10, group="lab")

    def join(number):
        try:
            return machine_join(join_token=secret, name=f"n{number // 2}", key=f"{number:032x}")
        except (ConflictError, UnauthenticatedError):
            return None
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as threads:
        credentials = list(filter(None, threads.map(join, range(32))))
    names = sorted(machine_authenticate(each).name for each in credentials)
    assert len(set(names)) == len(names) == JoinToken.objects.get().uses == 10
    assert pool.machine_groups.get().members == names


def test_a_reimaged_machine_gets_its_name_and_history_back(admin, pool, node):
    fall_silent()
    credential = machine_join(join_token=token_for(admin, pool), name="node1")
    assert machine_authenticate(credential) == node.machine
    assert [each.kind for each in node.machine.events.all()] == ["rejoined", "joined"]
    assert machine_authenticate(node.credential) is None
    with pytest.raises(UnauthenticatedError):
        node.report()


@pytest.mark.parametrize("life", ["reporting", "restarting", "just joined", "server was down"])
@pytest.mark.parametrize("name", ["node1", "NODE1"])
def test_a_token_cannot_take_over_a_machine_that_may_be_alive(admin, pool, node, life, name):
    secret = token_for(admin, pool)
    fall_silent()
    if life == "just joined":
        node.credential = machine_join(join_token=secret, name="node1")
    elif life == "server was down":
        Pool.objects.update(ticking_since=timezone.now())
    else:
        node.report(leaving=life == "restarting")
    with pytest.raises(ConflictError, match="node1 is in the pool"):
        machine_join(join_token=secret, name=name)
    assert machine_authenticate(node.credential)


def test_the_name_of_a_silent_machine_with_jobs_is_free_after_their_lease(admin, ann, pool, node):
    submit(ann)
    cycle()
    node.report()
    fall_silent()
    secret = token_for(admin, pool)
    with pytest.raises(ConflictError, match="lease"):
        machine_join(join_token=secret, name="node1")
    Machine.objects.update(lease_until=ago(hours=1))
    pool_tick(pool_id=pool.pk)
    assert machine_join(join_token=secret, name="node1")
    assert not job("1.0").runs.filter(ended_at=None)


def test_the_page_lists_a_token_with_its_last_use_and_revokes_it(admin, ann, pool):
    client, terms = as_user(admin), {"label": "rack 3", "hours": 1, "max_uses": 5}
    command = secret_in(client.post(f"{MAIN}/add-machine/", terms))
    secret = command.partition("POOLWEB_JOIN_TOKEN=")[2].split()[0]
    machine_join(join_token=secret, name="n7")
    listed = words(client.get(f"{MAIN}/add-machine/"))
    assert "rack 3 Open 1 of 5 n7" in listed
    assert secret not in listed
    revoke = f"{MAIN}/join-tokens/{JoinToken.objects.get().pk}/revoke/"
    assert as_user(ann).post(revoke).status_code == 403
    assert as_user(ann).get(f"{MAIN}/add-machine/").status_code == 403
    assert "rack 3 Revoked" in words(client.post(revoke, follow=True))


@pytest.mark.parametrize(
    ("public_url", "advice"),
    [
        ("", "POOLWEB_PUBLIC_URL=http://"),
        ("http://localhost:{port}", "POOLWEB_PUBLIC_URL=http://"),
        ("http://pool.example:{port}", "POOLWEB_PUBLIC_URL=http://pool.example:"),
        ("https://pool.example", None),
    ],
)
def test_a_server_on_loopback_gives_a_command_only_behind_a_proxy(
    admin, pool, settings, public_url, advice
):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        settings.PUBLIC_URL = public_url.format(port=port)
        local = {"SERVER_PORT": str(port), "HTTP_HOST": f"127.0.0.1:{port}"}
        text = words(as_user(admin).post(f"{MAIN}/add-machine/", {"hours": 1}, **local))
    assert ("POOLWEB_JOIN_TOKEN=" in text) == JoinToken.objects.exists() == (advice is None)
    if advice:
        assert advice in text
        assert f"poolweb up --host 0.0.0.0 --port {port}" in text


def test_the_page_that_adds_a_user_says_whose_rights_jobs_have(admin, pool):
    text = words(as_user(admin).get("/users/"))
    assert "cannot switch accounts" in text
    assert "every job has the rights of the person who started that agent" in text
