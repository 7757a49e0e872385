"""Reading what a job left behind, whether our agent sent it or a schedd gave it."""

from collections.abc import Sequence

from django.db.models import Max, Q, QuerySet

from matchmaking.models import Handover, Job, OutputFile, Pool, Retrieval, Run
from matchmaking.models.jobs import JobQuerySet

Source = Run | Retrieval


def latest_sources(pool: Pool, jobs: Sequence[Job]) -> dict[int, Source]:
    """By job, with their files."""
    if pool.is_mirror:
        fetched = Retrieval.objects.filter(job__in=jobs, problem="")
        return {each.job_id: each for each in fetched.prefetch_related("outputs__upload")}
    latest = Run.objects.filter(job__in=jobs).order_by().values("job").annotate(last=Max("pk"))
    runs = Run.objects.filter(pk__in=latest.values("last")).prefetch_related("outputs__upload")
    return {run.job_id: run for run in runs}


def sources_of(pool: Pool, job: Job) -> QuerySet[Run] | QuerySet[Retrieval]:
    """Oldest first."""
    if pool.is_mirror:
        return Retrieval.objects.filter(job=job, problem="").order_by("pk")
    return job.runs.order_by("pk")


def files_of(job: Job) -> QuerySet[OutputFile]:
    runs, retrievals = job.runs.all(), Retrieval.objects.filter(job=job)
    return OutputFile.objects.filter(Q(run__in=runs) | Q(retrieval__in=retrievals))


def absences(pool: Pool, jobs: Sequence[Job]) -> dict[int, str]:
    """By job, why a mirrored job's output would not be here."""
    if not pool.is_mirror:
        return {}
    problems = dict(Retrieval.objects.filter(job__in=jobs).values_list("job", "problem"))
    handovers = Handover.objects.filter(submission__in={job.submission_id for job in jobs})
    ours = set(handovers.values_list("submission", flat=True))
    return {job.pk: _absence(pool, job, job.submission_id in ours, problems) for job in jobs}


def _absence(pool: Pool, job: Job, is_ours: bool, problems: dict[int, str]) -> str:
    if job.pk in problems:
        return problems[job.pk] and f"Its output could not be fetched. {problems[job.pk]}"
    if not is_ours:
        return "It was not submitted here, so its output is where its submit file says."
    if job.status == Job.Status.REMOVED:
        return "A removed job returns no output from HTCondor."
    if job.status != Job.Status.COMPLETED:
        return "Its output comes from HTCondor once it has completed."
    if not pool.takes_actions:
        return "Its output is not fetched while the pool is read-only."
    return "Its output is on its way from HTCondor."


def count_awaited(pool: Pool, jobs: JobQuerySet) -> int:
    """The completed jobs whose output has yet to be asked of their schedd."""
    if not pool.is_mirror:
        return 0
    ours = jobs.filter(status=Job.Status.COMPLETED, submission__handover__isnull=False)
    return ours.filter(retrieval=None).count()
