from matchmaking.models import Pool, Submission
from matchmaking.services.census import levels_of
from matchmaking.services.jobs.actions import job_hold
from tests.pages.reading import MAIN, as_user
from tests.support.pool import act, cycle, submit


def test_batches_of_one_number_are_told_apart_by_their_schedds(ann, pool, node):
    submit(ann)
    cycle()
    submit(ann, count=3)
    act(job_hold, ann, "2")
    pool.slots.exclude(claim={}).update(
        claim={"RemoteUser": "ann@lab", "JobId": "1.0", "GlobalJobId": "east#1.0#5"}
    )
    Submission.objects.filter(cluster_id=1).update(schedd="east")
    Submission.objects.filter(cluster_id=2).update(cluster_id=1, schedd="west")
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    client = as_user(ann)
    for page in ("jobs/", "jobs/?view=jobs", "jobs/holds/"):
        assert "?submission=1&amp;schedd=west" in client.get(f"{MAIN}/{page}").text, page
    assert len(client.get(f"{MAIN}/jobs/?submission=1&schedd=west").context["jobs"]) == 3
    assert "/jobs/1.0/?schedd=east" in client.get(f"{MAIN}/slots/").text
    assert levels_of(Pool.objects.get())["cores_by_user"] == {"ann": 1}


def test_a_jobs_page_and_its_suggested_edit_keep_to_its_schedd(admin, ann, node):
    submit(ann, "request_memory = 1TB")
    Submission.objects.update(schedd="west")
    client = as_user(admin)
    for page in ("jobs/1.0/", "jobs/1.0/why/"):
        assert "?submission=1&amp;schedd=west" in client.get(f"{MAIN}/{page}").text, page
