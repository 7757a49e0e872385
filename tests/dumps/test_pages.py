import html
import re
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest

from matchmaking.models import Import, Pool
from poolweb.pages.urls import pool_pages
from tests.pages.reading import as_user, error_beside, words
from tests.support.dumps import WHOLE_POOL, odd_ads, upload

# Each of their values leads to other jobs. Any other parameter is tried with one value a page.
SELECTING = ("page", "schedd", "status", "submission")


def choices_in(url):
    parts = urlsplit(url)
    chosen = {(name, value if name in SELECTING else "") for name, value in parse_qsl(parts.query)}
    return {(parts.path, *each) for each in chosen | {("", "")}}


def walk(client, start):
    """The answer to each link from `start` on that leads to a new page or filter of the pool."""
    answers, pending, tried = {}, [start], choices_in(start)
    while pending:
        url = pending.pop(0)
        answers[url] = client.get(url)
        for link in re.findall(r'<a [^>]*href="([^"#]+)"', answers[url].text):
            found = urljoin(url, html.unescape(link))
            if found.startswith(start) and not choices_in(found) <= tried:
                tried |= choices_in(found)
                pending.append(found)
    return answers


@pytest.mark.parametrize("dumps", [WHOLE_POOL, [odd_ads()]], ids=["sound", "odd"])
def test_every_page_of_an_imported_pool_opens(run, admin, dumps):
    pool, client = run(*dumps).pool, as_user(admin)
    answers = walk(client, "/pools/snapshot/")
    # An odd slot claims to run this job, which is in no dump.
    answers = {url: each for url, each in answers.items() if "/jobs/0.5/" not in url}
    assert {url: each.status_code for url, each in answers.items() if each.status_code != 200} == {}
    seen = [each.resolver_match.url_name for each in answers.values()]
    assert {"overview", "jobs", "job", "machines", "machine", "slots", "priorities"} <= set(seen)
    job_pages = (each for each in answers.values() if each.resolver_match.url_name == "job")
    assert len({each.context["job"].pk for each in job_pages}) == pool.jobs.count()
    assert not any("<b>\x1b" in each.text for each in answers.values())
    for page in pool_pages:
        if not page.pattern.regex.groups:
            assert client.get(f"/pools/snapshot/{page.pattern}").status_code < 500


def test_only_admins_see_an_imported_jobs_environment(run, admin, ann):
    job = {"ClusterId": 1, "ProcId": 0, "JobStatus": 1, "Owner": "ann", "Environment": "KEY=abc"}
    run([job])
    assert "KEY=abc" in words(as_user(admin).get("/pools/snapshot/jobs/1.0/"))
    assert "KEY=abc" not in words(as_user(ann).get("/pools/snapshot/jobs/1.0/"))


def test_the_import_pages_are_for_admins(run, ann):
    record, client = run(*WHOLE_POOL), as_user(ann)
    assert client.get("/imports/").status_code == 403
    assert client.get(f"/imports/{record.pk}/").status_code == 403
    assert client.post("/imports/", {"dumps": upload(WHOLE_POOL[0])}).status_code == 403
    assert client.post("/pools/snapshot/delete/").status_code == 403
    assert (Import.objects.count(), Pool.objects.count()) == (1, 2)


def test_the_form_says_what_is_wrong_beside_the_field(admin):
    client = as_user(admin)
    assert (
        error_beside(client.post("/imports/", {"name": "a"}), "dumps")
        == "Choose at least one file."
    )
    taken = client.post("/imports/", {"name": "main", "dumps": upload(WHOLE_POOL[0])})
    assert error_beside(taken, "name") == "There is already a pool named main."


def test_a_running_import_shows_its_progress(admin):
    client = as_user(admin)
    started = client.post("/imports/", {"dumps": upload(WHOLE_POOL[0])}, follow=True)
    assert "Waiting its turn" in words(started)
    Import.objects.update(state="running", percent=40)
    assert '<progress max="100" value="40"' in client.get(started.request["PATH_INFO"]).text
