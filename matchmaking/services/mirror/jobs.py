"""Keeping a mirror's jobs as one schedd has them. A row lasts from the queue into the history."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import F
from django.utils import timezone

from matchmaking.models import Job, Pool, Submission
from matchmaking.models.jobs import UNSEEN, JobQuerySet
from matchmaking.models.samples import Sample, Span
from matchmaking.services.bulk import BATCH, batches, save_all
from matchmaking.services.cycle.kept_rows import columns_of
from matchmaking.services.imports.rows import UnusableError, job_row, submission_row
from matchmaking.services.imports.sharing import share
from matchmaking.services.mirror.rows import Ad, fields_of, fingerprint, pieces, whole_reading
from matchmaking.services.pools import any_pool_locked

JOBS_AT_A_TIME = 5000
LOST = "It has left the queue. How it ended is unknown: the schedd's history has no record of it."

_OURS = ("id", "pool_id", "submission_id", "proc_id", "inputs")
_JOB_COLUMNS = [each for each in columns_of(Job) if each not in _OURS]

Versions = Mapping[int, int]  # by a job's key


@dataclass
class _Found:
    submission: Submission  # as this job alone tells it
    job: Job  # it has a key once it is matched with a row
    mark: bytes = b""
    is_saved: bool = False


@dataclass
class JobMirror:
    """Remembers the last reading, so that only jobs whose ads have changed are written."""

    schedd: str
    skipped: Counter[str] = field(default_factory=Counter)
    _rows: dict[bytes, tuple[int, int]] = field(default_factory=dict)  # key and version

    def versions(self, pool: Pool) -> Versions:
        """Take them before asking the schedd: a later change is newer than its answer."""
        queued = Job.objects.filter(pool=pool, submission__schedd=self.schedd).queued()
        return dict(queued.values_list("pk", "version").order_by())

    def write(self, pool: Pool, lines: Iterable[bytes], before: Versions) -> None:
        """The lines are the whole queue, and the history that is new."""
        self.skipped.clear()
        rows: dict[bytes, tuple[int, int]] = {}
        seen: set[int] = set()
        with whole_reading():
            for piece, is_last in pieces(self._changed(lines, before, rows), JOBS_AT_A_TIME):
                with any_pool_locked(pool.pk):
                    _save(pool, self.schedd, piece, before)
                    seen |= {each.job.pk for each in piece}
                    rows |= {it.mark: (it.job.pk, it.job.version) for it in piece if it.is_saved}
                    if is_last:
                        seen |= {key for key, _ in rows.values()}
                        self._lose(pool, {k: v for k, v in before.items() if k not in seen})
        self._rows = rows

    def _changed(
        self, lines: Iterable[bytes], before: Versions, unchanged: dict[bytes, tuple[int, int]]
    ) -> Iterator[_Found]:
        now = timezone.now()
        for line in lines:
            row = self._rows.get(mark := fingerprint(line))
            if row and before.get(row[0], row[1]) == row[1]:
                unchanged[mark] = row
            elif found := _found(json.loads(line), now, self.skipped):
                found.mark = mark
                yield found

    def _lose(self, pool: Pool, missing: Versions) -> None:
        present = self.versions(pool) if missing else {}
        for keys in batches(key for key in missing if present.get(key) == missing[key]):
            jobs_lose(Job.objects.filter(pk__in=keys))


def jobs_store(pool: Pool, schedd: str, ads: Iterable[Ad]) -> None:
    """Whole ads of some jobs, as their schedd has just told them."""
    now = timezone.now()
    found = filter(None, (_found(ad, now, Counter()) for ad in ads))
    for piece in batches(found):
        with any_pool_locked(pool.pk):
            _save(pool, schedd, piece, None)


def jobs_lose(jobs: JobQuerySet) -> None:
    """If the history has them after all, a later reading puts them right."""
    now = timezone.now()
    ending = {"JobStatus": int(Job.Status.REMOVED), "EnteredCurrentStatus": int(now.timestamp())}
    for keys in batches(list(jobs.queued().values_list("pk", flat=True))):
        lost = list(Job.objects.filter(pk__in=keys))
        for job in lost:
            job.status, job.status_since, job.reason = Job.Status.REMOVED, now, LOST
            job.ad, job.version = job.ad | ending | {"RemoveReason": LOST}, job.version + 1
        save_all(lost, ["status", "status_since", "reason", "ad", "version"])


def _found(ad: Ad, now: datetime, skipped: Counter[str]) -> _Found | None:
    try:
        fields = fields_of(ad, now)
        return _Found(submission_row(fields), job_row(fields))
    except UnusableError as error:
        skipped[str(error)] += 1
        return None


def _save(pool: Pool, schedd: str, found: list[_Found], before: Versions | None) -> None:
    clusters: defaultdict[int, dict[int, _Found]] = defaultdict(dict)
    for each in found:
        clusters[each.submission.cluster_id][each.job.proc_id] = each
    submissions = _submissions(pool, schedd, clusters)
    known = _saved_jobs(submissions.values(), {each.job.proc_id for each in found})
    jobs, completed = [], []
    for number, members in clusters.items():
        submission, taken = submissions[number], []
        for each in members.values():
            job, old = each.job, known.get((submission.pk, each.job.proc_id))
            if each.submission.owner == submission.owner and _succeeds(job, old, before):
                job.pool, job.submission, each.is_saved = pool, submission, True
                taken.append(job)
                if job.status == Job.Status.COMPLETED and not (old and old.status == job.status):
                    completed.append(job.status_since)
        if taken:
            share(submission, taken)
        jobs += taken
    Submission.objects.bulk_create([it for it in submissions.values() if not it.pk], BATCH)
    save_all([job for job in jobs if job.pk], _JOB_COLUMNS)
    Job.objects.bulk_create([job for job in jobs if not job.pk], BATCH)
    _count_late(pool, completed)


def _succeeds(job: Job, old: Job | None, before: Versions | None) -> bool:
    """Whether it takes the old row's place. Either way it gets that row's key."""
    if old and job.status == old.status == Job.Status.IDLE:
        job.reason, job.wait_cause = old.reason, old.wait_cause
    elif job.status == Job.Status.IDLE:
        job.wait_cause = UNSEEN.cause
    if old is None:
        return True
    job.pk, job.version = old.pk, old.version + 1
    if before is None or job.status in Job.FINAL:
        return True
    if old.status in Job.FINAL:
        return old.pk not in before and (old.reason == LOST or job.status_since > old.status_since)
    return before.get(old.pk) == old.version


def _submissions(
    pool: Pool, schedd: str, clusters: Mapping[int, Mapping[int, _Found]]
) -> dict[int, Submission]:
    """A schedd that has lost its queue uses its numbers again; the later owner then has them."""
    saved = pool.submissions.filter(schedd=schedd, cluster_id__in=clusters).defer("source")
    found = {each.cluster_id: each for each in saved.order_by()}
    users = dict(pool.owner_mappings.values_list("owner", "user"))
    for number, members in clusters.items():
        new = max((each.submission for each in members.values()), key=lambda it: it.created_at)
        old = found.get(number)
        if old and old.owner != new.owner and old.created_at <= new.created_at:
            old.delete()
        elif old:
            if old.owner == new.owner and old.created_at < new.created_at:
                old.name, old.created_at = new.name, new.created_at
                old.save(update_fields=["name", "created_at"])
            continue
        new.pool, new.schedd, new.user_id = pool, schedd, users.get(new.owner)
        found[number] = new
    return found


def _saved_jobs(submissions: Iterable[Submission], procs: set[int]) -> dict[tuple[int, int], Job]:
    jobs = Job.objects.filter(submission__in=[it.pk for it in submissions if it.pk])
    narrow = jobs.only(
        "submission", "proc_id", "version", "status", "status_since", "reason", "wait_cause"
    )
    return {
        (it.submission_id, it.proc_id): it for it in narrow.filter(proc_id__in=procs).order_by()
    }


def _count_late(pool: Pool, completions: list[datetime]) -> None:
    """A sample counts the jobs that ended since the last one, and we hear of some only after it."""
    for span in Span if completions else ():
        if latest := Sample.objects.filter(pool=pool, span=span).last():
            late = sum(latest.at - Span.DAY.length < at <= latest.at for at in completions)
            Sample.objects.filter(pk=latest.pk).update(
                completed=F("completed") + late, total_completed=F("total_completed") + late
            )
