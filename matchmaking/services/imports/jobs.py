"""Writes a dump's jobs and their submissions."""

from collections import defaultdict
from dataclasses import dataclass, field

from matchmaking.formats.errors import FormatError, Place
from matchmaking.models import Job, Pool, Submission
from matchmaking.services.imports.rows import Fields, job_row, submission_key, submission_row
from matchmaking.services.imports.sharing import share
from matchmaking.services.imports.warnings import Warnings

MAX_JOBS = 5_000_000

Key = tuple[str, int]


@dataclass
class JobWriter:
    pool: Pool
    warnings: Warnings
    _count: int = 0
    _submissions: dict[Key, Submission] = field(default_factory=dict)
    _pending: list[tuple[Key, Place, Job]] = field(default_factory=list)

    def add(self, place: Place, fields: Fields) -> None:
        key, job = submission_key(fields), job_row(fields)
        self._count += 1
        if self._count > MAX_JOBS:
            raise FormatError(place, f"An import may have at most {MAX_JOBS:,} jobs.")
        if key not in self._submissions:
            self._submissions[key] = submission_row(fields)
        self._pending.append((key, place, job))

    def flush(self) -> None:
        saved = self._saved_submissions()
        submissions = self._submissions | saved
        groups = self._without_repeats(saved)
        for key, jobs in groups.items():
            submission = submissions[key]
            submission.pool = self.pool
            share(submission, jobs)
            for job in jobs:
                job.pool, job.submission = self.pool, submission
        Submission.objects.bulk_create(submissions[key] for key in groups if key not in saved)
        Job.objects.bulk_create(job for jobs in groups.values() for job in jobs)
        self._submissions.clear()
        self._pending.clear()

    def _saved_submissions(self) -> dict[Key, Submission]:
        clusters = {cluster_id for _, cluster_id in self._submissions}
        alike = self.pool.submissions.filter(cluster_id__in=clusters).order_by()
        by_key = {(each.schedd, each.cluster_id): each for each in alike}
        return {key: each for key, each in by_key.items() if key in self._submissions}

    def _without_repeats(self, saved: dict[Key, Submission]) -> dict[Key, list[Job]]:
        """The first ad of a job counts, unless a later one shows that it has ended."""
        known = self._saved_jobs(saved)
        replaced = []
        for key, place, job in self._pending:
            earlier = known.setdefault((key, job.proc_id), job)
            if earlier is not job:
                self.warnings.skipped(place, "a job", "it was given more than once")
                if job.status in Job.FINAL and earlier.status not in Job.FINAL:
                    known[key, job.proc_id] = job
                    replaced.append(earlier.pk)
        Job.objects.filter(pk__in=replaced).delete()
        groups: defaultdict[Key, list[Job]] = defaultdict(list)
        for (key, _), job in known.items():
            if job.pk is None:
                groups[key].append(job)
        return groups

    def _saved_jobs(self, saved: dict[Key, Submission]) -> dict[tuple[Key, int], Job]:
        keys = {submission.pk: key for key, submission in saved.items()}
        numbers = {job.proc_id for key, _, job in self._pending if key in saved}
        jobs = Job.objects.filter(submission__in=keys, proc_id__in=numbers).order_by()
        narrow = jobs.only("submission", "proc_id", "status")
        return {(keys[job.submission_id], job.proc_id): job for job in narrow}
