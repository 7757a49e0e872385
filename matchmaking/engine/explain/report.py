"""What an explanation holds. The API and `--json` give these fields as they are."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Step:
    key: str
    label: str
    slots: int  # those that are left after it
    lost: int


@dataclass(frozen=True)
class Clause:
    """Its five counts add up to all the slots."""

    text: str
    true: int
    false: int
    undefined: int
    error: int
    not_asked: int  # slots that have no such clause
    stops: int  # slots that reach its step of the funnel, and fail here first
    true_now: int  # with the partitionable slots as they are
    alike: int = 0  # further clauses counted here, which differ only in their constants
    expr: str = ""  # whole, if it can be evaluated and is of a handy length
    example: str = ""  # a slot where it fails
    values: list[str] = field(default_factory=list)  # what it reads there
    missing: list[str] = field(default_factory=list)  # why it is undefined


@dataclass(frozen=True)
class ClauseTable:
    """The `stops` of its clauses and `unlisted` add up to what its step of the funnel loses."""

    key: str  # of that step
    title: str
    side: str  # whose clauses they are: "job" or "slot"
    clauses: list[Clause]
    unlisted: int


@dataclass(frozen=True)
class Change:
    sentence: str
    assignments: list[str]  # as `poolweb qedit` takes them
    slots: int  # would take the job, and are not closed
    free: int  # of those, now


@dataclass(frozen=True)
class Rival:
    name: str
    priority: float  # effective: lower goes first
    slots: int  # that it holds, of those that suit the job
    is_waiting: bool = False  # has idle jobs, and a better priority


@dataclass(frozen=True)
class Analysis:
    submitter: str = ""
    priority: float = 0
    partitionable: int = 0
    is_suited: bool = False  # by some slot that is not closed, so that its turn matters
    funnel: list[Step] = field(default_factory=list)
    tables: list[ClauseTable] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    rivals: list[Rival] = field(default_factory=list)
    own_ahead: int = 0  # idle jobs of its owner that are tried before it
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Explanation:
    job: str
    status: str
    cause: str
    sentence: str
    analysis: Analysis | None = None  # only of an idle job
