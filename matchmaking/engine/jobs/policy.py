"""A job's own rules and the pool's, for when to hold, release, remove or retry it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from matchmaking.classad import (
    UNDEFINED,
    ClassAd,
    Expr,
    Value,
    as_expr,
    as_number,
    evaluate,
    is_true,
    unparse,
)
from matchmaking.engine.jobs.privacy import public_ad
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.text import storable

HELD = 5
MAX_QUOTED = 300


class Fate(Enum):
    HOLD = auto()
    RELEASE = auto()
    REMOVE = auto()
    VACATE = auto()
    RETRY = auto()


@dataclass(frozen=True, slots=True)
class Verdict:
    fate: Fate
    sentence: str
    hold_code: int = 0
    hold_subcode: int = 0


@dataclass(frozen=True, slots=True)
class Rule:
    """One of the pool's, such as SYSTEM_PERIODIC_HOLD with its _REASON and _SUBCODE."""

    name: str
    condition: Expr
    reason: Expr | None = None
    subcode: Expr | None = None


# By the name of the job's attribute that they stand beside, such as "PeriodicHold".
PoolRules = Mapping[str, Sequence[Rule]]

PERIODIC = {
    "PeriodicHold": Fate.HOLD,
    "PeriodicRelease": Fate.RELEASE,
    "PeriodicRemove": Fate.REMOVE,
    "PeriodicVacate": Fate.VACATE,
}
_PERIODIC_KEYS = frozenset(map(str.lower, PERIODIC))
POOL_SETTINGS = {
    "PeriodicHold": "SYSTEM_PERIODIC_HOLD",
    "PeriodicRelease": "SYSTEM_PERIODIC_RELEASE",
    "PeriodicRemove": "SYSTEM_PERIODIC_REMOVE",
    "PeriodicVacate": "SYSTEM_PERIODIC_VACATE",
    "OnExitHold": "SYSTEM_ON_EXIT_HOLD",
    "OnExitRemove": "SYSTEM_ON_EXIT_REMOVE",
}


def has_periodic_rules(ad: ClassAd) -> bool:
    """In the ad itself, not in its parent."""
    return any(ad.own[key] is not False for key in _PERIODIC_KEYS.intersection(ad.own))


def periodic_verdict(job: ClassAd, rules: PoolRules, now: float) -> Verdict | None:
    """A hold that a person made is a person's to release."""
    is_held = job.evaluate("JobStatus") == HELD
    possible = {
        Fate.HOLD: not is_held,
        Fate.RELEASE: is_held and job.evaluate("HoldReasonCode") != HoldCode.USER_REQUEST,
        Fate.REMOVE: True,
        Fate.VACATE: "RemoteHost" in job,
    }
    verdicts = (
        _first_true(job, name, fate, rules, now)
        for name, fate in PERIODIC.items()
        if possible[fate]
    )
    return next(filter(None, verdicts), None)


def exit_verdict(job: ClassAd, rules: PoolRules, now: float) -> Verdict | None:
    """For a job whose ad shows how it exited. None means that it is complete."""
    for name, fate in (
        ("PeriodicHold", Fate.HOLD),
        ("PeriodicRemove", Fate.REMOVE),
        ("OnExitHold", Fate.HOLD),
    ):
        if verdict := _first_true(job, name, fate, rules, now):
            return verdict
    for rule, _ in _rules_for(job, "OnExitRemove", rules):
        if as_number(evaluate(rule.condition, job, now=now)) == 0:
            return Verdict(Fate.RETRY, _quoted(rule, "false"))
    return None


def slot_hold_verdict(slot: ClassAd, job: ClassAd, now: float) -> Verdict | None:
    """For a job that PREEMPT evicts: a hold, where the slot's WANT_HOLD is true."""
    if not is_true(slot.evaluate("WANT_HOLD", job, now=now)):
        return None
    reason, subcode = (
        slot.evaluate(f"WANT_HOLD_{part}", public_ad(job), now=now)
        for part in ("REASON", "SUBCODE")
    )
    sentence = f"Held by {slot.evaluate('Name')}: {_text(reason) or 'its WANT_HOLD is true'}"
    return Verdict(Fate.HOLD, sentence, HoldCode.SLOT_POLICY, _subcode(subcode))


def _first_true(
    job: ClassAd, name: str, fate: Fate, rules: PoolRules, now: float
) -> Verdict | None:
    for rule, code in _rules_for(job, name, rules):
        if is_true(evaluate(rule.condition, job, now=now)):
            reason, subcode = (
                evaluate(part, public_ad(job), now=now) if part else UNDEFINED
                for part in (rule.reason, rule.subcode)
            )
            return Verdict(fate, _text(reason) or _quoted(rule, "true"), code, _subcode(subcode))
    return None


def _rules_for(job: ClassAd, name: str, rules: PoolRules) -> list[tuple[Rule, HoldCode]]:
    """The job's own rule comes before the pool's."""
    pools = [(rule, HoldCode.SYSTEM_POLICY) for rule in rules.get(name, ())]
    if name not in job:
        return pools
    parts = (as_expr(job.get(name + part, UNDEFINED)) for part in ("", "Reason", "SubCode"))
    return [(Rule(f"The job's {name}", *parts), HoldCode.JOB_POLICY), *pools]


def _quoted(rule: Rule, value: str) -> str:
    return f"{rule.name} is {value}: {_text(unparse(rule.condition))}"


def _text(value: Value) -> str:
    return storable(value[:MAX_QUOTED]) if isinstance(value, str) else ""


def _subcode(value: Value) -> int:
    return value if type(value) is int and abs(value) < 2**31 else 0
