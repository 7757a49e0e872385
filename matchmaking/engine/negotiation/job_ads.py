"""A queue's ads in stretches of alike jobs, so that a cycle need not look at each one."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol, overload

from matchmaking.classad import ClassAd


class Alike(Protocol):
    """Jobs of one submission, in the order of their ProcId."""

    @property
    def differing(self) -> frozenset[str]:
        """In lower case, the only names under which they may hold different things."""

    def __len__(self) -> int: ...

    def ad(self, place: int) -> ClassAd:
        """The same object each time."""


class Span(NamedTuple):
    jobs: range
    differing: frozenset[str]


class _Mapped:
    def __init__(self, source: Alike, change: Callable[[ClassAd], ClassAd]) -> None:
        self._source = source
        self._ad = cache(lambda place: change(source.ad(place)))

    @property
    def differing(self) -> frozenset[str]:
        return self._source.differing

    def __len__(self) -> int:
        return len(self._source)

    def ad(self, place: int) -> ClassAd:
        return self._ad(place)


class JobAds(Sequence[ClassAd]):
    def __init__(self, stretches: Sequence[Alike]) -> None:
        self._stretches = stretches
        self._starts = list(accumulate(map(len, stretches), initial=0))
        self._detached: dict[int, ClassAd] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, at: int) -> ClassAd: ...
    @overload
    def __getitem__(self, at: slice) -> list[ClassAd]: ...
    def __getitem__(self, at: int | slice) -> ClassAd | list[ClassAd]:
        if isinstance(at, slice):
            return [self[each] for each in range(len(self))[at]]
        if at in self._detached:
            return self._detached[at]
        stretch, place = self.locate(at)
        return self._stretches[stretch].ad(place)

    def locate(self, at: int) -> tuple[int, int]:
        """A job's stretch, and its place there."""
        if not 0 <= at < self._starts[-1]:
            raise IndexError(at)
        stretch = bisect_right(self._starts, at) - 1
        return stretch, at - self._starts[stretch]

    def detach(self, at: int) -> None:
        """Gives a job an ad of its own, which may be written to."""
        self._detached[at] = self[at].copy()

    def mapped(self, change: Callable[[ClassAd], ClassAd]) -> "JobAds":
        """Each ad is changed when it is asked for. Alike jobs must stay alike."""
        changed = JobAds([_Mapped(each, change) for each in self._stretches])
        changed._detached = {at: change(ad) for at, ad in self._detached.items()}
        return changed

    def spans(self) -> Iterator[Span]:
        """The stretches, cut so that a detached job stands alone."""
        cuts = {*self._starts, *self._detached, *(at + 1 for at in self._detached)}
        for start, stop in pairwise(sorted(cuts)):
            yield Span(range(start, stop), self._stretches[self.locate(start)[0]].differing)


def spans_of(jobs: Sequence[ClassAd], names: frozenset[str]) -> Iterator[Span]:
    """All the jobs, in spans that agree on these names."""
    spans = jobs.spans() if isinstance(jobs, JobAds) else [Span(range(len(jobs)), names)]
    for span in spans:
        if names.isdisjoint(span.differing):
            yield span
        else:
            yield from (Span(range(at, at + 1), frozenset()) for at in span.jobs)
