"""Reading a pool's idle jobs, with no model for each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, repeat
from operator import itemgetter

import orjson
from django.db.models import BigIntegerField, ExpressionWrapper, F
from django.utils import timezone

from matchmaking.classad import ClassAd
from matchmaking.classad.values import fold
from matchmaking.models import Job, Pool, Submission
from matchmaking.models.ads import job_state
from matchmaking.models.jobs import AS_SHARED, UNSEEN, Wait
from matchmaking.models.prepared import NOW, Given
from matchmaking.services.cycle.kept_rows import KeptRows, Row, columns_of
from matchmaking.services.cycle.queue import Cluster, Queue, Stretch
from matchmaking.services.key_lists import among_given, listed

JOBS_IN_A_BLOCK = 256
BLOCKS_IN_A_SUBMISSION = 2**23  # enough for any ProcId
_BLOCK = ExpressionWrapper(
    F("submission_id") * BLOCKS_IN_A_SUBMISSION + F("proc_id") / JOBS_IN_A_BLOCK, BigIntegerField()
)

_OWN = ("proc_id", "id", "version", "ad")
_SHARED = columns_of(Job, without=("id", "version", "proc_id", "ad", "inputs", "pool_id"))
_OF_A_CLUSTER = columns_of(Submission, without=("inputs", "source"))
_UNBOUND = Cluster(0, 0, "", False, ClassAd(), AS_SHARED)


class QueueReader:
    """Keeps one pool's stretches for as long as their rows stay the same."""

    def __init__(self) -> None:
        self._clusters = KeptRows(
            lambda: Submission.objects.filter(pk__in=among_given("keys")), _OF_A_CLUSTER, _cluster
        )
        self._blocks = KeptRows(
            lambda: Job.objects.filter(pool=Given("pool")).matchable(NOW),
            _SHARED,
            _stretches,
            gathered=_OWN,
            block=_BLOCK,
            blocks_at_a_time=400,
            indexed_by=("submission", lambda block: block // BLOCKS_IN_A_SUBMISSION),
        )
        self._bound: dict[Stretch, Stretch] = {}
        self.has_read = False

    def read(self, pool: Pool) -> Queue:
        blocks = self._blocks.read(pool=pool.pk, now=timezone.now())
        submissions = listed({block // BLOCKS_IN_A_SUBMISSION for block in blocks})
        clusters = self._clusters.read(keys=submissions)
        known, bound = self._bound, {}
        for block, stretches in blocks.items():
            if cluster := clusters.get(block // BLOCKS_IN_A_SUBMISSION):
                for each in stretches:
                    old = known.get(each)
                    bound[each] = old if old and old.cluster is cluster else _in(cluster, each)
        self._bound, self.has_read = bound, True
        return Queue(list(bound.values()))


def _cluster(rows: list[Row], _: Cluster | None) -> Cluster:
    return Cluster.of(Submission.from_db(None, _OF_A_CLUSTER, rows[0][:-2]))


def _stretches(rows: list[Row], _: list[Stretch] | None) -> list[Stretch]:
    """They get their cluster later, since it changes by itself."""
    states = [_state(row[: len(_SHARED)]) for row in rows]
    jobs: list[tuple[int, int, int, str, int]] = []
    for at, row in enumerate(rows):
        *numbers, texts = (lines.split("\n") for lines in row[len(_SHARED) : -2])
        jobs += zip(*(map(int, each) for each in numbers), texts, repeat(at), strict=False)
    stretches = []
    for at, alike in groupby(sorted(jobs), itemgetter(-1)):
        proc_ids, keys, versions, own, _places = zip(*alike, strict=True)
        state, wait = states[at]
        stretches.append(
            Stretch(_UNBOUND, state, wait, keys, versions, proc_ids, own, _names_in(own))
        )
    return stretches


def _names_in(texts: Sequence[str]) -> frozenset[str]:
    return frozenset(map(fold, {"ProcId"}.union(*map(orjson.loads, texts))))


def _state(shared: Row) -> tuple[ClassAd, Wait]:
    """A reason is the cycle's answer, so it is no part of the question."""
    job = Job(proc_id=0, **dict(zip(_SHARED, shared, strict=True)))
    wait = Wait(job.wait_cause, job.reason)
    job.wait_cause, job.reason = UNSEEN.cause, ""
    state = ClassAd(job_state(job))
    del state["ProcId"]
    return state, wait


def _in(cluster: Cluster, stretch: Stretch) -> Stretch:
    parent = cluster.ad if cluster.is_imported else stretch.parent.over(cluster.ad)
    return replace(stretch, cluster=cluster, parent=parent, made={})
