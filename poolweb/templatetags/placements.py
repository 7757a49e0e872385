"""For parts/placement.html, which is given only the pool and the job."""

from django import template

from matchmaking.engine.negotiation.placements import Placement
from matchmaking.models import Job, Pool, User
from matchmaking.services.explain.placements import RANK_NAMES, placement_of, rank_text

register = template.Library()
register.filter(rank_text)


@register.simple_tag
def job_placement(reader: User, pool: Pool, job: Job) -> Placement | None:
    return placement_of(reader=reader, pool=pool, job=job)


@register.filter
def rank_rows(placement: Placement) -> list[tuple[str, float | None, float | None, bool]]:
    """Each rank's name, its value for the slot and for the runner-up, and whether it decided."""
    rival = placement.get("runner_up", {"ranks": {}, "decided_by": None})
    return [
        (name, placement["ranks"][key], rival["ranks"].get(key), key == rival["decided_by"])
        for key, name in RANK_NAMES.items()
    ]
