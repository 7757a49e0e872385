"""The clauses of a constraint that the database can decide just as the evaluator would."""

from collections.abc import Iterable

from django.db import connection
from django.db.models import Q
from django.db.models.expressions import RawSQL

from matchmaking.classad import Attribute, Binary, Expr, Literal, Scope, without_parens
from matchmaking.models import Job, Pool

# Each attribute's column, and the jobs in which it is defined.
COLUMNS = {
    "clusterid": ("submission__cluster_id", Q()),
    "procid": ("proc_id", Q()),
    "jobstatus": ("status", Q()),
}
# An imported ad may lack these, or hold anything under their names.
OWN_COLUMNS = {
    "jobprio": ("priority", Q()),
    "numjobstarts": ("starts", Q()),
    "numholds": ("holds", Q()),
    "exitcode": ("exit_code", Q(exit_code__isnull=False, exit_signal=None)),
    "holdreasoncode": ("hold_code", Q(status=Job.Status.HELD)),
}
LOOKUPS = {"==": "exact", "!=": "exact", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
LARGEST_CLAUSE = 200  # SQLite refuses a deep tree


def decided(clause: Expr, pool: Pool) -> Q | None:
    """Exactly the jobs for which it is true, or None."""
    clause = without_parens(clause)
    if not isinstance(clause, Binary) or clause.size > LARGEST_CLAUSE:
        return None
    if clause.op in ("&&", "||"):
        left, right = decided(clause.left, pool), decided(clause.right, pool)
        if left is None or right is None:
            return None
        return left & right if clause.op == "&&" else left | right
    columns = COLUMNS | OWN_COLUMNS if pool.runs_jobs else COLUMNS
    key, value = _operands(clause)
    if key not in columns or type(value) is not int or clause.op not in LOOKUPS:
        return None
    column, defined = columns[key]
    compared = Q(**{f"{column}__{LOOKUPS[clause.op]}": value})
    return defined & (~compared if clause.op == "!=" else compared)


def narrowed(clause: Expr) -> Q:
    """At least the jobs for which it is true."""
    if isinstance(clause, Binary) and clause.op in ("==", "=?="):
        key, value = _operands(clause)
        is_name = isinstance(value, str) and value.isascii() and value.isalnum()
        if key == "owner" and is_name and len(str(value)) < 200:
            return Q(submission__owner__iexact=value)
    return Q()


def _operands(comparison: Binary) -> tuple[str, object]:
    name, constant = without_parens(comparison.left), without_parens(comparison.right)
    is_own = isinstance(name, Attribute) and name.scope is not Scope.TARGET
    if is_own and isinstance(name, Attribute) and isinstance(constant, Literal):
        return name.key, constant.value
    return "", None


def among(keys: Iterable[int]) -> RawSQL:
    """For `pk__in`: any number of keys as one parameter."""
    listed = ",".join(map(str, keys))
    if connection.vendor == "sqlite":
        return RawSQL("SELECT value FROM json_each(%s)", [f"[{listed}]"])
    return RawSQL("SELECT unnest(%s::bigint[])", [f"{{{listed}}}"])
