"""Which free slots suit which jobs, remembered from cycle to cycle.

In a full pool nearly every job is tried in vain, and on the same slots as a minute before.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from matchmaking.classad import ClassAd, is_true
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.offers import Allowance, Offer
from matchmaking.engine.negotiation.shapes import Batch, Shape
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.simulation.ads import amount, whole
from matchmaking.engine.simulation.backlog import Job
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.slots import Slot

MOST_REMEMBERED = 1_000_000


class Suiting:
    def __init__(self, reads: Reads) -> None:
        self.reads = reads
        self._known: dict[tuple[int, int], bool] = {}

    def wanted(self, free: Iterable[Slot], jobs: Sequence[Job], now: int) -> set[Slot]:
        """The slots that suit any of the jobs."""
        if self.reads.requirements_move:
            return set(free)
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        wanted, verdicts = set(), {}
        for slot in free:
            if (terms := slot.terms) is None:
                terms = slot.terms = self.reads.terms_of(slot.ad)
            if terms not in verdicts:
                verdicts[terms] = any(self.suits(terms, slot.ad, job, now) for job in jobs)
            if verdicts[terms]:
                wanted.add(slot)
        return wanted

    def suits(self, terms: int, slot: ClassAd, job: Job, now: int) -> bool:
        known = self._known.get((terms, job.terms))
        if known is None:
            sides = ((job.ad, slot), (slot, job.ad))
            agreed = (is_true(my.evaluate("Requirements", it, now=now)) for my, it in sides)
            known = self._known[terms, job.terms] = all(agreed)
        return known


class SiftedMarket(Market):
    """Judges no job that none of the `free` slots suits. No other slot may be on offer."""

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        now: int,
        suiting: Suiting,
        free: Mapping[int, Slot],
        jobs: Sequence[Job],
    ) -> None:
        super().__init__(snapshot, policy, now, frozenset())
        self._suiting, self._now = suiting, now
        self._jobs = {id(job.ad): job for job in jobs}
        self._free = {row: (suiting.reads.terms_of(it.ad), it.ad) for row, it in free.items()}

    def offers(self, shape: Shape, allowance: Allowance) -> Iterator[Offer]:
        job, suits = self._jobs[id(shape.ad)], self._suiting.suits
        if any(suits(terms, ad, job, self._now) for terms, ad in self._free.values()):
            return super().offers(shape, allowance)
        return iter(())

    def grant(self, batch: Batch, offer: Offer) -> None:
        super().grant(batch, offer)
        _, before = self._free.pop(offer.slot)
        if offer.takes is not None:
            after = ClassAd()
            after.own = before.own | {
                name.lower(): whole(amount(before, name, self._now) - taken)
                for name, taken in offer.takes.items()
            }
            self._free[offer.slot] = self._suiting.reads.terms_of(after), after
