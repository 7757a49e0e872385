"""What a new claim says of its job, and what the job's run is charged for."""

from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from matchmaking.classad import ClassAd, Expr, Value, as_number, references
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import fingerprint
from matchmaking.classad.json_form import attributes_to_json
from matchmaking.engine.machines.slot_states import retirement_left
from matchmaking.services.accounting.usage_totals import READ_FOR_A_CHARGE, charge_for
from matchmaking.services.bulk import PlainRow
from matchmaking.services.cycle.queue import QueuedJob, Stretch

# What a claimed slot says of its job, where the job has it.
COPIED_FROM_JOB = {name.lower(): name for name in ("ConcurrencyLimits", "JobUniverse", "NiceUser")}
RETIREMENT = "maxjobretirementtime"
_READ_OF_A_JOB = frozenset([*COPIED_FROM_JOB, *READ_FOR_A_CHARGE, "expectedruntime", RETIREMENT])


def retirement_terms(
    slot: ClassAd, job: ClassAd, run_seconds: float, now: datetime
) -> dict[str, int]:
    """For a claim: the moment from which the negotiator may preempt its job."""
    left = retirement_left(slot, job, run_seconds, now.timestamp())
    return {"JobRetiresAt": int(now.timestamp() + left) if left else 0}


class Terms(NamedTuple):
    claim: PlainRow  # but for the job's number and the slot's rank of it
    charge: PlainRow


class TermsAt:
    """Of one moment's matches. Those of a stretch are mostly alike, and are worked out once."""

    def __init__(self, now: datetime, domain: str) -> None:
        self._now, self._domain = now, domain
        self._known: dict[object, Terms] = {}

    def of(self, submitter: str, job: QueuedJob, slot: ClassAd) -> Terms:
        offer = slot.lookup(RETIREMENT)
        key = job.stretch, submitter, fingerprint(offer)
        if not (terms := self._known.get(key)):
            charge = charge_for(submitter, job.owner, job.ad, slot, self._now)
            terms = Terms(self._claim(submitter, job, slot), charge)
            if _is_constant(offer) and _asks_alike(job.stretch):
                self._known[key] = terms
        return terms

    def _claim(self, submitter: str, job: QueuedJob, slot: ClassAd) -> PlainRow:
        user, ad = f"{job.owner}@{self._domain}", job.ad
        claim: dict[str, Value] = {
            "RemoteUser": user,
            "RemoteOwner": user,
            "JobStart": int(self._now.timestamp()),
            **retirement_terms(slot, ad, 0, self._now),
        }
        if submitter != user:
            claim["AccountingGroup"] = submitter
        for key, name in COPIED_FROM_JOB.items():
            if ad.lookup(key) is not None:
                claim[name] = ad.evaluate(name)
        # As START saw it, so that a job is held to the run time that got it the slot.
        if (runtime := as_number(ad.evaluate("ExpectedRuntime", slot))) is not None:
            claim["RemoteExpectedRuntime"] = runtime
        return attributes_to_json(claim.items())


def _asks_alike(stretch: Stretch) -> bool:
    shared = map(stretch.parent.lookup, _READ_OF_A_JOB)
    return _READ_OF_A_JOB.isdisjoint(stretch.differing) and all(map(_is_constant, shared))


def _is_constant(stored: Stored | None) -> bool:
    return not isinstance(stored, Expr) or _reads_nothing(stored)


@lru_cache(maxsize=1024)
def _reads_nothing(expr: Expr) -> bool:
    read = references(expr)
    return not (read.attributes or read.reads_unknown or read.reads_random)
