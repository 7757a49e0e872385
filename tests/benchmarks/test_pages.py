from dataclasses import fields

from django.urls import resolve

from benchmarks.pages_addresses import LEFT_OUT, Examples, addresses
from benchmarks.pages_history import Size
from benchmarks.pages_server import percentile
from tests.pages.catalogue import LIVE, STILL
from tests.pages.test_every_page import NOT_PAGES


def views(urls):
    return {resolve(url.partition("?")[0]).url_name for url in urls}


def test_every_view_that_takes_a_get_is_timed_or_named_as_left_out():
    examples = Examples(**{each.name: "1.0" for each in fields(Examples)} | {"group": "lab"})
    assert views(addresses(examples)) == views([*LIVE, *STILL]) | (NOT_PAGES - LEFT_OUT)


def test_the_past_has_a_million_jobs_in_batches_large_and_small():
    sizes = Size.at(1).of_batches()
    assert (sum(sizes), len(sizes), min(sizes)) == (1_000_000, 20_000, 1)
    assert max(sizes) > 10_000


def test_a_percentile_is_one_of_the_values():
    assert [percentile(range(20, 0, -1), share) for share in (50, 95, 100)] == [10, 19, 20]
