"""Fills a pool from ads, a batch at a time. Nobody sees the pool yet, so nothing is locked."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

from matchmaking.classad import ClassAd
from matchmaking.formats.ads.banners import HOW_TO_DUMP
from matchmaking.formats.ads.kinds import Kind, kind_of, split_priorities
from matchmaking.formats.errors import FormatError, Place
from matchmaking.models import Job, Pool, Submitter
from matchmaking.services.bulk import batches
from matchmaking.services.errors import InvalidError
from matchmaking.services.imports.jobs import JobWriter
from matchmaking.services.imports.rows import Fields, UnusableError, submitter_row
from matchmaking.services.imports.slots import SlotWriter
from matchmaking.services.imports.warnings import Warnings

MAX_SUBMITTERS = 200_000
ADS_AT_A_TIME = 500

# Each is a moment no later than the dump. The first two are the dump's own.
_CLOCKS = (
    "ServerTime",
    "MyCurrentTime",
    "LastHeardFrom",
    "LastUsageTime",
    "EnteredCurrentStatus",
    "EnteredCurrentActivity",
)


class PoolWriter:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.warnings = Warnings()
        self._slots = SlotWriter(pool, self.warnings)
        self._jobs = JobWriter(pool, self.warnings)
        self._submitters: dict[str, Submitter] = {}
        self._users: set[str] = set()  # those with a job
        self._domains: Counter[str] = Counter()
        self._latest: datetime | None = None

    def add_file(self, ads: Iterable[tuple[Place, ClassAd]]) -> Iterator[None]:
        """Yields after each batch."""
        for count, (place, ad) in enumerate(ads, 1):
            self._add(place, ad)
            if count % ADS_AT_A_TIME == 0:
                self._flush()
                yield
        self._flush()
        self._slots.end_file()

    def finish(self) -> None:
        self._slots.finish()
        for name in self._users - self._submitters.keys():
            self._submitters[name] = Submitter(pool=self.pool, name=name)
        for batch in batches(self._submitters.values()):
            Submitter.objects.bulk_create(batch)
        if not any(self.totals().values()):
            reasons = " ".join(self.warnings.sentences()[:3])
            raise InvalidError(f"There is no slot, job or user to import. {reasons} {HOW_TO_DUMP}")
        self.pool.taken_at = self._latest or self.pool.created_at
        if self._domains:
            self.pool.domain = self._domains.most_common(1)[0][0]

    def totals(self) -> dict[str, int]:
        jobs = Job.objects.filter(pool=self.pool)
        return {
            "machine": self.pool.machines.count(),
            "slot": self.pool.slots.count(),
            "queued job": jobs.queued().count(),
            "finished job": jobs.finished().count(),
            "user": self.pool.submitters.count(),
        }

    def _flush(self) -> None:
        self._slots.flush()
        self._jobs.flush()

    def _add(self, place: Place, ad: ClassAd) -> None:
        match kind_of(ad):
            case None:
                self.warnings.skipped(place, "an ad", "it describes no slot, job or user")
            case Kind.PRIORITIES:
                for submitter in split_priorities(ad):
                    self._add_one(place, submitter, Kind.SUBMITTER)
            case kind:
                self._add_one(place, ad, kind)

    def _add_one(self, place: Place, ad: ClassAd, kind: Kind) -> None:
        printed_at = next(filter(None, map(Fields(ad, self.pool.created_at).moment, _CLOCKS)), None)
        fields = Fields(ad, printed_at or self.pool.created_at)
        adders = {Kind.SLOT: self._slots.add, Kind.JOB: self._add_job}
        try:
            adders.get(kind, self._add_submitter)(place, fields)
        except UnusableError as error:
            self.warnings.skipped(place, f"a {kind}", error)
            return
        if printed_at:
            self._latest = max(printed_at, self._latest or printed_at)
        if domain := fields.text("UidDomain", 200) or fields.text("User", 200).partition("@")[2]:
            self._domains[domain] += 1

    def _add_job(self, place: Place, fields: Fields) -> None:
        self._jobs.add(place, fields)
        user, group = fields.text("User", 200), fields.text("AccountingGroup", 199)
        if user and len(self._users) < MAX_SUBMITTERS:
            self._users.add(f"{group}@{user.partition('@')[2]}" if group else user)

    def _add_submitter(self, place: Place, fields: Fields) -> None:
        if fields.text("Name") == "<none>":  # the root group, which every pool has
            return
        if fields.is_true("IsAccountingGroup"):
            raise UnusableError("it is a whole accounting group, whose users are listed apart")
        submitter = submitter_row(fields)
        if submitter.name in self._submitters:
            raise UnusableError("it was given before")
        if len(self._submitters) >= MAX_SUBMITTERS:
            raise FormatError(place, f"An import may have at most {MAX_SUBMITTERS:,} users.")
        submitter.pool = self.pool
        self._submitters[submitter.name] = submitter
