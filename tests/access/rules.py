"""Who may do what. Every route needs a rule here, and in the API every method of it.

`~` is the pool `main`, and a {name} is a key of `World.names`. The jobs are Ann's, the owner.
A rule's request must be sound: for those whom it names it has to succeed.
"""

from dataclasses import dataclass, field
from functools import partial

from tests.access.world import PASSWORD, sha256
from tests.support.mirrors import COLLECTOR, id_token

ADMINS = frozenset({"admin"})
OWNER_ALONE = frozenset({"owner"})
OWNER = OWNER_ALONE | ADMINS
USERS = OWNER | {"other"}
ITS_AGENT = frozenset({"agent"})
AGENTS = ITS_AGENT | {"other agent"}
JOINER = frozenset({"joiner"})  # has a join token
# The muddler shows an admin's session to the API, and an admin's token to the pages.
ANYONE = USERS | AGENTS | JOINER | {"stranger", "muddler"}


@dataclass(frozen=True)
class Rule:
    method: str
    who: frozenset
    path: str
    body: dict | bytes = field(default_factory=dict)
    writes: bool = False  # whether it must change something, or else must not
    reviewed: str = ""  # the hidden field with which a form's second step confirms the first
    status: int = 0  # if success is not below 400
    shows: str = ""  # a planted secret that those allowed must see
    is_json: bool = False  # for a page
    skips: bool = False  # others' jobs are left out, with no refusal


get = partial(Rule, "GET")
ask = partial(Rule, "POST")
post, put, patch, delete = (
    partial(Rule, it, writes=True) for it in ("POST", "PUT", "PATCH", "DELETE")
)

JOB = {"text": "executable = /bin/true\nqueue"}
FORM = JOB | {"nonce": "1", "edited_last": "text"}
NEW_PASSWORD = {"present": PASSWORD, "password": "staple gun kit", "again": "staple gun kit"}
WINDOW = {"starts_at": "{day}T10:00", "ends_at": "{day}T11:00", "reason": "Fans"}
WINDOW |= {"assumed_minutes": 60}
ZONED_WINDOW = WINDOW | {"starts_at": "{day}T10:00Z", "ends_at": "{day}T11:00Z"}
RANK = {"changes": {"RANK": "3"}}
DUMP = {"name": "campus", "dumps": b'MyType = "Machine"\n', "files": b'MyType = "Machine"\n'}
TOKEN = {"collector": COLLECTOR, "token": id_token()}
LINK = "/pools/condor/connection"
HARDWARE = {"cpus": 4, "memory_mb": 8192, "disk_kb": 10**8, "arch": "X86_64", "opsys": "LINUX"}
HARDWARE |= {"opsys_name": "Debian", "opsys_major_version": 12}

PAGES = [
    # Getting in
    get(ANYONE, "/healthz"),
    get(ANYONE, "/sign-in/"),
    ask(ANYONE, "/sign-in/", {"username": "cy", "password": PASSWORD}),
    ask(ANYONE, "/sign-out/"),
    get(ANYONE, "/link/{link}/"),
    post(ANYONE, "/link/{link}/", NEW_PASSWORD),
    get(ANYONE, "/oidc/start/", status=404),  # off; test_single_sign_on.py turns it on
    get(ANYONE, "/oidc/callback/", status=404),
    # Accounts
    get(USERS, "/account/"),
    post(USERS, "/account/", NEW_PASSWORD),
    post(USERS, "/account/", {"name": "desktop"}),
    post(USERS, "/account/", {"email": "me@example.org"}),
    post(OWNER_ALONE, "/account/tokens/{token}/revoke/"),
    get(ADMINS, "/users/"),
    post(ADMINS, "/users/", {"username": "di"}),
    get(ADMINS, "/users/{cy}/"),
    post(ADMINS, "/users/{cy}/", {"is_admin": "on"}),
    post(ADMINS, "/users/{cy}/reset-password/"),
    post(ADMINS, "/users/{cy}/single-sign-on/", {"awaited": ""}),
    post(ADMINS, "/users/{cy}/deactivate/"),
    post(ADMINS, "/users/{gone}/reactivate/"),
    get(ADMINS, "/mail/"),
    post(USERS, "/mail/test/"),
    post(ADMINS, "/mail/retry/"),
    get(USERS, "/api/docs"),
    get(USERS, "/api/openapi.json"),
    get(ANYONE, "/api/", status=404),
    # The pool
    get(USERS, "/"),
    get(USERS, "~/"),
    get(USERS, "~/jump/?q=1"),
    get(USERS, "~/negotiator/"),
    post(ADMINS, "~/negotiator/run/"),
    get(ADMINS, "~/audit/"),
    get(ADMINS, "/imports/"),
    post(ADMINS, "/imports/", DUMP),
    get(ADMINS, "/imports/{import}/"),
    post(ADMINS, "/pools/old/delete/"),
    get(ADMINS, "/connect/"),
    post(ADMINS, "/connect/", TOKEN | {"name": "lab"}),
    get(ADMINS, f"{LINK}/"),
    post(ADMINS, f"{LINK}/", TOKEN | {"replace": ""}),
    post(ADMINS, f"{LINK}/", {"change": "", "refresh_seconds": 5, "history_days": 1}),
    post(ADMINS, f"{LINK}/", {"map": "", "user": "bob", "owner": "bob"}),
    post(ADMINS, f"{LINK}/actions/", {"allow": ""}),
    post(ADMINS, f"{LINK}/check/"),
    post(ADMINS, f"{LINK}/forget/", {"schedd": "gone.example.org"}),
    post(ADMINS, f"{LINK}/delete/"),
    # Jobs
    get(USERS, "~/jobs/?who=everyone&view=jobs"),
    get(USERS, "~/jobs/?who=everyone&open=1"),
    get(USERS, "~/jobs/holds/"),
    get(USERS, "~/jobs/1.0/"),
    get(USERS, "~/jobs/1.1/"),
    get(USERS, "~/jobs/1.2/"),
    get(USERS, "~/jobs/1.2/why/"),
    get(OWNER, "~/jobs/1.0/runs/{run}/stdout", shows="PLANTED_stdout"),
    get(OWNER, "~/jobs/1.0/files/{file}", shows="PLANTED_result"),
    post(OWNER, "~/jobs/1.0/discard/"),
    get(USERS, "~/jobs/edit/?who=everyone"),
    post(OWNER, "~/jobs/hold/", {"job": "1.2"}, skips=True),
    post(OWNER, "~/jobs/release/", {"job": "1.3"}, skips=True),
    post(OWNER, "~/jobs/remove/", {"job": "1.2", "apply": ""}, skips=True),
    post(OWNER, "~/jobs/prioritise/", {"job": "1.2", "priority": 5, "apply": ""}, skips=True),
    post(OWNER, "~/jobs/edit/", {"job": "1.2", "assignments": "A=1", "apply": ""}, skips=True),
    post(OWNER, "~/jobs/raise-memory/", {"job": "1.3", "memory_mb": 999, "apply": ""}, skips=True),
    # Submitting
    get(USERS, "~/submit/"),
    post(USERS, "~/submit/", FORM, reviewed="reviewed"),
    get(OWNER, "~/submit/?again=1", shows="PLANTED_comment"),
    get(OWNER, "~/submit/?again=1.2", shows="PLANTED_edit"),
    get(OWNER_ALONE, "~/submit/?template={template}", shows="PLANTED_comment"),
    ask(USERS, "~/submit/in-step/", FORM),
    ask(USERS, "~/submit/review/?again=1", FORM),
    get(USERS, "~/submit/templates/"),
    post(OWNER_ALONE, "~/submit/templates/{template}/", {"delete": ""}),
    # Shares
    get(USERS, "~/priorities/"),
    post(ADMINS, "~/priorities/", {"name": "ann", "factor": 5}),
    post(ADMINS, "~/priorities/?edit_group=physics", {"quota": "3", "based_on": "{policy}"}),
    get(ADMINS, "~/priorities/reset/"),
    post(ADMINS, "~/priorities/reset/"),
    get(USERS, "~/usage/"),
    # Machines
    get(USERS, "~/machines/"),
    get(USERS, "~/machines/node1/"),
    get(USERS, "~/retired-machines/"),
    get(USERS, "~/slots/"),
    get(USERS, "~/slots/slot1@node2/"),
    get(USERS, "~/slots/slot2@node1/"),
    post(ADMINS, "~/drain/node1/"),
    post(ADMINS, "~/resume/node3/"),
    get(ADMINS, "~/add-machine/"),
    post(ADMINS, "~/add-machine/", {"label": "rack", "hours": 24}),
    post(ADMINS, "~/join-tokens/{join}/revoke/"),
    post(ADMINS, "~/revoke/node2/"),
    post(ADMINS, "~/retire/node2/"),
    get(USERS, "~/machine-groups/"),
    get(ADMINS, "~/new-machine-group/"),
    post(
        ADMINS,
        "~/new-machine-group/",
        {"name": "n", "machines": "node2", "order": 0},
        reviewed="shown",
    ),
    get(ADMINS, "~/machine-groups/lab/"),
    post(ADMINS, "~/machine-groups/lab/", {"delete": ""}, reviewed="shown"),
    get(ADMINS, "~/drain-group/lab/"),
    post(ADMINS, "~/drain-group/lab/", {"reason": "Fans"}),
    post(ADMINS, "~/resume-group/attic/"),
    get(USERS, "~/leases/"),
    post(ADMINS, "~/leases/", {"hours": 12}),
    get(USERS, "~/maintenance/"),
    get(ADMINS, "~/maintenance/new/"),
    post(ADMINS, "~/maintenance/new/", WINDOW),
    get(ADMINS, "~/maintenance/{window}/"),
    post(ADMINS, "~/maintenance/{window}/", WINDOW),
    post(ADMINS, "~/maintenance/{window}/cancel/"),
    # Policy
    get(USERS, "~/policy/"),
    post(ADMINS, "~/policy/", {"RANK": "3", "based_on": "{policy}"}, reviewed="reviewed"),
    post(ADMINS, "~/policy/revisions/1/restore/", {"based_on": "{policy}", "confirmed": "on"}),
    get(USERS, "~/policy/export/"),
    get(ADMINS, "~/policy/import/"),
    post(ADMINS, "~/policy/import/", {"text": "RANK = 3"}, reviewed="reviewed"),
    get(USERS, "~/policy/recipes/"),
    get(ADMINS, "~/policy/recipes/fill-order/"),
    post(ADMINS, "~/policy/recipes/fill-order/", {"remove": ""}, reviewed="shown"),
    post(ADMINS, "~/holds/", {"username": "cy"}),
    post(ADMINS, "~/holds/{hold}/release/"),
    get(USERS, "~/editor/words/"),
    ask(
        USERS, "~/editor/check/", {"kind": "job", "texts": {"a": 'Environment=="K"'}}, is_json=True
    ),
    ask(ADMINS, "~/editor/check/", {"kind": "setting", "texts": {"RANK": "1"}}, is_json=True),
    get(USERS, "~/playground/?job=1.2&side=job&expr=Environment"),
    get(USERS, "~/playground/choices/?job=ann"),
    get(ADMINS, "~/simulations/"),
    post(ADMINS, "~/simulations/", {"settings": "RANK = 3", "hours": 1, "default_minutes": 5}),
    get(ADMINS, "~/simulations/{simulated}/"),
    post(ADMINS, "~/simulations/{simulating}/cancel/"),
]

API = [
    get(USERS, "/metrics"),
    # Accounts
    get(USERS, "/api/account"),
    put(USERS, "/api/account/password", NEW_PASSWORD),
    get(USERS, "/api/account/tokens"),
    post(USERS, "/api/account/tokens", {"name": "desktop"}),
    delete(OWNER_ALONE, "/api/account/tokens/{token}"),
    get(ADMINS, "/api/users"),
    post(ADMINS, "/api/users", {"username": "di"}),
    get(ADMINS, "/api/users/ann"),
    patch(ADMINS, "/api/users/ann", {"is_admin": True}),
    post(ADMINS, "/api/users/ann/reset-password"),
    put(ADMINS, "/api/users/ann/single-sign-on", {"awaited": True}),
    post(ADMINS, "/api/users/ann/deactivate"),
    post(ADMINS, "/api/users/gone/reactivate"),
    put(OWNER, "/api/mail/addresses/ann", {"email": "me@example.org"}),
    get(ADMINS, "/api/mail"),
    post(USERS, "/api/mail/test"),
    post(ADMINS, "/api/mail/retry"),
    # The pool
    get(USERS, "/api/pools"),
    get(USERS, "/api~/overview"),
    get(USERS, "/api~/attention"),
    get(USERS, "/api~/samples"),
    get(USERS, "/api~/cycles"),
    post(ADMINS, "/api~/cycles"),
    get(ADMINS, "/api/audit"),
    get(ADMINS, "/api/imports"),
    post(ADMINS, "/api/imports", DUMP),
    get(ADMINS, "/api/imports/{import}"),
    delete(ADMINS, "/api/pools/old"),
    # Jobs
    get(USERS, "/api~/jobs?state=all"),
    get(USERS, "/api~/job-batches"),
    get(USERS, "/api~/job-holds"),
    get(USERS, "/api~/jobs/1.2/events"),
    get(USERS, "/api~/jobs/1.0/attempts"),
    get(USERS, "/api~/jobs/1.2/why"),
    get(USERS, "/api~/jobs/1.1/placement"),
    get(USERS, "/api~/submissions/1/progress"),
    get(OWNER, "/api~/submissions/1/events"),
    get(OWNER, "/api~/jobs/1.0/outputs", shows="PLANTED_file"),
    delete(OWNER, "/api~/jobs/1.0/outputs"),
    get(OWNER, "/api~/jobs/1.0/files/{result}", shows="PLANTED_result"),
    get(OWNER, "/api~/jobs/1.1/output/stderr?follow=true", shows="PLANTED_stderr"),
    post(OWNER, "/api~/jobs/hold", {"jobs": ["1.2"]}, skips=True),
    post(OWNER, "/api~/jobs/hold", {"constraint": "ClusterId == 1"}, skips=True),
    post(OWNER, "/api~/jobs/release", {"constraint": "ClusterId == 1"}, skips=True),
    post(OWNER, "/api~/jobs/release", {"jobs": ["1.3"]}, skips=True),
    post(OWNER, "/api~/jobs/remove", {"constraint": "ClusterId == 1"}, skips=True),
    post(OWNER, "/api~/job-edits", {"jobs": ["1.2"], "assignments": ["A=1"]}, skips=True),
    post(OWNER, "/api~/job-holds/raise-memory", {"jobs": ["1.3"], "memory_mb": 999}, skips=True),
    # Submitting
    ask(USERS, "/api/uploads/missing", {"sha256": [sha256(b"new")]}),
    put(USERS, f"/api/uploads/{sha256(b'new')}", b"new"),
    post(USERS, "/api~/submissions", JOB),
    ask(USERS, "/api~/submissions/preview", JOB),
    get(OWNER, "/api~/again/1", shows="PLANTED_comment"),
    post(OWNER, "/api~/again/1.0", {"copy_inputs": True}),
    get(USERS, "/api/templates"),
    post(USERS, "/api/templates", JOB | {"name": "new"}),
    get(OWNER_ALONE, "/api/templates/{template}", shows="PLANTED_comment"),
    patch(OWNER_ALONE, "/api/templates/{template}", {"name": "new"}),
    delete(OWNER_ALONE, "/api/templates/{template}"),
    # Shares
    get(USERS, "/api~/submitters"),
    patch(ADMINS, "/api~/submitters/ann", {"factor": 5}),
    get(USERS, "/api~/submitters/ann/shares"),
    get(USERS, "/api~/submitters/ann/versus/cy"),
    post(ADMINS, "/api~/submitters/ann/reset-usage"),
    post(ADMINS, "/api~/reset-usage"),
    get(USERS, "/api~/accounting-groups"),
    get(USERS, "/api~/accounting-groups/physics/shares"),
    put(ADMINS, "/api~/accounting-groups/physics/quota", {"quota": "3"}),
    get(USERS, "/api~/usage"),
    get(USERS, "/api~/usage.csv"),
    # HTCondor pools
    post(ADMINS, "/api/connections", TOKEN | {"name": "lab"}),
    get(ADMINS, f"/api{LINK}"),
    patch(ADMINS, f"/api{LINK}", {"allows_actions": True}),
    delete(ADMINS, f"/api{LINK}"),
    put(ADMINS, f"/api{LINK}/token", TOKEN),
    post(ADMINS, f"/api{LINK}/check"),
    put(ADMINS, f"/api{LINK}/owners/bob", {"owner": "bob"}),
    delete(ADMINS, f"/api{LINK}/owners/cy"),
    delete(ADMINS, f"/api{LINK}/schedds/gone.example.org"),
    get(USERS, "/api/pools/condor/daemons"),
    # Machines
    get(USERS, "/api~/slots"),
    get(USERS, "/api~/slots/slot1@node2/why"),
    get(USERS, "/api~/machines"),
    get(USERS, "/api~/machines/node1"),
    get(USERS, "/api~/machines/node1/events"),
    get(USERS, "/api~/retired-machines"),
    post(ADMINS, "/api~/machines/node1/drain"),
    post(ADMINS, "/api~/machines/node3/resume"),
    post(ADMINS, "/api~/machines/node2/revoke"),
    post(ADMINS, "/api~/machines/node2/retire"),
    get(ADMINS, "/api~/join-tokens"),
    post(ADMINS, "/api~/join-tokens"),
    delete(ADMINS, "/api~/join-tokens/{join}"),
    get(USERS, "/api~/machine-groups"),
    get(USERS, "/api~/machine-groups/lab"),
    put(ADMINS, "/api~/machine-groups/lab", {"machines": ["node2"]}),
    delete(ADMINS, "/api~/machine-groups/lab"),
    post(ADMINS, "/api~/machine-groups/lab/drain"),
    post(ADMINS, "/api~/machine-groups/attic/resume"),
    get(USERS, "/api~/leases"),
    put(ADMINS, "/api~/leases", {"seconds": 43200}),
    Rule("DELETE", ADMINS, "/api~/leases/restore-wait"),
    get(USERS, "/api~/maintenance"),
    post(ADMINS, "/api~/maintenance", ZONED_WINDOW),
    patch(ADMINS, "/api~/maintenance/{window}", {"reason": "Fans"}),
    delete(ADMINS, "/api~/maintenance/{window}"),
    # Policy
    get(USERS, "/api~/policy"),
    post(ADMINS, "/api~/policy", RANK),
    post(ADMINS, "/api~/policy/preview", RANK),  # A preview settles usage, as a cycle does.
    get(USERS, "/api~/policy/effective"),
    get(USERS, "/api~/policy/machines"),
    get(USERS, "/api~/policy/revisions"),
    post(ADMINS, "/api~/policy/revisions/1/restore", {"confirmed": True}),
    post(ADMINS, "/api~/policy/import", {"text": "RANK = 3"}),
    get(USERS, "/api~/policy/export"),
    get(USERS, "/api~/recipes"),
    post(ADMINS, "/api~/recipes/short-lane/preview"),
    post(ADMINS, "/api~/recipes/short-lane", {"confirmed": True}),
    delete(ADMINS, "/api~/recipes/fill-order"),
    get(USERS, "/api~/holds"),
    post(ADMINS, "/api~/holds", {"username": "cy"}),
    delete(ADMINS, "/api~/holds/{hold}"),
    ask(ADMINS, "/api~/lint/settings", RANK),
    ask(USERS, "/api~/lint/expression", {"text": 'Environment == "K"', "side": "job"}),
    get(USERS, "/api~/vocabulary"),
    ask(USERS, "/api~/evaluations", {"expr": "Environment", "job": "1.2", "side": "job"}),
    get(ADMINS, "/api~/simulations"),
    post(ADMINS, "/api~/simulations", RANK | {"hours": 1}),
    get(ADMINS, "/api~/simulations/{simulated}"),
    post(ADMINS, "/api~/simulations/{simulating}/cancel"),
    # Agents
    post(JOINER, "/api/agent/join", {"name": "node9"}),
    get(AGENTS | JOINER, "/api/agent/package"),
    post(AGENTS, "/api/agent/report", {"hardware": HARDWARE, "readings": {}}),
    get(ITS_AGENT, "/api/agent/runs/{run_token}/files/{input}", shows="PLANTED_input"),
    put(ITS_AGENT, f"/api/agent/runs/{{run_token}}/files/{sha256(b'new')}", b"new"),
    put(ITS_AGENT, "/api/agent/runs/{run_token}/stdout", b"new"),
]

# Answered in front of Django.
LONG_POLL = get(AGENTS, "/api/agent/wait")
