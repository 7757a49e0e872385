"""What the review of an edit says. It is plain data, for pages, the API and commands alike."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class JobGroup:
    """Jobs that fare alike for the same reason."""

    why: str
    jobs: list[str]  # the first few
    more: int


@dataclass(frozen=True, slots=True)
class JobEffect:
    """One of the preview's lists of jobs, cut short to be shown."""

    kind: str  # the list's name
    title: str
    count: int
    is_harm: bool
    groups: list[JobGroup]
    more: int  # jobs in further groups


@dataclass(frozen=True, slots=True)
class PlannedMatch:
    job: str
    user: str
    slot: str
    preempts: str | None  # "rank" or "priority"
    victim: str | None


@dataclass(frozen=True, slots=True)
class PlannedReservation:
    job: str
    user: str
    slot: str
    cpus: int


@dataclass(frozen=True, slots=True)
class UserSlots:
    """How many slots a submitter would hold after the next cycle."""

    user: str
    before: int
    after: int

    @property
    def change(self) -> int:
        return self.after - self.before


@dataclass(frozen=True, slots=True)
class RankTier:
    """Jobs that a slot ranks the same. The last but one may stand for a range of ranks."""

    rank: str
    count: int
    jobs: list[str]  # a few
    owners: list[str]  # of those


@dataclass(frozen=True, slots=True)
class RankOrder:
    """For machines that put the jobs in the same order. The ranks are those of `slot`."""

    machines: list[str]  # the first few
    more: int
    slot: str
    before: list[RankTier]  # best first
    after: list[RankTier]
    is_unchanged: bool

    @property
    def sides(self) -> list[tuple[str, list[RankTier]]]:
        return [("Without the edit", self.before), ("With the edit", self.after)]


@dataclass(frozen=True, slots=True)
class Preview:
    """What would happen with the edit, and would not happen without it."""

    starting: list[str] = field(default_factory=list)  # jobs
    evicted: list[str] = field(default_factory=list)  # by another job, or by PREEMPT
    stranded: list[str] = field(default_factory=list)  # idle jobs that lose their last machine
    warnings: list[str] = field(default_factory=list)
    no_longer_starting: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)  # they start either way, on different slots
    suspended: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)  # evicted only without the edit
    rescued: list[str] = field(default_factory=list)  # idle jobs that gain their first machine
    endangered: list[str] = field(default_factory=list)  # running; stranded if requeued
    effects: list[JobEffect] = field(default_factory=list)
    users: list[UserSlots] = field(default_factory=list)  # the greatest change first
    reservations: list[PlannedReservation] = field(default_factory=list)
    rank_orders: list[RankOrder] = field(default_factory=list)
    ranks_not_shown: int = 0  # slots whose RANK changes, and that no order stands for
    matches: list[PlannedMatch] = field(default_factory=list)  # the whole cycle under the edit

    @property
    def does_harm(self) -> bool:
        return bool(self.evicted or self.stranded)
