"""What the expressions of a replay can read. Every short cut rests on this, and errs to safety."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache

from matchmaking.classad import (
    Binary,
    ClassAd,
    Conditional,
    Expr,
    Literal,
    evaluate,
    is_true,
    references,
    without_parens,
)
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import fingerprint
from matchmaking.engine.settings.machine import SLOT_SETTINGS
from matchmaking.engine.settings.negotiator import Policy

# These change with time alone.
TICKING = frozenset({"totaljobruntime", "retirementtimeremaining", "clockmin", "clockday"})
_DRIFTING = frozenset({"submitteruserprio", "remoteuserprio"})
_MATCHING = (
    *("requirements", "rank", "withinresourcelimits", "platformisemulated", "slotweight"),
    *("owner", "user", "accountinggroup", "concurrencylimits", "jobprio", "reservationbackfill"),
)
_BOOKKEEPING = (
    *(name.lower() for name in SLOT_SETTINGS.values()),
    *("name", "machine", "machineresources", "partitionableslot", "corespersocket"),
    *("clusterid", "procid", "expectedruntime", "jobmaxvacatetime", "jobuniverse", "niceuser"),
    *("cpus", "memory", "disk", "gpus", "loadavg", "condorloadavg"),
)


class Reads:
    """Names are in lower case, and a name stands for all that any ad holds under it."""

    def __init__(self, ads: Iterable[ClassAd], policy: Policy, *, short_cuts: bool) -> None:
        self._references = cache(references)
        self.moves = cache(self._moves)
        # Equal expressions become one object, which each cycle then sees at a glance.
        self._shared = cache(lambda expr: expr)
        self._parents: dict[int, dict[str, Stored]] = {}
        self._definitions: defaultdict[str, dict[int, Expr]] = defaultdict(dict)
        names: set[str] = set()
        for ad in _with_parents(ads):
            names.update(ad.own)
            for name, stored in ad.own.items():
                if isinstance(stored, Expr):
                    self._definitions[name][id(stored)] = stored
        asked = [name for name in names if name.startswith(("request", "consumption"))]
        totals = [name for name in names if name.startswith("total")]
        resources = [name.removeprefix("totalslot").removeprefix("total") for name in totals]
        resources += [name.removeprefix("request") for name in asked]
        exprs = [policy.pre_job_rank, policy.post_job_rank, policy.strict_priority or Literal(0)]
        exprs += [] if _is_never(policy.preemption_requirements) else [policy.preemption_rank]
        exprs += [policy.preemption_requirements]

        self.in_matching, _, self.matching_moves = self._follow([*_MATCHING, *asked], exprs)
        roots = [*self.in_matching, *_BOOKKEEPING, *totals, *resources]
        self._names, unknown, _ = self._follow(roots, [policy.preemption_rank])
        self.in_any_expression = self._follow(_BOOKKEEPING, [])[0] | self.in_matching
        self.in_any_expression |= self._follow([], [policy.preemption_rank])[0]
        self.is_complete = short_cuts and not unknown
        required, _, moves = self._follow(["requirements"], [])
        self._required = sorted(required)
        self._terms: dict[Hashable, int] = {}
        # The cycle gives a job its submitter's attributes, which change with each match.
        self.requirements_move = moves or any(it.startswith("submitter") for it in required)
        self.weights_move = self._follow(["slotweight"], [])[2]
        self.preempts_by_priority = not _is_never(policy.preemption_requirements)

    def includes(self, names: Iterable[str]) -> bool:
        return not self.is_complete or not self.in_any_expression.isdisjoint(names)

    def narrowed(self, ad: ClassAd) -> dict[str, Stored]:
        """What can be read of the ad, its parents' part too."""
        own = {
            name: self._shared(stored) if isinstance(stored, Expr) else stored
            for name, stored in ad.own.items()
            if name in self._names or not self.is_complete
        }
        if ad.parent is None:
            return own
        if id(ad.parent) not in self._parents:
            self._parents[id(ad.parent)] = self.narrowed(ad.parent)
        return self._parents[id(ad.parent)] | own

    def terms_of(self, narrowed: ClassAd) -> int:
        """The same number for ads that no Requirements can tell apart."""
        key = tuple(map(fingerprint, map(narrowed.own.get, self._required)))
        return self._terms.setdefault(key, len(self._terms))

    def may_come_true(self, rule: Stored | None, slot: ClassAd, job: ClassAd, now: float) -> bool:
        """Whether time alone could make the slot's rule true of this job."""
        if not self.is_complete:
            return True
        if isinstance(rule, Expr) and self.moves(rule):
            node = without_parens(rule)
            if not (isinstance(node, Binary) and node.op in ("&&", "||")):
                return True
            sides = (self.may_come_true(it, slot, job, now) for it in (node.right, node.left))
            return all(sides) if node.op == "&&" else any(sides)
        return rule is not None and is_true(evaluate(rule, slot, job, now=now))

    def _moves(self, expr: Expr) -> bool:
        return self._follow([], [expr])[2]

    def _follow(self, names: Iterable[str], exprs: Iterable[Expr]) -> tuple[set[str], bool, bool]:
        """All names that these lead to; whether that may be any; whether time may change them."""
        found: set[str] = set()
        pending, unknown, moves = list(exprs), False, False

        def reach(more: Iterable[str]) -> None:
            for name in set(more) - found:
                found.add(name)
                pending.extend(self._definitions.get(name, {}).values())

        reach(names)
        while pending:
            read = self._references(pending.pop())
            unknown |= read.reads_unknown
            moves |= read.reads_clock or read.reads_random
            reach(attribute.key for attribute in read.attributes)
        return found, unknown, unknown or moves or not found.isdisjoint(TICKING | _DRIFTING)


def _with_parents(ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
    seen = set()
    for first in ads:
        ad: ClassAd | None = first
        while ad is not None and id(ad) not in seen:
            seen.add(id(ad))
            yield ad
            ad = ad.parent


def _is_never(condition: Expr) -> bool:
    node = without_parens(condition)
    if isinstance(node, Conditional):
        return _is_never(node.if_true) and _is_never(node.if_false)
    return isinstance(node, Literal) and node.value is not True
