"""No way in lets a user set Owner, another's group, or what the server keeps."""

import pytest

from matchmaking.engine.jobs.admission import KEPT_BY_SERVER
from matchmaking.engine.negotiation.accounts import Accounts
from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import Manifest
from matchmaking.models import Job, Slot
from matchmaking.models.ads import job_ad
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.constraints import STATE_COLUMNS
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.submit.submissions import SubmitRequest, submission_create
from tests.pages.reading import MAIN, as_user, words
from tests.support.api import post, script_of
from tests.support.pool import cycle, job, set_policy, submit

KEPT = "is kept by the server"
# A user's own choice, or a first estimate that the machine's measurement replaces.
LEFT_TO_USERS = {"jobprio", "memoryusage", "imagesize", "residentsetsize", "diskusage"}


def submit_text(user, pool, text, **overrides):
    text = f"executable = /bin/true\n{text}"
    request = SubmitRequest(text, Manifest.of_uploads({}), overrides=overrides)
    return submission_create(actor=user, pool=pool, request=request)


def edit(user, pool, *assignments):
    return jobs_edit(actor=user, pool=pool, jobs=Job.objects.all(), assignments=assignments)


def test_the_list_has_all_that_the_server_and_the_negotiator_write(ann, node, monkeypatch):
    written, attributes = set(STATE_COLUMNS), Accounts.attributes

    def noting(self, submitter, prefix):
        for side in ("submitter", "remote"):
            written.update(attributes(self, submitter, side))
        return attributes(self, submitter, prefix)

    monkeypatch.setattr(Accounts, "attributes", noting)
    submit(ann, "+ExpectedRuntime = 5")
    cycle()
    claim = next(slot.claim for slot in Slot.objects.all() if slot.claim)
    written |= {name.lower() for name in claim if name.startswith("Remote")}
    assert {"submittergroup", "remoteuserprio", "remoteowner"} < written
    assert written - KEPT_BY_SERVER == LEFT_TO_USERS


def test_each_kept_attribute_is_refused_at_submit_and_in_an_edit(ann, pool):
    submit(ann)
    for name in KEPT_BY_SERVER:
        with pytest.raises(FormatError, match=KEPT):
            submit(ann, f'+{name.title()} = "bob"')
        with pytest.raises(InvalidError, match=KEPT):
            edit(ann, pool, f' {name.upper()}\t= "bob"')


def test_no_spelling_in_a_submit_file_sets_one(ann, pool):
    texts = [
        'MY.NAME = "bob"\nqueue',
        'my.NAME="bob"\nqueue',
        '+NAME @=end\n"bob"\n@end\nqueue',
        '+NAME = strcat("b", "ob")\nqueue',
        'queue\n+NAME = "bob"\nqueue',
        '+NAME = "bob"\nqueue\n+NAME =\nqueue',
        '+NAME = "bob"\nqueue\n+NAME = undefined\nqueue',
        'if true\n+NAME = "bob"\nendif\nqueue',
        '+\\\nNAME = "bob"\nqueue',
        'x = NAME\n+$(x) = "bob"\nqueue',
        'x = +NAME\n$(x) = "bob"\nqueue',
        '+NAME = "$(who)"\nqueue who in ann bob',
        'queue MY.NAME from (\n"bob"\n)',
        'queue +NAME from (\n"bob"\n)',
        'queue x, my.NAME from (\n1 "bob"\n)',
        "+'NAME' = \"bob\"\nqueue",
        '+"NAME" = "bob"\nqueue',
        '+MY.NAME = "bob"\nqueue',
        '+ NAME = "bob"\nqueue',
        '+A = 1; NAME = "bob"\nqueue',
        '+A = 1]; [NAME = "bob"\nqueue',
        '+A = 1\r+NAME = "bob"\nqueue',
        'NAME = "bob"\nqueue',
    ]
    for name in ("Owner", "oSuSeR", "ReservedSlot", "SubmitterGroup"):
        attempts = [(text.replace("NAME", name), {}) for text in texts]
        attempts += [("queue", {prefix + name: '"bob"'}) for prefix in ("+", "MY.", " +")]
        for text, overrides in attempts:
            try:
                receipt = submit_text(ann, pool, text, **overrides)
            except FormatError:
                continue
            for each in receipt.submission.jobs.all():
                assert job_ad(each).evaluate(name) != "bob", text
    assert {job_ad(each)["Owner"] for each in Job.objects.all()} == {"ann"}


def test_no_spelling_in_an_edit_sets_one(ann, pool):
    submit(ann)
    for name in ("MY.Owner", "+Owner", "'Owner'", '"Owner"', "A=1;Owner", "A=1\nOwner", "Owner\0"):
        with pytest.raises(InvalidError):
            edit(ann, pool, f'{name}="bob"')


def test_the_pages_the_api_and_running_again_refuse_alike(ann, pool):
    submit(ann)
    text, page, api = 'executable = /bin/true\n+Owner = "bob"\nqueue', as_user(ann), script_of(ann)
    assert KEPT in words(page.post(f"{MAIN}/submit/", {"nonce": "n", "text": text}))
    assert KEPT in post(api, f"/api{MAIN}/again/1.0", text=text).json()["error"]
    assert KEPT in post(api, f"/api{MAIN}/submissions", text=text).json()["error"]
    bulk = {"job": ["1"], "assignments": ['Owner="bob"']}
    assert KEPT in words(page.post(f"{MAIN}/jobs/edit/", bulk))

    form = {"nonce": "n", "kind": "script", "script": "true", "count": 1, "cores": 1, "priority": 0}
    for field in ("batch_name", "arguments", "requirements", "platform", "memory"):
        page.post(f"{MAIN}/submit/", form | {"nonce": field, field: '1\n+OsUser = "bob"'})
    page.post(f"{MAIN}/submit/", form | {"kind": "program", "program_name": "a\n"})
    assert not any("OsUser" in job_ad(each) for each in Job.objects.all())


def test_anothers_group_is_refused_however_it_is_named(admin, ann, pool):
    set_policy(admin, GROUP_NAMES="ours theirs", GROUP_USERS_ours="ann", GROUP_USERS_theirs="bob")
    submit(ann)
    accounts = ['"theirs.ann"', '"THEIRS"', '"bob"', '"ours.bob"', 'strcat("theirs", ".ann")']
    settings = [f"AccountingGroup = {each}" for each in accounts]
    settings += ['AcctGroup = "theirs"', 'acctgroupuser = "bob"', 'AcctGroup = strcat("theirs")']
    for setting in settings:
        with pytest.raises(InvalidError):
            edit(ann, pool, setting)
        for text in (f"+{setting}\nqueue", f"queue\nMY.{setting}\nqueue"):
            with pytest.raises(FormatError):
                submit_text(ann, pool, text)
    for text in (
        "accounting_group = $(Item)\nqueue in ours theirs",
        "queue accounting_group in ours theirs",
        "accounting_group = ours\nqueue\naccounting_group_user = bob\nqueue",
    ):
        with pytest.raises(FormatError):
            submit_text(ann, pool, text)
    submit(ann, "accounting_group = ours", '+AcctGroup = "theirs"')
    assert job_ad(job("2.0"))["AcctGroup"] == "ours"


def test_a_job_is_nice_only_while_it_is_charged_as_nice(ann, pool):
    submit_text(ann, pool, "nice_user = true\nqueue\nnice_user = false\nqueue")
    assert [job_ad(job(name))["NiceUser"] for name in ("1.0", "1.1")] == [True, False]
    edit(ann, pool, "AccountingGroup = undefined", "AcctGroup = undefined")
    assert job_ad(job("1.0"))["NiceUser"] is False
