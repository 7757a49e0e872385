"""The idle jobs as they were read. There may be half a million, so ads are made on demand."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from matchmaking.classad import ClassAd
from matchmaking.engine.negotiation.job_ads import JobAds
from matchmaking.models import Job, Submission
from matchmaking.models.ads import job_ad
from matchmaking.models.jobs import AS_SHARED, Wait


class Cluster(NamedTuple):
    pk: int
    number: int
    owner: str
    is_imported: bool
    ad: ClassAd
    wait: Wait

    @staticmethod
    def of(row: Submission) -> "Cluster":
        ad = ClassAd.from_json(row.ad)
        return Cluster(row.pk, row.cluster_id, row.owner, row.is_imported, ad, row.wait)


@dataclass(eq=False)
class Stretch:
    """Neighbours in a submission whose rows agree in all but their own ads."""

    cluster: Cluster
    parent: ClassAd  # their state, over the cluster's ad; an imported job's own ad holds its state
    own_wait: Wait
    keys: Sequence[int]
    versions: Sequence[int]
    proc_ids: Sequence[int]
    texts: Sequence[str]  # each job's own ad, as JSON
    differing: frozenset[str]  # the names in those, and ProcId
    made: dict[int, ClassAd] = field(default_factory=dict)

    @staticmethod
    def of(job: Job) -> "Stretch":
        ad = job_ad(job)
        return Stretch(
            cluster=Cluster.of(job.submission),
            parent=ad,
            own_wait=Wait(job.wait_cause, job.reason),
            keys=[job.pk],
            versions=[job.version],
            proc_ids=[job.proc_id],
            texts=["{}"],
            differing=frozenset(),
            made={0: ad},
        )

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def wait(self) -> Wait:
        return self.cluster.wait if self.own_wait == AS_SHARED else self.own_wait

    def ad(self, place: int) -> ClassAd:
        known = self.made.get(place)
        return self.made.setdefault(place, self._ad(place)) if known is None else known

    def job(self, place: int) -> "QueuedJob":
        return QueuedJob(self.keys[place], self.versions[place], self.label(place), self, place)

    def label(self, place: int) -> str:
        return f"{self.cluster.number}.{self.proc_ids[place]}"

    def _ad(self, place: int) -> ClassAd:
        stored = orjson.loads(self.texts[place])
        if self.cluster.is_imported:
            return ClassAd.from_json(stored, self.parent)
        ad = ClassAd.from_json(stored | {"ProcId": self.proc_ids[place]}, self.parent)
        for name in self.parent.own.keys() & ad.own.keys():
            del ad.own[name]
        return ad


class QueuedJob(NamedTuple):
    pk: int
    version: int
    label: str
    stretch: Stretch
    place: int

    @staticmethod
    def of(job: Job) -> "QueuedJob":
        return Stretch.of(job).job(0)

    @property
    def owner(self) -> str:
        return self.stretch.cluster.owner

    @property
    def ad(self) -> ClassAd:
        """Shared between reads."""
        return self.stretch.ad(self.place)


class Queue:
    """A job is named by its index, as in the snapshot."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self._ads = JobAds(stretches)

    def __len__(self) -> int:
        return len(self._ads)

    def __getitem__(self, at: int) -> QueuedJob:
        stretch, place = self._locate(at)
        return stretch.job(place)

    def __iter__(self) -> Iterator[QueuedJob]:
        return map(self.__getitem__, range(len(self)))

    def key(self, at: int) -> int:
        stretch, place = self._locate(at)
        return stretch.keys[place]

    def label(self, at: int) -> str:
        stretch, place = self._locate(at)
        return stretch.label(place)

    def indexes(self, keys: Collection[int]) -> dict[int, int]:
        """By key, of those jobs that are in it."""
        wanted, found, start = set(keys), {}, 0
        for stretch in self.stretches if wanted else ():
            for key in wanted.intersection(stretch.keys):
                found[key] = start + stretch.keys.index(key)
            start += len(stretch)
        return found

    def by_stretch(self, ascending: Sequence[int]) -> Iterator[tuple[Stretch, Sequence[int]]]:
        """The keys of these jobs."""
        done = 0
        while done < len(ascending):
            stretch, place = self._locate(ascending[done])
            start = ascending[done] - place
            end = bisect_left(ascending, start + len(stretch), done)
            if end - done == len(stretch):
                yield stretch, stretch.keys
            else:
                yield stretch, [stretch.keys[at - start] for at in ascending[done:end]]
            done = end

    def adding(self, jobs: Sequence[Job]) -> "Queue":
        return Queue([*self.stretches, *map(Stretch.of, jobs)])

    def without_causes(self, causes: Collection[str]) -> "Queue":
        return Queue([each for each in self.stretches if each.wait.cause not in causes])

    def _locate(self, at: int) -> tuple[Stretch, int]:
        stretch, place = self._ads.locate(at)
        return self.stretches[stretch], place
