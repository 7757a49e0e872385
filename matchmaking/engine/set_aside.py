"""Jobs whose expressions ran out of budget in this cycle."""

from collections import Counter
from collections.abc import Hashable

from matchmaking.classad import BudgetExceeded
from matchmaking.classad.columns import fingerprint
from matchmaking.engine.shapes import Shape

# Finding out takes a whole budget each time, and a submission may have thousands of shapes.
MOST_PER_SUBMISSION = 3


class SetAside:
    def __init__(self) -> None:
        self._reasons: dict[Shape, str] = {}
        self._counts: Counter[Hashable] = Counter()

    def add(self, shape: Shape, failure: BudgetExceeded) -> str:
        cause = str(failure)
        self._reasons[shape] = f"It cannot be matched: {cause[0].lower()}{cause[1:]}"
        self._counts[_submission(shape)] += 1
        return self._reasons[shape]

    def reason(self, shape: Shape) -> str | None:
        if shape in self._reasons:
            return self._reasons[shape]
        if self._counts and self._counts[_submission(shape)] >= MOST_PER_SUBMISSION:
            return "It was not tried, because other jobs of its submission ran out of budget."
        return None


def _submission(shape: Shape) -> Hashable:
    return shape.submitter, fingerprint(shape.ad.lookup("clusterid"))
