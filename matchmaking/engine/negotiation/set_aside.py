"""Jobs whose expressions ran out of budget in this cycle."""

from collections import Counter
from collections.abc import Hashable

from matchmaking.classad import BudgetExceeded, ClassAd
from matchmaking.classad.columns import fingerprint

# Finding out takes a whole budget each time, and one user may have thousands of shapes.
MOST_PER_SUBMISSION = 3
MOST_PER_OWNER = 6


class SetAside:
    """A job stands for its shape."""

    def __init__(self) -> None:
        self._reasons: dict[int, str] = {}
        self._submissions: Counter[Hashable] = Counter()
        self._owners: Counter[str | None] = Counter()

    def add(self, job: ClassAd, failure: BudgetExceeded) -> str:
        cause = str(failure)
        reason = self._reasons[id(job)] = f"It cannot be matched: {cause[0].lower()}{cause[1:]}"
        self._submissions[_submission(job)] += 1
        self._owners[_owner(job)] += 1
        return reason

    def reason(self, job: ClassAd) -> str | None:
        if not self._reasons:
            return None
        if id(job) in self._reasons:
            return self._reasons[id(job)]
        if self._submissions[_submission(job)] >= MOST_PER_SUBMISSION:
            return "It was not tried, because other jobs of its submission ran out of budget."
        if self._owners[_owner(job)] >= MOST_PER_OWNER:
            return "It was not tried, because other jobs of its owner ran out of budget."
        return None


def _owner(job: ClassAd) -> str | None:
    """Not the submitter, whose name a job may choose, and may make costly to find out."""
    return next((it for it in map(job.lookup, ("owner", "user")) if isinstance(it, str)), None)


def _submission(job: ClassAd) -> Hashable:
    return _owner(job), fingerprint(job.lookup("clusterid"))
