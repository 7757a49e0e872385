"""Why a slot is idle, and why a job went to its slot."""

from dataclasses import asdict
from typing import Any

from ninja import Router

from matchmaking.services.errors import NotFoundError
from matchmaking.services.explain.placements import placement_of
from matchmaking.services.explain.slot_reasons import slot_explain, slot_named
from poolweb.api.common import UserRequest, pool_named
from poolweb.api.jobs import one_job

router = Router(tags=["why"])


@router.get("pools/{pool}/slots/{path:name}/why")
def explain_slot(request: UserRequest, pool: str, name: str) -> dict[str, Any]:
    """The cause, a sentence, the funnel of idle jobs, and the failing clauses of both sides."""
    found = pool_named(pool)
    reason = slot_explain(reader=request.auth, pool=found, slot=slot_named(found, name))
    return {"slot": name, **asdict(reason), "funnel": [it._asdict() for it in reason.funnel]}


@router.get("pools/{pool}/jobs/{name}/placement")
def explain_placement(request: UserRequest, pool: str, name: str) -> dict[str, Any]:
    """The ranks that chose the slot of the job's latest run, and the runner-up."""
    job = one_job(request.auth, pool, name)
    if placement := placement_of(reader=request.auth, pool=job.pool, job=job):
        return placement
    raise NotFoundError(f"No match of job {name} is on record.")
