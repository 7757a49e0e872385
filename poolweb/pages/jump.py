"""What the jump box offers for a few typed characters."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import JsonResponse
from django.urls import reverse

from matchmaking.models import Job, Pool, Submission, User
from matchmaking.services.errors import InvalidError
from poolweb.pages.common import Request, pool_page
from poolweb.pages.menu import POOL_MENU, SITE_MENU, Entry, links_of

LONGEST_TEXT = 200
OF_EACH_KIND = 5
# Names are sought only in the latest batches. The last place offered searches all jobs.
RECENT_BATCHES = 5000
JOB_OR_BATCH = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9})?)?")

PAGES_BELOW = (
    Entry("Holds", "holds"),
    Entry("Slots", "slots"),
    Entry("Maintenance", "maintenance"),
    Entry("Machine groups", "machine-groups"),
    Entry("Usage report", "usage"),
    Entry("Recipes", "recipes"),
    Entry("Playground", "playground"),
    Entry("Simulations", "simulations", needs_admin=True),
)
MAIL = Entry("Mail", "mail", needs_admin=True)


@dataclass(frozen=True)
class Place:
    label: str
    kind: str
    url: str


@pool_page
def jump(request: Request, pool: Pool) -> JsonResponse:
    text = request.GET.get("q", "").strip()
    if len(text) > LONGEST_TEXT or not text.isprintable():
        raise InvalidError(f"Type at most {LONGEST_TEXT} printable characters.")
    places = [*_numbered(pool, text), *_pages(pool, request.user, text)]
    if text:
        places += [*_users(pool, text), *_machines(pool, text), *_batches(pool, text)]
        places.sort(key=lambda place: place.label.lower() != text.lower())
        places.append(Place(f"Search jobs for “{text}”", "search", _jobs_url(pool, q=text)))
    return JsonResponse({"items": [asdict(place) for place in places]})


def _pages(pool: Pool, user: User, text: str) -> Iterator[Place]:
    of_pool = links_of((*POOL_MENU, *PAGES_BELOW), user, pool)
    for link in [*of_pool, *links_of((*SITE_MENU, MAIL), user)]:
        if text.lower() in link.label.lower():
            yield Place(link.label, "page", link.url)
    if text:
        for other in Pool.objects.filter(name__icontains=text).exclude(pk=pool.pk)[:OF_EACH_KIND]:
            yield Place(other.name, "pool", reverse("overview", args=[other.name]))


def _numbered(pool: Pool, text: str) -> Iterator[Place]:
    found = JOB_OR_BATCH.fullmatch(text)
    if found is None:
        return
    # An imported pool may have the same number from several schedds.
    for batch in pool.submissions.filter(cluster_id=found[1]).defer("ad", "source")[:OF_EACH_KIND]:
        if found[2] is None:
            yield _batch(pool, batch)
        elif Job.objects.filter(submission=batch, proc_id=found[2]).exists():
            name = f"{batch.cluster_id}.{int(found[2])}"
            schedd = f"?{urlencode({'schedd': batch.schedd})}" if batch.schedd else ""
            url = reverse("job", args=[pool.name, name]) + schedd
            yield Place(name, f"job of {batch.owner}", url)


def _users(pool: Pool, text: str) -> Iterator[Place]:
    owners = _recent_batches(pool).filter(owner__icontains=text).values_list("owner", flat=True)
    names = set(owners.order_by("owner").distinct()[:OF_EACH_KIND])
    if pool.runs_jobs:
        names.update(_closest(User.objects.all(), "username", text))
    for name in sorted(names, key=lambda name: (len(name), name))[:OF_EACH_KIND]:
        yield Place(name, "user", _jobs_url(pool, user=name))


def _machines(pool: Pool, text: str) -> Iterator[Place]:
    for name in _closest(pool.machines.all(), "name", text):
        yield Place(name, "machine", reverse("machine", args=[pool.name, name]))
    # Every slot has its machine's name in its own, and would crowd the list.
    if "@" in text or text.lower().startswith("slot"):
        for name in _closest(pool.slots.all(), "name", text):
            yield Place(name, "slot", reverse("slot", args=[pool.name, name]))


def _batches(pool: Pool, text: str) -> Iterator[Place]:
    named = _recent_batches(pool).filter(name__icontains=text).defer("ad", "source")
    return (_batch(pool, batch) for batch in named[:OF_EACH_KIND])


def _batch(pool: Pool, batch: Submission) -> Place:
    kind = f"batch {batch.cluster_id} of {batch.owner}"
    return Place(batch.name[:LONGEST_TEXT], kind, _jobs_url(pool, submission=batch.cluster_id))


def _recent_batches(pool: Pool) -> QuerySet[Submission]:
    return Submission.objects.filter(pk__in=pool.submissions.values("pk")[:RECENT_BATCHES])


def _closest(rows: QuerySet[Any], field: str, text: str) -> list[str]:
    """The shortest names first, so that node1 is not lost among node10 to node19."""
    found = rows.filter(**{f"{field}__icontains": text}).order_by(Length(field), field)
    return list(found.values_list(field, flat=True)[:OF_EACH_KIND])


def _jobs_url(pool: Pool, **filters: object) -> str:
    return f"{reverse('jobs', args=[pool.name])}?{urlencode({'who': 'everyone', **filters})}"
