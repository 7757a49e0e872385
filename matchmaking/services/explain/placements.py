"""Why a job went to its slot: as the cycle recorded it, or else as it can be reckoned now."""

import json

from matchmaking.classad import BudgetExceeded, ClassAd
from matchmaking.engine.negotiation.placements import TIE, Placement, reckoned_placement
from matchmaking.models import Job, Pool, User
from matchmaking.models.ads import job_ad
from matchmaking.models.policy import scopes_of
from matchmaking.services.cycle.snapshots import records_read

RANK_NAMES = {
    "pre_job_rank": "NEGOTIATOR_PRE_JOB_RANK",
    "job_rank": "the job's Rank",
    "post_job_rank": "NEGOTIATOR_POST_JOB_RANK",
}
_CRITERIA = RANK_NAMES | {
    "native": "the preference for running without an emulator",
    "claim": "the preference for a free slot, and then for preempting by RANK",
    "preemption_rank": "PREEMPTION_RANK",
}


def placement_of(*, reader: User, pool: Pool, job: Job) -> Placement | None:
    """Of its latest run, with the `slot` and a `sentence`. None if there is nothing to tell."""
    if not pool.runs_jobs:
        return _reckoned(reader, pool, job) if job.status in Job.ON_A_SLOT else None
    if not job.slot_name:
        return None
    slot, stored = job.runs.values_list("slot_name", "placement").last() or ("", "")
    if not stored:
        return None
    placement = json.loads(stored)
    sentence = " ".join(filter(None, [_choice(slot, placement), _preemption(placement)]))
    return {"slot": slot, "sentence": sentence, "reckoned": False, **placement}


def _choice(slot: str, placement: Placement) -> str:
    suited, rival = placement["suited"], placement.get("runner_up")
    if suited == 1:
        return f"It went to {slot}, the only slot on offer that suited it."
    opening = f"It went to {slot}, one of {suited:,} slots on offer that suited it."
    if rival is None:
        return f"{opening} It was the best that jobs ahead of it had left."
    if rival["decided_by"] == TIE:
        return f"{opening} It tied with {rival['slot']} on every rank, and is listed first."
    return f"{opening} It beat {rival['slot']} on {_CRITERIA[rival['decided_by']]}."


def _preemption(placement: Placement) -> str:
    if not (victim := placement.get("preempts")):
        return ""
    if victim["cause"] == "rank":
        why = "the slot's RANK preferred it, by"
        figures = placement["slot_rank"], victim["slot_rank"]
    else:
        why = "PREEMPTION_REQUIREMENTS allowed it, with user priorities of"
        figures = placement["priority"], victim["priority"]
    ours, theirs = map(rank_text, figures)
    return f"It preempted job {victim['job']} of {victim['user']}: {why} {ours} against {theirs}."


def rank_text(rank: float | None) -> str:
    return "no finite number" if rank is None else f"{rank:,.12g}"


def _reckoned(reader: User, pool: Pool, job: Job) -> Placement | None:
    records, scopes = records_read(pool, pool.now, jobs=[]), scopes_of(pool)
    own = next((it for it in records.slots if it.name == job.slot_name), None)
    if own is None:
        return None
    snapshot, ad, now = records.snapshot(scopes), job_ad(job, reader), records.now.timestamp()
    row = [it.pk for it in records.slots].index(own.parent_id or own.pk)
    slot = snapshot.slots[row]
    if own.parent_id:  # What was ranked is the partitionable slot, with this part still in it.
        left = records.slots[row].resources
        slot = ClassAd({k: n + own.resources.get(k, 0) for k, n in left.items()}, slot)
    try:
        placement = reckoned_placement(ad, slot, row, snapshot, scopes.negotiator, now)
    except BudgetExceeded:
        return None
    sentence = (
        "This is a reckoning from the pool as it stands, since the decision was not recorded. "
        + _comparison(job.slot_name, placement)
    )
    return {"slot": job.slot_name, "sentence": sentence, **placement}


def _comparison(slot: str, placement: Placement) -> str:
    if not (rival := placement.get("runner_up")):
        return f"It runs on {slot}, and no free slot suits it."
    opening = f"The best free slot that suits it, {rival['slot']}, would"
    if rival["decided_by"] == TIE:
        return f"{opening} tie with {slot} on every rank."
    verb = "beat" if rival["is_better"] else "lose to"
    return f"{opening} {verb} {slot} on {_CRITERIA[rival['decided_by']]}."
