import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from matchmaking.models import Job, Submission, Upload
from matchmaking.models.ads import job_ad
from matchmaking.models.files import content_path
from tests.pages.reading import HTMX, MAIN, as_user, error_beside, job_rows, value_of, words
from tests.support.pool import cycle, job

SUBMIT = f"{MAIN}/submit/"
USUAL = {"nonce": "n", "kind": "script", "script": "echo hi", "count": 1, "cores": 1}
USUAL |= {"memory": "128 MB", "priority": 0}


def send(user, **fields):
    return as_user(user).post(SUBMIT, USUAL | fields, follow=True)


def send_file(user, text, reviewed="", **uploads):
    inputs = [SimpleUploadedFile(name, content) for name, content in uploads.items()]
    fields = {"nonce": "n", "text": text, "inputs": inputs, "reviewed": reviewed}
    return as_user(user).post(SUBMIT, fields, follow=True)


def launch(node, name="1.0"):
    cycle()
    node.report()
    assert name in node.launches, job(name).reason
    return node.launches[name]


def contents(launched):
    return {each.path: content_path(each.sha256).read_bytes() for each in launched.files}


def test_every_field_reaches_the_jobs(ann, pool):
    fields = {"count": 2, "cores": 3, "memory": "1.5 gb", "priority": -4, "hold": "on"}
    response = send(ann, batch_name="$(HOME) #1 \\", requirements='Site == "$(x)"', **fields)
    assert "Submitted 2 jobs." in words(response)
    assert job_rows(response) == ["1.0", "1.1"]
    ad = job_ad(job("1.1"))
    names = ("RequestCpus", "RequestMemory", "JobPrio", "JobStatus", "JobBatchName")
    assert [ad.evaluate(name) for name in names] == [3, 1536, -4, Job.Status.HELD, "$(HOME) #1 \\"]
    assert 'Site == "$(x)"' in str(ad["Requirements"])


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("echo a\r\necho b", b"#!/bin/sh\necho a\necho b\n"),
        ("\r\n#!/bin/bash\r\necho é\r\n", "#!/bin/bash\necho é\n".encode()),
    ],
)
def test_a_typed_script_gets_unix_line_ends_and_an_interpreter(ann, node, typed, stored):
    send(ann, script=typed)
    assert contents(launch(node)) == {"script": stored}


def test_an_uploaded_program_arrives_unchanged_whatever_its_name(ann, node):
    send(ann, kind="program", program=SimpleUploadedFile("my $(tool), v2", b"\x7fELF\r\n"))
    assert contents(launch(node)) == {"my $(tool), v2": b"\x7fELF\r\n"}


def test_arguments_are_split_as_in_a_shell_and_only_the_process_number_is_filled_in(ann, node):
    typed = """in.$(Process) 'two words' "it's" '"' '' $HOME $(Cluster)"""
    send(ann, kind="path", path="/bin/echo", arguments=typed, count=2)
    launched = launch(node, "1.1")
    assert (launched.executable, launched.files) == ("/bin/echo", [])
    assert launched.arguments == ["in.1", "two words", "it's", '"', "", "$HOME", "$(Cluster)"]


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({"script": " "}, "script"),
        ({"kind": "program"}, "program"),
        ({"kind": "path", "path": "python3"}, "path"),
        ({"arguments": "'open"}, "arguments"),
        ({"count": 0}, "count"),
        ({"count": 10**9}, "count"),
        ({"memory": "lots"}, "memory"),
        ({"batch_name": "a\nqueue 5"}, "batch_name"),
        ({"requirements": "Cpus >"}, "requirements"),
    ],
)
def test_an_error_sits_beside_its_field_and_nothing_typed_is_lost(ann, pool, fields, blamed):
    response = send(ann, priority=77, **fields)
    assert error_beside(response, blamed)
    assert 'value="77"' in response.text
    assert not Submission.objects.exists()


def test_a_double_click_queues_once_but_a_changed_form_queues_again(ann, pool):
    send(ann)
    assert job_rows(send(ann)) == ["1.0"]
    assert job_rows(send(ann, script="echo changed")) == ["2.0"]
    assert job_rows(send(ann, nonce="another")) == ["3.0"]


def test_htmx_is_sent_on_to_the_new_jobs(ann, pool):
    response = as_user(ann).post(SUBMIT, USUAL, headers=HTMX)
    assert response["HX-Redirect"] == f"{MAIN}/jobs/?submission=1"


def test_a_pasted_submit_file_is_shown_first_and_then_queued_with_its_uploads(ann, node):
    text = "executable = run\r\ntransfer_input_files = empty\r\nargumnets = 5\r\nqueue"
    files = {"run": b"#!/bin/sh\n", "empty": b""}
    review = send_file(ann, text, **files)
    for said in ("argumnets", "1 job would be queued", "2 of 2 slots", "TARGET.Memory >="):
        assert said in words(review)
    assert (Submission.objects.count(), Upload.objects.count()) == (0, 0)
    fingerprint = value_of(review, "reviewed")
    assert "2 jobs would be queued" in words(send_file(ann, text + " 2", fingerprint, **files))
    send_file(ann, text, fingerprint, **files)
    assert contents(launch(node)) == files


def test_an_uploaded_submit_file_reads_its_items_among_the_uploads(ann, node):
    text = "executable = /bin/echo\r\nqueue arguments from lists/items\r\n"
    file = SimpleUploadedFile("mine.sub", text.encode("utf-16"))
    fields = {"nonce": "n", "file": file, "inputs": [SimpleUploadedFile("items", b"a\nb c\n")]}
    assert "/bin/echo b c" in words(as_user(ann).post(SUBMIT, fields))


def test_a_refused_file_stores_none_of_its_uploads(ann, pool):
    response = as_user(ann).post(SUBMIT, USUAL | {"count": 2_000_000})
    assert error_beside(response, "count")
    assert not Upload.objects.exists()


def test_a_refused_submit_file_is_kept_and_its_line_named(ann, pool):
    response = send_file(ann, "\nexecutable = forgotten\nqueue")
    assert "job.sub:2" in error_beside(response, "text")
    assert "\n\nexecutable = forgotten\nqueue</textarea>" in response.text
    assert not Submission.objects.exists()
