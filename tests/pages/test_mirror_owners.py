"""On a mirror, what is a user's own goes by their HTCondor owner, and not by their name."""

import pytest
from django.test import Client
from django.utils import timezone

from matchmaking.models import Sample
from matchmaking.models.samples import Span
from matchmaking.services.accounts.users import token_create
from matchmaking.services.census import levels_of
from matchmaking.services.mirror.owner_mappings import owner_map
from tests.pages.reading import as_user
from tests.support.mirrors import stand_in_mirror

CORES = {"ann": 9, "bob": 5, "zoe": 1}


@pytest.fixture
def mirror(admin, ann):
    pool = stand_in_mirror(admin)
    owner_map(actor=admin, pool=pool, user=ann, owner="zoe")
    return pool


def test_the_priorities_page_compares_the_readers_owner(mirror, ann, bob):
    for name, cores in CORES.items():
        mirror.submitters.create(name=f"{name}@{mirror.domain}", in_use=cores)

    def first_for(user):
        return as_user(user).get("/pools/campus/priorities/").context["pair"][0].label

    assert first_for(ann) == "zoe"
    assert first_for(bob) == "ann"  # He has no owner, so it is whoever holds most.


def test_the_apis_samples_name_the_readers_owner_first(mirror, ann):
    levels = levels_of(mirror) | {"cores_by_user": CORES, "jobs_by_user": CORES}
    Sample.objects.create(pool=mirror, span=Span.DAY, at=timezone.now(), readings=1, levels=levels)
    script = Client(headers={"Authorization": f"Bearer {token_create(user=ann, name='test')}"})
    series = script.get("/api/pools/campus/samples").json()["cores_by_user"]
    assert list(series) == ["zoe", "ann", "bob"]
