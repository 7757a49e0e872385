from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from matchmaking.models import Submission
from matchmaking.services.accounts.users import token_create
from matchmaking.services.samples import sample_take
from tests.support.pool import cycle, submit


def scrape(user):
    bearer = {"Authorization": f"Bearer {token_create(user=user, name='prometheus')}"}
    families = text_string_to_metric_families(Client().get("/metrics", headers=bearer).text)
    return {
        (each.name, *(value for name, value in each.labels.items() if name != "pool")): each.value
        for family in families
        for each in family.samples
    }


def test_a_scrape_needs_a_token(pool):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic é"}):
        response = Client().get("/metrics", headers=headers)
        assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_figures_and_odd_names_come_through_and_counters_outlive_their_rows(pool, node, ann):
    name = 'a"b\\c\nd'
    submit(ann, count=4)
    Submission.objects.update(owner=name)
    cycle()
    node.report()
    node.end("1.0")
    last = cycle()
    sample_take(pool=pool)
    pool.cycles.exclude(pk=last.pk).delete()
    pool.jobs.get(proc_id=0).delete()
    found = scrape(ann)
    assert found["poolweb_jobs", "running"] == found["poolweb_cores", "busy"] == 2
    assert found["poolweb_user_jobs", name] == 3
    (cause,) = last.waiting
    assert found["poolweb_waiting_jobs", cause] == 1
    assert found["poolweb_attention", "silent_machines"] == 0
    totals = [found[f"poolweb_{each}_total",] for each in ("cycles", "matches", "jobs_completed")]
    assert totals == [2, 3, 1]
