import hashlib

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from matchmaking.formats.submit import Entry, Manifest, job_arguments
from matchmaking.models import Upload
from matchmaking.models.ads import job_ad
from matchmaking.services.jobs.actions import job_remove
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.submit.submissions import SubmitRequest, submission_create
from matchmaking.services.submit.uploads import upload_store, uploads_collect
from tests.pages.reading import MAIN, as_user, value_of, words
from tests.support.api import script_of
from tests.support.pool import act, job, submit

FILES = {"run.sh": b"#!/bin/sh\n", "data/a": b"A", "data/deep/b": b"B", "rows": b"x\ny z\n"}
TEXT = """\
# Tides
executable = run.sh
arguments = "$(Process) '$(row)' $(tag)"
environment = "LAB=$ENV(LAB)"
transfer_input_files = data
queue row from rows
"""


def sha(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def batch(ann, pool):
    """As the command line sends it: with folders, a variable and an override."""
    entries = {f"/home/ann/{n}": Entry(size=len(c), sha256=sha(c)) for n, c in FILES.items()}
    entries |= {f"/home/ann{each}": Entry(is_dir=True) for each in ("", "/data", "/data/deep")}
    manifest = Manifest(folder="/home/ann", entries=entries, variables={"LAB": "tides"})
    attached = {sha(content): lambda content=content: [content] for content in FILES.values()}
    request = SubmitRequest(TEXT, manifest, overrides={"tag": "t"}, attached=attached)
    return submission_create(actor=ann, pool=pool, request=request).submission


def again(user, name, **body):
    return script_of(user).post(f"/api/pools/main/again/{name}", body, "application/json")


def essence(name):
    found = job(name)
    files = sorted((each["path"], each["sha256"], each["role"]) for each in found.input_files)
    return job_arguments(job_ad(found)), job_ad(found)["Environment"], files


def test_a_whole_submission_runs_again_as_it_was_sent(ann, batch):
    assert again(ann, "1").json()["jobs"] == 2
    assert [essence("2.0"), essence("2.1")] == [essence("1.0"), essence("1.1")]


def test_one_job_runs_again_with_its_own_arguments_and_its_edits(ann, batch):
    act(jobs_edit, ann, "1.1", assignments=["RequestMemory=3000"])
    assert again(ann, "1.1").json()["jobs"] == 1
    assert essence("2.0") == essence("1.1")
    assert essence("2.0")[0] == ["1", "y z", "t"]
    assert job_ad(job("2.0"))["RequestMemory"] == 3000


@pytest.mark.parametrize(
    "lines",
    [
        ['requirements = Site == "$(DOLLAR)(x)" || HasAvx', "request_cpus = 2", "rank = Mips"],
        ["request_scope = socket", "request_disk = 2 GB", "priority = -3", "request_foo = 2"],
        ["request_gpus = 1", "gpus_minimum_memory = 8G", "max_retries = 2", "kill_sig = 2"],
        ["periodic_hold = ImageSize > 5", 'periodic_hold_reason = "big"', 'batch_name = "a b"'],
        ['transfer_output_files = ""', 'transfer_output_remaps = "a = b; c = d"', "output = o"],
        ['+JobPlatform = "OSX arm64"', '+Note = "a\\"b"', "concurrency_limits = db:2"],
        [
            "notification = error",
            "request_scope = machine",
            "nice_user = false",
            "input = /dev/null",
        ],
    ],
)
def test_a_job_written_as_a_file_has_the_same_ad(ann, pool, lines):
    submit(ann, *lines)
    assert again(ann, "1.0").status_code == 200
    first, second = (job_ad(job(name)).to_json() for name in ("1.0", "2.0"))
    for ad in (first, second):
        for name in ("ClusterId", "QDate", "EnteredCurrentStatus", "GlobalJobId"):
            ad.pop(name, None)
        ad["Requirements"] = sorted(
            ad["Requirements"].strip("/").removeprefix("Expr").split(" && ")
        )
    assert second == first


def test_lost_inputs_are_named_and_never_silently_left_out(ann, bob, batch):
    act(job_remove, ann, "1")
    Upload.objects.filter(sha256=sha(b"B")).update(kept_until=timezone.now())
    uploads_collect(Upload.objects.all())
    upload_store(user=bob, chunks=[b"B"], sha256=sha(b"B"), size=1)
    client, url = as_user(ann), f"{MAIN}/submit/?again=1"
    page = client.get(url)
    assert "No longer stored: data/deep/b" in words(page)
    assert "data/deep/b was not sent" in again(ann, "1").json()["error"]

    def send(**fields):
        form = {"nonce": "n", "text": page.context["form"].submit_file}
        return client.post(url, form | fields | {"inputs": [SimpleUploadedFile("b", b"B")]})

    send(reviewed=value_of(send(), "reviewed"))
    assert essence("2.1") == essence("1.1")


def test_anothers_job_is_for_admins_and_its_files_go_only_when_asked(admin, bob, batch):
    assert as_user(bob).get(f"{MAIN}/submit/?again=1.0").status_code == 403
    assert again(bob, "1.0", copy_inputs=True).status_code == 403
    assert "It belongs to ann" in words(as_user(admin).get(f"{MAIN}/submit/?again=1.0"))
    assert again(admin, "1.0").status_code == 400
    assert not admin.uploads.exists()
    again(admin, "1.0", copy_inputs=True)
    assert (job("2.0").submission.user, essence("2.0")) == (admin, essence("1.0"))
    assert admin.uploads.count() == 3


def test_a_typed_script_comes_back_in_its_box(ann, pool):
    as_user(ann).post(f"{MAIN}/submit/", {"nonce": "n", "kind": "script", "script": "echo tides"})
    assert "#!/bin/sh\necho tides" in as_user(ann).get(f"{MAIN}/submit/?again=1.0").text
