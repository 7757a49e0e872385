"""Who used how much in a period, and how that compares with what they asked for."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from datetime import UTC, datetime, timedelta
from typing import Literal, Self

from django.db.models import Count, Max, Q, Sum
from django.utils.text import slugify

from matchmaking.classad.columns import Floats
from matchmaking.engine.fair_share.stints import MEASURES, Stint, amount, no_usage
from matchmaking.engine.negotiation.groups import ROOT
from matchmaking.formats.spreadsheet import csv_text
from matchmaking.models import Job, Pool
from matchmaking.models.ads import job_ads
from matchmaking.models.usage import DAY, QUARTER, UsageTotal
from matchmaking.services.accounting.usage_totals import Charged, ongoing_sums, stints_of
from matchmaking.services.errors import InvalidError
from matchmaking.services.key_lists import among

By = Literal["user", "group"]

USUAL_PERIOD = timedelta(days=30)
YEARS = range(1900, 3000)
MOST_DUMPED_JOBS = 5000
FROM_DUMPS = (
    "A snapshot has no record of runs. This counts the last run of each job in its dumps, so "
    "add condor_history's to see ended jobs. Earlier runs and evictions are unknown, and only "
    "jobs that started once have a wait."
)
FROM_A_MIRROR = (
    "HTCondor keeps no record of single runs. This counts the last run of each job that the "
    "mirror has. Earlier runs and evictions are unknown, and only jobs that started once have a "
    "wait."
)
CUT_SHORT = f" Only the period's last {MOST_DUMPED_JOBS:,} jobs are counted: choose a shorter one."


@dataclass(frozen=True)
class UsageRow:
    """Memory is a mean over the runs, weighted by their time. None is unknown."""

    name: str
    jobs_started: int
    jobs_finished: int
    core_hours_requested: float
    core_hours_used: float
    percent_used: float | None
    memory_requested_mb: float | None
    memory_peak_mb: float | None
    gpu_hours: float
    evictions: int | None
    core_hours_lost: float | None
    mean_wait_seconds: float | None

    @classmethod
    def of(cls, name: str, measures: Floats, knows_evictions: bool) -> Self:
        sums: dict[str, float] = dict(zip(MEASURES, measures.tolist(), strict=True))

        def hours(measure: str) -> float:
            return round(sums[measure] / 3600, 4)

        def ratio(measure: str, whole: str, scale: int = 1) -> float | None:
            return round(scale * sums[measure] / sums[whole], 1) if sums[whole] else None

        return cls(
            name=name,
            jobs_started=round(sums["jobs_started"]),
            jobs_finished=round(sums["jobs_finished"]),
            core_hours_requested=hours("core_seconds"),
            core_hours_used=hours("cpu_seconds"),
            percent_used=ratio("cpu_seconds", "core_seconds", 100),
            memory_requested_mb=ratio("memory_requested", "run_seconds"),
            memory_peak_mb=ratio("memory_peak", "run_seconds"),
            gpu_hours=hours("gpu_seconds"),
            evictions=round(sums["evictions"]) if knows_evictions else None,
            core_hours_lost=hours("lost_core_seconds") if knows_evictions else None,
            mean_wait_seconds=ratio("wait_seconds", "runs" if knows_evictions else "jobs_started"),
        )


@dataclass(frozen=True)
class UsageReport:
    pool: str
    since: datetime
    until: datetime
    by: By
    rows: list[UsageRow]
    total: UsageRow
    caveat: str

    def as_csv(self) -> str:
        headings = [self.by, *(field.name for field in fields(UsageRow)[1:])]
        return csv_text([headings, *map(astuple, self.rows)])

    @property
    def file_name(self) -> str:
        period = f"{self.since:%Y%m%dT%H%MZ}-{self.until:%Y%m%dT%H%MZ}"
        return f"usage-{slugify(self.pool)}-by-{self.by}-{period}.csv"


def usage_report(
    *, pool: Pool, since: datetime | None = None, until: datetime | None = None, by: By = "user"
) -> UsageReport:
    """The period is widened to whole quarter hours. Runs that still go on count up to now."""
    start, end = _period(since, until or pool.now + timedelta(seconds=1))
    since, until = (datetime.fromtimestamp(each, UTC) for each in (start, end))
    sums: defaultdict[str, Floats] = defaultdict(no_usage)
    if pool.runs_jobs:
        stints, caveat = _from_records(pool, start, end, by, sums), ""
    else:
        stints, caveat = _from_dumps(pool, since, until)
    for user, group, stint in stints:
        sums[user if by == "user" else group] += stint.within(start, end)
    rows = [
        UsageRow.of(name or ROOT.name, measures, pool.runs_jobs)
        for name, measures in sums.items()
        if measures.any()
    ]
    rows.sort(key=lambda row: (-row.core_hours_requested, row.name))
    total = UsageRow.of("Total", sum(sums.values(), no_usage()), pool.runs_jobs)
    return UsageReport(pool.name, since, until, by, rows, total, caveat)


def _period(since: datetime | None, until: datetime) -> tuple[int, int]:
    for field, moment in (("since", since), ("until", until)):
        if moment and moment.year not in YEARS:
            raise InvalidError(f"The year must be from {YEARS[0]} to {YEARS[-1]}.", field)
    since = since or until - USUAL_PERIOD
    start, end = (it.replace(tzinfo=it.tzinfo or UTC).timestamp() for it in (since, until))
    if start >= end:
        raise InvalidError("The period must start before it ends.", "since")
    return math.floor(start / QUARTER) * QUARTER, math.ceil(end / QUARTER) * QUARTER


def _from_records(
    pool: Pool, start: int, end: int, by: By, sums: defaultdict[str, Floats]
) -> list[Charged]:
    """Adds the totals and the live runs to `sums`, and returns the ended runs that those lack."""
    first_day, last_day = math.ceil(start / DAY) * DAY, end // DAY * DAY
    if first_day > last_day:
        first_day = last_day = end
    totals = UsageTotal.objects.filter(
        Q(length=QUARTER, since__gte=start, since__lt=first_day)
        | Q(length=DAY, since__gte=first_day, since__lt=last_day)
        | Q(length=QUARTER, since__gte=last_day, since__lt=end),
        pool=pool,
    )
    uncharged = pool.runs.filter(is_uncharged=True).order_by()
    # A run that is closed between the two reads would count twice or never, so read again then.
    while True:
        before = uncharged.aggregate(runs=Count("*"), last=Max("pk", default=0))
        stored = list(totals.values_list(by).annotate(*(Sum(it) for it in MEASURES)))
        ended = among(uncharged.exclude(ended_at=None).values_list("pk", flat=True))
        stints = list(stints_of(uncharged.filter(pk__in=ended), pool.now))
        stored += ongoing_sums(uncharged.exclude(pk__in=ended), by, start, end, pool.now)
        if uncharged.filter(pk__lte=before["last"]).count() == before["runs"]:
            break
    for name, *measures in stored:
        sums[name] += measures
    return stints


def _from_dumps(pool: Pool, since: datetime, until: datetime) -> tuple[list[Charged], str]:
    ran = Q(status__in=Job.ON_A_SLOT) | Q(status__in=Job.FINAL, status_since__gte=since)
    found = pool.jobs.filter(ran, started_at__lt=until).order_by("-status_since")
    jobs = list(found.prefetch_related("submission")[: MOST_DUMPED_JOBS + 1])
    caveat = FROM_A_MIRROR if pool.is_live else FROM_DUMPS
    caveat += CUT_SHORT if len(jobs) > MOST_DUMPED_JOBS else ""
    return list(_last_runs(jobs[:MOST_DUMPED_JOBS], pool.now)), caveat


def _last_runs(jobs: list[Job], now: datetime) -> Iterator[Charged]:
    for job, ad in zip(jobs, job_ads(jobs), strict=True):
        assert job.started_at
        start = job.started_at.timestamp()
        end = max(start, (job.status_since if job.status in Job.FINAL else now).timestamp())
        if job.status == Job.Status.REMOVED:  # It may have left its slot long before.
            end = min(end, start + job.wall_seconds)
        account, is_first = ad.evaluate("AccountingGroup"), job.starts <= 1
        stint = Stint(
            start=start,
            end=end,
            cores=amount(ad, "RequestCpus") or 1,
            memory_mb=amount(ad, "RequestMemory"),
            gpus=amount(ad, "RequestGPUs"),
            cpu_seconds=amount(ad, "RemoteUserCpu") + amount(ad, "RemoteSysCpu"),
            peak_mb=amount(ad, "MemoryUsage"),
            waited=is_first * max(0, start - job.submission.created_at.timestamp()),
            is_first=is_first,
            has_finished=job.status == Job.Status.COMPLETED,
            was_evicted=False,
        )
        group = account.rpartition(".")[0] if isinstance(account, str) else ""
        yield job.submission.owner, group, stint
