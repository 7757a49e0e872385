"""Reading the idle jobs as ads, with no model for each: there may be half a million."""

import json
from typing import NamedTuple

from django.db.models import TextField
from django.db.models.functions import Cast

from matchmaking.classad import ClassAd
from matchmaking.models import Job, Pool, Submission
from matchmaking.models.ads import job_ad, job_state
from matchmaking.services.bulk import batches
from matchmaking.services.kept_rows import KeptRows, Stamp, columns_of

# Jobs that agree in all other columns share a parent ad. A reason is the cycle's answer, so it
# is no part of the question.
_OWN_COLUMNS = ("id", "proc_id", "ad", "inputs", "version", "reason", "wait_cause")
_SHARED = [column for column in columns_of(Job) if column not in _OWN_COLUMNS]
_STATE = Stamp(*_SHARED)


class QueuedJob(NamedTuple):
    pk: int
    version: int
    label: str
    reason: str
    ad: ClassAd  # shared between reads

    @staticmethod
    def of(job: Job) -> "QueuedJob":
        return QueuedJob(job.pk, job.version, job.label, job.reason, job_ad(job))


class _Cluster(NamedTuple):
    number: int
    is_imported: bool
    ad: ClassAd


class _Row(NamedTuple):
    pk: int
    version: int
    submission_id: int
    proc_id: int
    reason: str
    ad_text: str
    state: str


class QueueReader:
    """Keeps the ads of one pool's jobs for as long as their rows stay the same."""

    def __init__(self) -> None:
        self._clusters = KeptRows[Submission, _Cluster](["cluster_id", "user", "ad"], _cluster)
        self._parents: dict[str, ClassAd] = {}  # by state
        self._ads: dict[tuple[int, int, str], ClassAd] = {}

    def read(self, pool: Pool) -> list[QueuedJob]:
        idle = Job.objects.filter(pool=pool).matchable()
        columns = (*_Row._fields[:5], Cast("ad", TextField()), _STATE)
        rows = list(map(_Row._make, idle.values_list(*columns)))
        submissions = pool.submissions.filter(pk__in=idle.values("submission"))
        clusters = self._clusters.read(submissions.defer("source", "inputs"))
        parents = self._parents_of(rows, clusters)
        known, ads, jobs = self._ads, {}, []
        for pk, version, submission_id, proc_id, reason, text, state in rows:
            if (parent := parents.get(state)) is None:
                continue  # It has changed since, which asks for another cycle.
            cluster, key = clusters[submission_id], (pk, proc_id, text)
            ad = known.get(key)
            if ad is None or ad.parent is not parent:
                ad = _own_ad(text, None if cluster.is_imported else proc_id, parent)
            ads[key] = ad
            jobs.append(QueuedJob(pk, version, f"{cluster.number}.{proc_id}", reason, ad))
        self._parents, self._ads = parents, ads
        return jobs

    def _parents_of(self, rows: list[_Row], clusters: dict[int, _Cluster]) -> dict[str, ClassAd]:
        parents, unknown = {}, set()
        for state, submission_id in {row.state: row.submission_id for row in rows}.items():
            cluster, known = clusters.get(submission_id), self._parents.get(state)
            if cluster and cluster.is_imported:
                parents[state] = cluster.ad
            elif cluster and known is not None and known.parent is cluster.ad:
                parents[state] = known
            elif cluster:
                unknown.add(submission_id)
        states = Job.objects.filter(status=Job.Status.IDLE).order_by().distinct()
        for keys in batches(unknown):
            for columns in states.filter(submission__in=keys).values(*_SHARED, state=_STATE):
                if (state := columns.pop("state")) not in parents:
                    job = Job(proc_id=0, **columns)
                    parents[state] = ClassAd(job_state(job), clusters[job.submission_id].ad)
                    del parents[state]["ProcId"]
        return parents


def _cluster(submission: Submission) -> _Cluster:
    return _Cluster(submission.cluster_id, submission.is_imported, ClassAd.from_json(submission.ad))


def _own_ad(text: str, proc_id: int | None, parent: ClassAd) -> ClassAd:
    """`proc_id` is None for an imported job, whose stored ad holds its state too."""
    stored = json.loads(text)
    if proc_id is None:
        return ClassAd.from_json(stored, parent)
    ad = ClassAd.from_json(stored | {"ProcId": proc_id}, parent)
    for name in parent.own.keys() & ad.own.keys():
        del ad.own[name]
    return ad
