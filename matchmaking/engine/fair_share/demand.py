"""What each submitter holds and asks for, in the negotiator's own weights."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from matchmaking.classad import ClassAd, as_number, evaluate
from matchmaking.engine.negotiation.levels import as_level
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.formats.text import storable


@dataclass
class Demand:
    total: float = 0.0
    held: dict[str, float] = field(default_factory=dict)
    # Running and idle jobs together, as (level, submitter, weight).
    wants: list[tuple[float, str, float]] = field(default_factory=list)


def demand_of(snapshot: Snapshot, running: Iterable[ClassAd], policy: Policy, now: float) -> Demand:
    """`running` is read only under strict priority, for the levels of what is held."""
    market = Market(snapshot, policy, now, frozenset())
    held = {name: it.usage for name, it in market.accounts.submitters.items() if it.usage}
    wants: defaultdict[tuple[float, str], float] = defaultdict(float)
    for submitter, batches in market.queues.items():
        for batch in batches:
            level = _level(batch.shape.ad, policy, now)
            wants[level, submitter.name] += batch.shape.cores * len(batch.jobs)

    cores: defaultdict[str, defaultdict[float, float]] = defaultdict(lambda: defaultdict(float))
    for job in running if policy.strict_priority else ():
        names = (job.evaluate(key, now=now) for key in ("AccountingGroup", "Owner"))
        name = next((name for name in names if name and isinstance(name, str)), "nobody")
        asked = as_number(job.evaluate("RequestCpus", now=now)) or 1
        cores[market.accounts.submitter(name).name][_level(job, policy, now)] += max(1, asked)
    for name, weight in held.items():
        by_level = cores.get(name) or {0.0: 1.0}
        for level, part in by_level.items():
            wants[level, name] += weight * part / sum(by_level.values())
    listed = [(level, storable(name), _finite(weight)) for (level, name), weight in wants.items()]
    return Demand(market.accounts.total, {storable(name): held[name] for name in held}, listed)


def _level(job: ClassAd, policy: Policy, now: float) -> float:
    if policy.strict_priority is None:
        return 0.0
    return _finite(as_level(evaluate(policy.strict_priority, job, job, now=now)))


def _finite(number: float) -> float:
    """JSON has no infinity. The bound leaves room for sums."""
    return max(-sys.maxsize, min(number, sys.maxsize)) if number == number else 0.0
