"""Finding the jobs for which a ClassAd expression is true.

The answer is that of evaluating it on each of `job_ads(jobs, reader)`. But the database decides
what it can, and jobs that agree in all that the rest reads share one evaluation.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any

from django.db.models import Q, QuerySet

from matchmaking.classad import (
    Attribute,
    BudgetExceeded,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    evaluate_or_raise,
    is_true,
    parse,
    references,
)
from matchmaking.classad.values import fold
from matchmaking.engine.clauses import clauses_of
from matchmaking.engine.jobs.privacy import PRIVATE_JOB_ATTRIBUTES
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.ads import job_ad, job_ads
from matchmaking.models.jobs import WHOLE_REASON, JobQuerySet
from matchmaking.services.bulk import BATCH, batches
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import BadExpressionError, InvalidError
from matchmaking.services.jobs.alike_batches import Alike, batches_alike
from matchmaking.services.jobs.constraint_sql import (
    COLUMNS,
    IS_MEASURED,
    IS_UNMEASURED,
    MAX_SQL_TERMS,
    MEASURED_COLUMNS,
    OWN_COLUMNS,
    Columns,
    are_plain,
    decided,
    narrowed,
    overriding,
    sifted,
)
from matchmaking.services.jobs.keys import keyed

MAX_LENGTH = 10_000
MOST_LISTED = 20_000
MAX_ROWS = 200_000  # of submissions, and of jobs that must be read one by one
CPU_SECONDS = 5.0
CLOCK_EVERY = 100  # rows

# What `job_state` makes each attribute from, besides the status.
STATE_COLUMNS = {
    name.lower(): columns.split()
    for names, columns in {
        "JobStatus JobState": "",
        "ProcId": "proc_id",
        "JobPrio": "priority",
        "EnteredCurrentStatus CompletionDate": "status_since",
        "NumJobStarts": "starts",
        "NumJobCompletions": "completions",
        "NumHolds": "holds",
        "RemoteUserCpu": "cpu_seconds",
        "RemoteWallClockTime": "wall_seconds",
        "RemoteHost LastRemoteHost": "slot_name",
        "MemoryUsage ImageSize ResidentSetSize": "memory_mb",
        "DiskUsage": "disk_kb",
        "JobCurrentStartDate JobCurrentStartExecutingDate": "started_at",
        "JobStartDate JobRunCount NumShadowStarts": "first_started_at starts",
        "ExitBySignal ExitSignal ExitCode": "exit_code exit_signal",
        "WaitReason HoldReason RemoveReason": "reason",
        "HoldReasonCode": "hold_code",
        "HoldReasonSubCode": "hold_subcode",
    }.items()
    for name in names.split()
}

_folded = lru_cache(maxsize=4096)(fold)


class TooCostlyError(InvalidError):
    def __init__(self) -> None:
        super().__init__(
            "This constraint takes too long on so many jobs, so it has no answer. "
            "Narrow it by status, owner, batch or date.",
            "constraint",
        )


def meeting(reader: User, pool: Pool, jobs: JobQuerySet, constraint: str, *, is_most: bool) -> Q:
    """A condition that finds all of `jobs` that meet it, or TooCostlyError: never some of them.

    `is_most` if they are of nearly all the pool's submissions, which it is slow to find out.
    """
    clauses, deadline = list(clauses_of(_parsed(constraint))), time.thread_time() + CPU_SECONDS

    def among_those(within: Q, columns: Columns) -> Q:
        rest = []
        for number, clause in enumerate(clauses):
            is_early = number < MAX_SQL_TERMS
            if is_early and (exactly := decided(clause, columns)) is not None:
                within &= exactly
            else:
                within &= narrowed(clause) if is_early else Q()
                rest.append(clause)
        if not rest:
            return within
        chosen, sieve = jobs.filter(within), Q(*map(sifted, rest[:MAX_SQL_TERMS]))
        submissions = pool.submissions.all()
        if within or not is_most:
            keys = chosen.values_list("submission", flat=True).distinct()
            submissions = submissions.filter(keyed("pk", list(keys)))
        search = _Search(reader, rest, pool.now.timestamp(), deadline)
        return within & search.run(chosen, sieve, submissions)

    if not pool.runs_jobs:
        return among_those(Q(), COLUMNS)
    if any(decided(it, MEASURED_COLUMNS) and not decided(it, OWN_COLUMNS) for it in clauses):
        unmeasured = among_those(_unmeasured(pool), OWN_COLUMNS)
        return among_those(IS_MEASURED, MEASURED_COLUMNS) | unmeasured
    return among_those(Q(), OWN_COLUMNS)


def _unmeasured(pool: Pool) -> Q:
    """The database takes them to be as common in history as in the queue, and would read it all."""
    found = pool.jobs.filter(IS_UNMEASURED).order_by().values_list("pk", flat=True)
    keys = [key for status in Job.FINAL for key in found.filter(status=status)[: MOST_LISTED + 1]]
    if len(keys) > MOST_LISTED:
        return IS_UNMEASURED
    return IS_UNMEASURED & (Q(status__in=Job.QUEUED) | keyed("pk", keys))


def _parsed(constraint: str) -> Expr:
    require_storable(constraint, "constraint", MAX_LENGTH)
    try:
        return parse(constraint, old_syntax=True)
    except ClassAdSyntaxError as cause:
        error = BadExpressionError(cause)
        error.field = "constraint"
        raise error from None


@dataclass(eq=False)
class _Kind:
    """Submissions that agree in all that the constraint reads of them."""

    reads: frozenset[str]
    hidden: tuple[str, ...]  # from the reader
    sample: Job  # unsaved, and with only what is read
    members: list[int] = field(default_factory=list)
    verdicts: dict[object, bool | None] = field(default_factory=dict)

    @cached_property
    def shared(self) -> ClassAd:
        return ClassAd.from_json(self.sample.submission.ad)

    @cached_property
    def reads_state(self) -> bool:
        return not self.reads.isdisjoint(STATE_COLUMNS)


class _Search:
    def __init__(self, reader: User, clauses: list[Expr], now: float, deadline: float) -> None:
        self.reader, self.clauses, self.now, self.deadline = reader, clauses, now, deadline
        self.reads_of: dict[str, frozenset[str] | None] = {}
        self.kinds: dict[object, _Kind] = {}
        self.kind_of: dict[int, _Kind] = {}
        self.unforeseen: list[int] = []  # submissions of which anything at all may be read

    def run(self, jobs: JobQuerySet, sieve: Q, submissions: QuerySet[Submission]) -> Q:
        """No job that `sieve` leaves out meets the clauses."""
        self._sort(submissions)
        kinds = self.kinds.values()
        uniform = [kind for kind in kinds if not kind.reads_state]
        passing = [key for kind in uniform if self._holds(kind.shared) for key in kind.members]
        varying = [key for kind in kinds if kind.reads_state for key in kind.members]
        reads = {key for kind in kinds for key in kind.reads}
        shared_reads = {key for kind in uniform for key in kind.reads}
        apart = jobs.filter(
            keyed("submission", varying + self.unforeseen) | overriding(shared_reads)
        )
        verdicts = dict(self._verdicts(apart.filter(sieve), reads))
        shared = set(passing)
        more = [key for (key, parent), met in verdicts.items() if met and parent not in shared]
        fewer = [key for (key, parent), met in verdicts.items() if not met and parent in shared]
        return (keyed("submission", passing) & sieve & ~keyed("pk", fewer)) | keyed("pk", more)

    def _sort(self, submissions: QuerySet[Submission]) -> None:
        """Into kinds. An ad is read whole only if what the clauses name in it leads further."""
        names = {it.name for clause in self.clauses for it in references(clause).attributes}
        if are_plain(names):
            fetched = frozenset(map(fold, names))
            groups = batches_alike(submissions, names, self.reader)
            further = [key for it in groups if not self._place(it, fetched) for key in it.keys]
            _require_few(len(further))
            submissions = Submission.objects.filter(keyed("pk", further))
        for alike in batches_alike(submissions, None, self.reader):
            self._place(alike, None)

    def _place(self, alike: Alike, fetched: frozenset[str] | None) -> bool:
        """False if the clauses read more of these submissions than was fetched."""
        self._check_time()
        _require_few(len(self.kind_of) + len(self.unforeseen) + len(alike.keys))
        hidden = () if self.reader.is_admin or alike.is_own else PRIVATE_JOB_ATTRIBUTES
        reads, part = self._reach(alike.stored, hidden)
        if reads is None:
            self.unforeseen += alike.keys
            return True
        if fetched is not None and not reads <= fetched:
            return False
        signature = repr(part), alike.is_imported, hidden
        if signature not in self.kinds:
            sample = Submission(user_id=None if alike.is_imported else self.reader.pk, ad=part)
            self.kinds[signature] = _Kind(reads, hidden, Job(submission=sample))
        self.kinds[signature].members += alike.keys
        self.kind_of |= dict.fromkeys(alike.keys, self.kinds[signature])
        return True

    def _reach(
        self, stored: dict[str, object], hidden: tuple[str, ...]
    ) -> tuple[frozenset[str] | None, dict[str, object]]:
        """What the clauses read of a stored ad, and that part. The rest is never parsed."""
        keys = list(map(_folded, stored))
        part: dict[str, object] = {}
        while True:
            if (text := repr(part)) not in self.reads_of:
                self.reads_of[text] = _reads(self.clauses, ClassAd.from_json(part))
            if (reads := self.reads_of[text]) is None:
                return None, part
            seen = reads.difference(hidden)
            wider = dict(compress(stored.items(), map(seen.__contains__, keys)))
            if len(wider) == len(part):
                return reads, part
            part = wider

    def _verdicts(
        self, jobs: JobQuerySet, reads: set[str]
    ) -> Iterator[tuple[tuple[int, int], bool]]:
        """For each job's key and its submission's."""
        found = list(jobs.values_list("pk", flat=True)[: MAX_ROWS + 1])
        _require_few(len(found))
        columns = ["status", *{each for key in reads for each in STATE_COLUMNS.get(key, ())}]
        singular = []
        chosen = Job.objects.filter(keyed("pk", found)).order_by()
        rows = chosen.values_list(
            "pk", "submission", "ad", *(WHOLE_REASON if it == "reason" else it for it in columns)
        )
        for number, (key, parent, stored, *state) in enumerate(rows.iterator(BATCH)):
            if number % CLOCK_EVERY == 0:
                self._check_time()
            met = None
            if kind := self.kind_of.get(parent):
                seen = kind.reads.difference(kind.hidden)
                own = {name: value for name, value in stored.items() if _folded(name) in seen}
                signature = (repr(own), *state)
                if signature not in kind.verdicts:
                    kind.verdicts[signature] = self._verdict(
                        kind, own, dict(zip(columns, state, strict=True))
                    )
                met = kind.verdicts[signature]
            if met is None:
                singular.append(key)
            else:
                yield (key, parent), met
        for keys in batches(singular):
            whole = list(
                Job.objects.filter(pk__in=keys).defer("inputs").prefetch_related("submission")
            )
            for job, ad in zip(whole, job_ads(whole, self.reader), strict=True):
                yield (job.pk, job.submission_id), self._holds(ad)

    def _verdict(
        self, kind: _Kind, own: dict[str, Any], state: Mapping[str, object]
    ) -> bool | None:
        """None if the job's own expressions read more than was fetched."""
        if kind.reads_state:
            vars(kind.sample).update(state, ad=own)
            ad = job_ad(kind.sample)
        else:
            ad = ClassAd.from_json(own, kind.shared)
        leads_on = any(isinstance(value, Expr) for value in ad.own.values())
        if leads_on and ((reads := _reads(self.clauses, ad)) is None or not reads <= kind.reads):
            return None
        return self._holds(ad)

    def _holds(self, ad: ClassAd) -> bool:
        try:
            for clause in self.clauses:
                self._check_time()
                if not is_true(evaluate_or_raise(clause, ad, now=self.now)):
                    return False
        except BudgetExceeded as error:
            if self._is_costly_by_itself(ad):
                return False
            raise InvalidError(f"The constraint is too costly. {error}", "constraint") from None
        return True

    def _is_costly_by_itself(self, job: ClassAd) -> bool:
        """One user's job must not spoil everyone's search."""
        named = {key for clause in self.clauses for key in _named_in(clause) or ()}
        try:
            for key in named:
                evaluate_or_raise(Attribute(key, "MY"), job, now=self.now)
        except BudgetExceeded:
            return True
        return False

    def _check_time(self) -> None:
        if time.thread_time() > self.deadline:
            raise TooCostlyError


def _require_few(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TooCostlyError


def _reads(clauses: Iterable[Expr], ad: ClassAd) -> frozenset[str] | None:
    """The attributes that the clauses reach through the ad. None if that cannot be known."""
    found: set[str] = set()
    waiting = list(clauses)
    while waiting:
        keys = _named_in(waiting.pop())
        if keys is None:
            return None
        waiting += [held for key in keys - found if isinstance(held := ad.lookup(key), Expr)]
        found |= keys
    return frozenset(found)


@lru_cache(maxsize=1024)
def _named_in(expr: Expr) -> frozenset[str] | None:
    read = references(expr)
    is_open = read.reads_unknown or read.reads_random
    return None if is_open else frozenset(each.key for each in read.attributes)
