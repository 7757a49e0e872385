"""`/metrics`, for Prometheus. All is read from the database, so every web process agrees."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from matchmaking.engine.negotiation.plan import Cause
from matchmaking.models import Cycle, Pool, User
from matchmaking.models.samples import Sample
from matchmaking.services.accounts.users import token_authenticate
from matchmaking.services.attention import FINDERS
from matchmaking.services.census import cores_by_state, jobs_by_state, machines_by_state
from matchmaking.services.samples import sample_latest


class Reading(NamedTuple):
    name: str  # A counter's ends in _total.
    help: str
    values: Mapping[str, float] | float
    label: str = ""  # what the keys of `values` are


@login_not_required
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    reader = token_authenticate(token.strip()) if scheme.lower() == "bearer" else None
    if reader is None:
        sentence = "Send an API token as a bearer token. Make one on your account page.\n"
        return HttpResponse(sentence, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(generate_latest(Pools(reader)), CONTENT_TYPE_PLAIN_0_0_4)


class Pools(Collector):
    def __init__(self, reader: User) -> None:
        self._reader = reader

    def collect(self) -> list[Metric]:
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for pool in (each for each in Pool.objects.all() if each.is_live):
            own = _negotiator(pool) if pool.runs_jobs else ()
            for name, text, values, label in (*_state(pool, self._reader), *own):
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                labels = ["pool", label] if label else ["pool"]
                family = families.setdefault(name, kind(f"poolweb_{name}", text, labels=labels))
                if isinstance(values, Mapping):
                    for key, value in values.items():
                        family.add_metric([pool.name, key], value)
                else:
                    family.add_metric([pool.name], values)
        return list(families.values())


def _state(pool: Pool, reader: User) -> Iterator[Reading]:
    yield Reading("jobs", "Jobs in the queue.", jobs_by_state(pool), "state")
    yield Reading("cores", "Cores of all machines.", cores_by_state(pool), "state")
    yield Reading("machines", "Enrolled machines.", machines_by_state(pool), "state")
    concerns = {each.__name__: sum(one.count for one in each(pool, reader)) for each in FINDERS}
    yield Reading("attention", "Machines, jobs or negotiators in trouble.", concerns, "kind")

    sample = sample_latest(pool) or Sample()
    cores, jobs = (sample.levels.get(each, {}) for each in ("cores_by_user", "jobs_by_user"))
    yield Reading("user_cores", "Cores that the largest users have.", cores, "user")
    yield Reading("user_jobs", "Jobs that the largest users have queued.", jobs, "user")
    yield Reading("jobs_completed_total", "Jobs that have completed.", sample.total_completed)


def _negotiator(pool: Pool) -> Iterator[Reading]:
    last = pool.cycles.first()
    totals = last or Cycle(number=0)
    yield Reading("cycles_total", "Negotiation cycles.", totals.number)
    yield Reading("cycle_seconds_total", "Time spent in cycles.", totals.total_seconds)
    yield Reading("matches_total", "Matches made.", totals.total_matches)
    yield Reading("preemptions_total", "Matches that evict a job.", totals.total_preemptions)
    if last:
        waiting = {cause.value: last.waiting.get(cause, 0) for cause in Cause}
        ended = last.ended_at.timestamp()
        yield Reading("waiting_jobs", "Jobs that the last cycle left waiting.", waiting, "cause")
        yield Reading("last_cycle_duration_seconds", "How long the last cycle took.", last.seconds)
        yield Reading("last_cycle_timestamp_seconds", "When the last cycle ended.", ended)
