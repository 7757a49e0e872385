"""No question that another user can ask has an answer that depends on a job's environment."""

import re

import pytest
from django.db import transaction
from django.test import Client

from matchmaking.models import Job, Pool
from matchmaking.services.accounts.users import token_create
from matchmaking.services.jobs.periodic_rules import periodic_rules_run
from tests.pages.reading import MAIN, as_user, words
from tests.support.pool import Node, cycle, job, submit

pytestmark = pytest.mark.usefixtures("clock")

API = f"/api{MAIN}"
SECRETS = ("PIN=100001", "PIN=900009 ZEBRA=1")
GUESSES = (
    'regexp("PIN=1", Environment)',
    'Environment == "PIN=100001"',
    'MY.ENVIRONMENT > "PIN=5"',
    "size(Environment) > 12",
    'regexp("PIN=1", eval(strcat("Envir", "onment")))',
    'regexp("PIN=1", MY["environment"])',
    'regexp("PIN=1", unparse(Environment))',
    'regexp("PIN=1", Alias)',
    "RequestMemory < 500000",
)
# The job itself reads its environment, in a request, a clause and an attribute.
READER = (
    "+Alias = Environment",
    "request_memory = int(substr(Environment, 4, 6))",
    'requirements = regexp("PIN=1", Environment) && Cpus > 99',
)
CLOCKS = re.compile(r"\d{10}(\.\d+)?|\d{4}-\d\d-\d\dT[\d:.+Z]+|\d+:\d\d(:\d\d)?|\d+ s\b|just now")


def questions():
    for guess in GUESSES:
        yield f"{API}/jobs", {"constraint": guess}
        yield f"{API}/job-batches", {"constraint": guess}
        yield f"{MAIN}/jobs/", {"who": "everyone", "view": "jobs", "constraint": guess}
        yield f"{MAIN}/playground/", {"job": "1.0", "side": "job", "expr": guess}
        yield f"POST {API}/evaluations", {"job": "1.0", "side": "job", "expr": guess}
        yield f"POST {API}/lint/expression", {"side": "job", "text": guess}
        yield f"POST {API}/jobs/hold", {"constraint": guess, "dry_run": True}
        yield (
            f"POST {API}/job-edits",
            {"constraint": guess, "assignments": ["A=1"], "dry_run": True},
        )
    for path in (f"{API}/jobs", f"{MAIN}/jobs/", f"{MAIN}/jump/"):
        yield path, {"who": "everyone", "q": "PIN=1"}
    for sort in ("Environment", "ad__Environment", "submission__source", "memory"):
        yield f"{API}/jobs", {"sort": sort}
    yield f"POST {API}/evaluations", {"job": "1.0", "slot": "node1", "expr": "TARGET"}
    for path in ("jobs", "jobs/1.0/why", "jobs/1.0/events", "vocabulary"):
        yield f"{API}/{path}", {}
    for path in ("jobs/1.0/", "jobs/1.0/why/", "editor/words/", "slots/slot1@node1/"):
        yield f"{MAIN}/{path}", {}
    yield f"{API}/slots/slot1@node1/why", {}


def answers(user, owner, secret, lines):
    """What the user is told about a pool in which the owner's job has that environment."""
    with transaction.atomic():
        Node(Pool.objects.get())
        submit(owner, f'environment = "{secret}"', *lines)
        cycle()
        token = token_create(user=user, name="laptop")
        page, api = as_user(user), Client(headers={"Authorization": f"Bearer {token}"})
        found = {}
        for path, values in questions():
            if path.startswith("POST"):
                answer = api.post(path.split()[1], values, "application/json")
            else:
                answer = (api if path.startswith(API) else page).get(path, values)
            assert answer.status_code == 200 or "sort" in values, (path, values, words(answer))
            text = re.sub(r'"(receipt|id)": ("[^"]*"|\d+)', "", words(answer))
            found[f"{path} {values}"] = CLOCKS.sub("", text)
        transaction.set_rollback(True)
    return found


@pytest.mark.parametrize("lines", [READER, READER[:2]], ids=["clause", "request"])
def test_two_environments_look_the_same_to_another_user(pool, ann, bob, lines):
    one, other = (answers(bob, ann, secret, lines) for secret in SECRETS)
    assert one == other


def test_the_same_questions_tell_the_owner_which_it_is(pool, ann):
    one, other = (answers(ann, ann, secret, READER) for secret in SECRETS)
    telling = [question for question in one if one[question] != other[question]]
    for guess in GUESSES:
        assert f"{API}/jobs {{'constraint': {guess!r}}}" in telling
    assert f"{API}/slots/slot1@node1/why {{}}" in telling


@pytest.mark.parametrize(
    "lines",
    [
        ['environment = "PIN=$$([100001+Missing])"'],
        [
            'environment = "PIN=100001"',
            "periodic_hold = true",
            "periodic_hold_reason = Environment",
        ],
    ],
)
def test_the_reason_for_a_hold_does_not_quote_it(pool, ann, node, lines):
    submit(ann, *lines)
    cycle()
    node.report()
    periodic_rules_run(pool_id=pool.pk)
    node.report()
    if node.runs:
        node.end("1.0", "stopped")
    held = job("1.0")
    assert held.status == Job.Status.HELD
    assert (
        "100001"
        not in f"{held.reason} {list(held.events.values())} {list(held.runs.values('stop_reason'))}"
    )
