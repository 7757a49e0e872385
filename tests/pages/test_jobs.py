import pytest

from matchmaking.models import Job
from matchmaking.services.jobs.actions import job_hold
from tests.pages.reading import MAIN, as_user, job_rows, words
from tests.support.pool import act, cycle, job, set_policy, submit

JOBS = f"{MAIN}/jobs/"


def press(user, verb, *names, **fields):
    return as_user(user).post(f"{JOBS}{verb}/", {"job": names, **fields}, follow=True)


def statuses():
    return [each.get_status_display() for each in Job.objects.all()]


@pytest.fixture
def stdout(ann, node):
    """The file that holds the output of Ann's finished job 1.0."""
    submit(ann, "environment = KEY=hunter2", "# a private remark")
    cycle()
    node.report()
    node.end("1.0", exit_code=3)
    path = job("1.0").runs.last().stream_path("stdout")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("<html>the answer</html>")
    return path


def download_url(stream="stdout", name="1.0"):
    return f"{JOBS}{name}/runs/{job('1.0').runs.last().pk}/{stream}"


def test_the_list_opens_on_ones_own_jobs_and_filters_by_its_url(ann, bob, pool):
    submit(ann, count=2)
    submit(bob)
    act(job_hold, ann, "1.1")
    client = as_user(ann)
    assert job_rows(client.get(JOBS)) == ["1.0", "1.1"]
    assert job_rows(client.get(JOBS, {"who": "everyone"})) == ["2.0", "1.0", "1.1"]
    assert job_rows(client.get(JOBS, {"who": "everyone", "status": "idle"})) == ["2.0", "1.0"]
    assert job_rows(client.get(JOBS, {"submission": 2})) == ["2.0"]
    assert "All Idle 1 Running 0 Held 1" in words(client.get(JOBS))
    assert "None of your jobs matches." in words(client.get(JOBS, {"status": "running"}))


def test_paging_keeps_the_filter(ann, pool):
    submit(ann, count=52)
    client = as_user(ann)
    assert "status=idle&amp;page=2" in client.get(JOBS, {"view": "jobs", "status": "idle"}).text
    assert job_rows(client.get(JOBS, {"view": "jobs", "page": 2})) == ["1.50", "1.51"]
    assert job_rows(client.get(JOBS, {"view": "jobs", "page": 9}))[0] == "1.0"


def test_rows_say_why_a_job_waits_or_is_held(admin, ann, node):
    set_policy(admin, START="false")
    submit(ann, count=2)
    act(job_hold, ann, "1.1", reason="wrong input")
    cycle()
    text = words(as_user(ann).get(JOBS))
    assert job("1.0").wait.sentence
    assert job("1.0").wait.sentence in text
    assert "Held by ann: wrong input" in text


def test_buttons_are_offered_to_the_owner_and_admins_only(admin, ann, bob, pool):
    submit(ann)
    for url in (f"{JOBS}?submission=1", f"{JOBS}1.0/"):
        offered = [
            ">Hold<" in as_user(user).get(url).text.partition('class="selection"')[0]
            for user in (ann, admin, bob)
        ]
        assert offered == [True, True, False]


def test_hold_and_release_say_what_happened(admin, ann, pool):
    submit(ann, count=3)
    assert "Held 2 jobs." in words(press(ann, "hold", "1.0", "1.2"))
    assert statuses() == ["Held", "Idle", "Held"]
    assert "Released 2 jobs. 1 was not held." in words(press(admin, "release", "1", apply=1))
    assert statuses() == ["Idle"] * 3
    assert "Tick the jobs to hold first." in words(press(ann, "hold"))


def test_removing_asks_first(ann, node):
    submit(ann, count=3)
    cycle()
    question = words(press(ann, "remove", "1"))
    assert "Remove 3 jobs?" in question
    assert "2 are running" in question
    assert "Removed" not in statuses()
    assert "Removed 3 jobs." in words(press(ann, "remove", "1", apply="1"))
    assert statuses() == ["Removed"] * 3


@pytest.mark.parametrize("verb", ["hold", "release", "remove"])
def test_one_job_of_someone_elses_refuses_the_whole_request(ann, bob, pool, verb):
    submit(ann)
    submit(bob)
    response = press(bob, verb, "1.0", "2.0", apply="1")
    assert response.status_code == 403
    assert "Job 1.0 belongs to ann." in words(response)
    assert statuses() == ["Idle", "Idle"]


def test_a_button_leads_back_to_its_page_but_never_to_another_site(ann, pool):
    submit(ann)
    client = as_user(ann)
    for back, reached in [(f"{JOBS}?status=held",) * 2, ("//example.invalid/", JOBS), ("x", JOBS)]:
        assert client.post(f"{JOBS}hold/", {"job": "1.0", "back": back}).url == reached
    client.get(f"{JOBS}release/", {"job": "1.0", "apply": "1"})
    assert statuses() == ["Held"]


def test_the_job_page_tells_its_story(ann, stdout):
    text = words(as_user(ann).get(f"{JOBS}1.0/"))
    told = ["Submitted by ann.", "Started on slot1", "Exited with code 3.", "Command /bin/true"]
    assert [text.index(each) for each in told] == sorted(text.index(each) for each in told)
    assert "ExitCode 3" in text


def test_output_environment_and_submit_file_are_for_the_owner_and_admins(admin, ann, bob, stdout):
    for user, may in [(ann, True), (admin, True), (bob, False)]:
        client = as_user(user)
        text = words(client.get(f"{JOBS}1.0/"))
        assert [each in text for each in ("the answer", "hunter2", "private remark")] == [may] * 3
        assert client.get(download_url()).status_code == (200 if may else 403)


def test_ones_own_job_is_no_way_to_anothers_run(bob, stdout):
    submit(bob)
    assert as_user(bob).get(download_url(name="2.0")).status_code == 404


def test_long_output_is_cut_on_the_page_and_whole_in_a_download_that_never_renders(ann, stdout):
    whole = b"<html>first" + b"\xff." * 40_000 + b"last"
    stdout.write_bytes(whole)
    client = as_user(ann)
    text = words(client.get(f"{JOBS}1.0/"))
    assert "Only the last 64 kB are shown." in text
    assert ".last" in text
    assert "<html>first" not in text
    download = client.get(download_url())
    assert download.getvalue() == whole
    assert download["Content-Type"] == "application/octet-stream"
    assert download["Content-Disposition"] == 'attachment; filename="1.0.stdout.txt"'
    assert download["X-Content-Type-Options"] == "nosniff"


def test_a_stream_that_was_never_written_is_not_found(ann, stdout):
    assert as_user(ann).get(download_url("stderr")).status_code == 404
