"""The order in which machines would prefer today's jobs, before and after an edit of RANK."""

from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from itertools import islice

import numpy as np

from matchmaking.classad import BudgetExceeded, ClassAd, Expr, Scope, references
from matchmaking.classad.columns import Floats, Rows, Sheet, Side, Table, filled, fingerprint
from matchmaking.engine.negotiation.judging import RANK
from matchmaking.engine.negotiation.shapes import IDLE
from matchmaking.engine.previews.outlook import Outlook
from matchmaking.engine.previews.preview import RankOrder, RankTier
from matchmaking.engine.previews.tenants import machine_of

KINDS_JUDGED = 48  # of slots; each costs a pass over every job
ORDERS_SHOWN = 4
TIERS_SHOWN = 8
NAMED = 3

# The same slot without the edit and with it.
_Pair = tuple[ClassAd, ClassAd]


def rank_orders(before: Outlook, after: Outlook) -> tuple[list[RankOrder], int]:
    """The commonest orders, and the number of changed slots that they leave out."""
    kinds = _changed_kinds(before, after)
    if not kinds or not (queue := _Queue(after)).jobs:
        return [], 0
    alike: dict[Hashable, list[_Pair]] = defaultdict(list)
    for pairs in kinds[:KINDS_JUDGED]:
        alike[tuple(_places(queue.ranks(slot)).tobytes() for slot in pairs[0])] += pairs
    shown = sorted(alike.values(), key=len, reverse=True)[:ORDERS_SHOWN]
    return [_order(pairs, queue) for pairs in shown], sum(map(len, kinds)) - sum(map(len, shown))


def _changed_kinds(before: Outlook, after: Outlook) -> list[list[_Pair]]:
    """The slots whose Rank or what it reads has changed, with alike ones together; most first."""
    by_name = {slot.text("Name"): slot for slot in before.snapshot.slots}
    kinds: dict[Hashable, list[_Pair]] = defaultdict(list)
    for new in after.snapshot.slots:
        old = by_name.get(new.text("Name"))
        if old is not None and new.lookup("dynamicslot") is not True:
            was, becomes = _rank_inputs(old), _rank_inputs(new)
            if was != becomes:
                kinds[was, becomes].append((old, new))
    return sorted(kinds.values(), key=len, reverse=True)


def _rank_inputs(slot: ClassAd) -> Hashable:
    found: dict[str, Hashable] = {}
    waiting = ["rank"]
    while waiting:
        if (key := waiting.pop()) not in found:
            stored = slot.lookup(key)
            found[key] = fingerprint(stored)
            waiting += _own_reads(stored) if isinstance(stored, Expr) else ()
    return tuple(found.values())


@lru_cache(maxsize=1024)
def _own_reads(expr: Expr) -> list[str]:
    return [each.key for each in references(expr).attributes if each.scope is not Scope.TARGET]


class _Queue:
    """The idle jobs, and then the running ones."""

    def __init__(self, outlook: Outlook) -> None:
        self._outlook, jobs = outlook, outlook.snapshot.jobs
        self._idle = [at for at, job in enumerate(jobs) if job.lookup("jobstatus") in (IDLE, None)]
        self.jobs = [jobs[at] for at in self._idle] + [each.job for each in outlook.tenants]
        self._table = Table(Sheet(self.jobs), outlook.now)

    def ranks(self, slot: ClassAd) -> Floats:
        try:
            ranks = self._table.evaluate(RANK, Side.PROBE, self._table.probe(slot)).numbers(0)
        except BudgetExceeded:
            return np.zeros(len(self.jobs))
        return filled(ranks, len(self.jobs))

    def tiers(self, ranks: Floats) -> list[RankTier]:
        """Of many ranks, the best few and the worst stand alone."""
        levels = np.unique(ranks)[::-1].tolist()
        spans = [(level, level) for level in levels]
        if len(spans) > TIERS_SHOWN:
            spans[TIERS_SHOWN - 2 : -1] = [(levels[TIERS_SHOWN - 2], levels[-2])]
        return [self._tier(ranks, high, low) for high, low in spans]

    def _tier(self, ranks: Floats, high: float, low: float) -> RankTier:
        rows = np.flatnonzero((low <= ranks) & (ranks <= high))
        by_owner: dict[str, int] = {}
        for row in rows[:: len(rows) // 500 + 1].tolist():
            by_owner.setdefault(self.jobs[row].text("Owner"), row)
        named = dict(islice(by_owner.items(), NAMED))
        return RankTier(
            rank=" to ".join(f"{each + 0:.12g}" for each in dict.fromkeys((high, low))),
            count=len(rows),
            jobs=[self._label(row) for row in named.values()],
            owners=list(named),
        )

    def _label(self, row: int) -> str:
        if row < len(self._idle):
            return self._outlook.label(self._idle[row])
        return self._outlook.tenants[row - len(self._idle)].label


def _places(ranks: Floats) -> Rows:
    return np.unique(ranks).searchsorted(ranks)


def _order(pairs: list[_Pair], queue: _Queue) -> RankOrder:
    old, new = map(queue.ranks, pairs[0])
    machines = sorted({machine_of(slot) for _, slot in pairs})
    return RankOrder(
        machines=machines[:NAMED],
        more=len(machines[NAMED:]),
        slot=pairs[0][1].text("Name"),
        before=queue.tiers(old),
        after=queue.tiers(new),
        is_unchanged=np.array_equal(_places(old), _places(new)),
    )
