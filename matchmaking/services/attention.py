"""What needs someone's attention. To watch for something new, add a finder to FINDERS."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Min, Q
from django.utils import timezone

from matchmaking.engine.negotiation.plan import HOPELESS
from matchmaking.formats.hold_codes import HELD_ON_PURPOSE
from matchmaking.formats.wait_sentences import RESTORED
from matchmaking.models import Connection, Job, Machine, Pool, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.models.machines import MachineQuerySet
from matchmaking.services.disk_room import disk_is_short
from matchmaking.services.jobs.hold_causes import CAUSES
from matchmaking.services.jobs.keys import of_batches
from matchmaking.services.jobs.selection import waiting_for

MACHINES_NAMED = 3
DETAIL_LENGTH = 200
CYCLE_PATIENCE = timedelta(minutes=1)
TOKEN_NOTICE = timedelta(days=7)

SEVERITIES = ("fault", "warning", "note")


@dataclass(frozen=True, slots=True)
class Fix:
    """The page of the pool where it is put right, by the name of its URL."""

    label: str
    page: str
    query: Mapping[str, str] = field(default_factory=dict)
    anchor: str = ""


@dataclass(frozen=True, slots=True)
class Concern:
    kind: str  # its finder's name
    severity: str
    sentence: str
    fix: Fix
    count: int = 1
    yours: int = 0  # how many of those are the reader's jobs
    since: datetime | None = None
    machines: Sequence[str] = ()  # the first few
    detail: str = ""


Finder = Callable[[Pool, User], Iterator[Concern]]


def concerns_of(pool: Pool, reader: User) -> list[Concern]:
    """The gravest first; for a reader who is no admin, their own jobs before all else."""
    found = [concern for finder in FINDERS for concern in finder(pool, reader)]
    found.sort(key=lambda each: SEVERITIES.index(each.severity))
    return found if reader.is_admin else sorted(found, key=lambda each: not each.yours)


def late_negotiator(pool: Pool, reader: User) -> Iterator[Concern]:
    if not pool.runs_jobs:
        return
    if pool.waits_after_restore and not pool.matching_is_paused:
        yield Concern("late_negotiator", "warning", RESTORED, Fix("See which machines", "leases"))
        return
    due_at = pool.cycles.values_list("next_due_at", flat=True).first() or pool.ticking_since
    if pool.matching_is_paused:
        sentence, since = "The negotiator has stopped, so no job can start.", pool.ticked_at
    elif timezone.now() - max(due_at, pool.ticking_since) > CYCLE_PATIENCE:
        sentence, since = "A negotiation cycle is overdue, so jobs are not starting.", due_at
    else:
        return
    fix = Fix("See the negotiator", "negotiator")
    yield Concern("late_negotiator", "fault", sentence, fix, since=since)


def stale_daemons(pool: Pool, reader: User) -> Iterator[Concern]:
    if not pool.is_mirror:
        return
    fix = Fix("See the connection", "connection") if reader.is_admin else None
    for daemon in (each for each in pool.daemons.all() if each.is_stale):
        yield Concern(
            "stale_daemons",
            "fault",
            f"The {daemon} is not being read, so its {daemon.subject} are out of date.",
            fix or Fix(f"See {daemon.subject}", daemon.subject),
            since=daemon.read_at,
            detail=daemon.error[:DETAIL_LENGTH] if reader.is_admin else "",
        )


def ending_token(pool: Pool, reader: User) -> Iterator[Concern]:
    if not (pool.is_mirror and reader.is_admin):
        return
    soon = Connection.objects.filter(pool=pool, token_expires_at__lt=pool.now + TOKEN_NOTICE)
    for ends_at in soon.values_list("token_expires_at", flat=True):
        sentence = f"The pool's token is valid only until {ends_at:%Y-%m-%d %H:%M} UTC."
        fix = Fix("Replace it", "connection", anchor="token")
        yield Concern("ending_token", "warning", sentence, fix)


def silent_machines(pool: Pool, reader: User) -> Iterator[Concern]:
    if not pool.runs_jobs:
        return
    machines = Machine.objects.filter(pool=pool).silent(pool.now)
    count, first = _first_few(machines.order_by("reported_at"))
    if count:
        yield Concern(
            "silent_machines",
            "fault",
            _counted(count, "machine has", "machines have") + " gone silent.",
            Fix("See silent machines", "machines", {"state": "silent"}),
            count,
            since=first[0].reported_at,
            machines=[each.name for each in first],
        )


def failing_machines(pool: Pool, reader: User) -> Iterator[Concern]:
    failing = Machine.objects.filter(pool=pool).failing()
    found = list(failing.only("name", "fault", "is_out_of_disk"))
    for kind, is_out_of_disk, plight in (
        ("failing_machines", False, "failing jobs"),
        ("full_machines", True, "out of disk space"),
    ):
        if machines := [each for each in found if each.is_out_of_disk == is_out_of_disk]:
            yield Concern(
                kind,
                "fault",
                f"{_counted(len(machines), 'machine is', 'machines are')} {plight}.",
                Fix("See failing machines", "machines", {"state": "failing"}),
                len(machines),
                machines=[each.name for each in machines[:MACHINES_NAMED]],
                detail=machines[0].fault[:DETAIL_LENGTH],
            )


def full_server(pool: Pool, reader: User) -> Iterator[Concern]:
    if pool.takes_agents and disk_is_short():
        yield Concern(
            "full_server",
            "fault",
            "The server's disk is full, so it refuses files.",
            Fix("See running jobs", "jobs", {"who": "everyone", "status": "running"}),
            detail="Results wait on their machines until the data folder has room.",
        )


def hopeless_jobs(pool: Pool, reader: User) -> Iterator[Concern]:
    jobs = _jobs(pool, Job.Status.IDLE).filter(waiting_for(pool, HOPELESS))
    # PostgreSQL expects few of these jobs, and would look up each one's submission.
    found = jobs.aggregate(**_tally(of_batches(pool, Q(user=reader))))
    if found["count"]:
        yield Concern(
            "hopeless_jobs",
            "warning",
            _counted(found["count"], "job", "jobs") + " can never match as things stand.",
            Fix("See why", "jobs", {"who": "everyone", "status": "idle", "cause": "hopeless"}),
            **found,
        )


def held_jobs(pool: Pool, reader: User) -> Iterator[Concern]:
    tally = _tally(Q(submission__user=reader))
    causes = _jobs(pool, Job.Status.HELD).values_list("hold_code").annotate(**tally)
    rows: list[Any] = list(causes)
    for code, count, yours, since in sorted(rows, key=lambda row: (-row[1], row[0])):
        title, advice = CAUSES.get(code, (f"Hold code {code}", ""))
        yield Concern(
            "held_jobs",
            "note" if code in HELD_ON_PURPOSE else "warning",
            f"{_counted(count, 'job is', 'jobs are')} held: {title[0].lower()}{title[1:]}.",
            Fix("See holds", "holds", anchor=f"hold-{code}"),
            count,
            yours,
            since,
            detail=advice,
        )


FINDERS: Sequence[Finder] = (
    late_negotiator,
    stale_daemons,
    ending_token,
    full_server,
    silent_machines,
    failing_machines,
    hopeless_jobs,
    held_jobs,
)


def _jobs(pool: Pool, status: Job.Status) -> JobQuerySet:
    return Job.objects.filter(pool=pool, status=status).order_by()


def _tally(yours: Q) -> dict[str, Count | Min]:
    return {"count": Count("pk"), "yours": Count("pk", filter=yours), "since": Min("status_since")}


def _first_few(machines: MachineQuerySet) -> tuple[int, list[Machine]]:
    first = list(machines.only("name", "fault", "reported_at")[:MACHINES_NAMED])
    return machines.count() if first else 0, first


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
