"""The part of a job's ad that is for its owner and admins only."""

from functools import lru_cache

from matchmaking.classad import ClassAd, Expr, references
from matchmaking.engine.clauses import clauses_of

PRIVATE_JOB_ATTRIBUTES = ("env", "environment")


class Redactor:
    """Makes ads public. Those that shared a parent still do, which keeps matching quick."""

    def __init__(self) -> None:
        # By identity. Keeping the original stops its id from being used again.
        self._parents: dict[int, tuple[ClassAd, ClassAd]] = {}

    def public(self, job: ClassAd) -> ClassAd:
        parent = None if job.parent is None else self._public_parent(job.parent)
        if job.own.keys().isdisjoint(PRIVATE_JOB_ATTRIBUTES):
            return job if parent is job.parent else job.over(parent)
        own = {k: v for k, v in job.own_items() if k.lower() not in PRIVATE_JOB_ATTRIBUTES}
        return ClassAd(own, parent)

    def _public_parent(self, parent: ClassAd) -> ClassAd:
        if id(parent) not in self._parents:
            self._parents[id(parent)] = parent, self.public(parent)
        return self._parents[id(parent)][1]


def public_ad(job: ClassAd) -> ClassAd:
    return Redactor().public(job)


def reads_private(job: ClassAd) -> bool:
    """Whether one of the job's own expressions names a private attribute."""
    ad: ClassAd | None = job
    while ad is not None:
        if any(isinstance(each, Expr) and _names_private(each) for each in ad.own.values()):
            return True
        ad = ad.parent
    return False


@lru_cache(maxsize=4096)
def _names_private(expr: Expr) -> bool:
    """Clause by clause, since many jobs' Requirements have the same ones."""
    if len(clauses := clauses_of(expr)) > 1:
        return any(map(_names_private, clauses))
    return any(each.key in PRIVATE_JOB_ATTRIBUTES for each in references(expr).attributes)
