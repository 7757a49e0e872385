"""The clauses of a constraint that the database can decide just as the evaluator would."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import Func, Q, TextField

from matchmaking.classad import Attribute, Binary, Expr, Literal, Scope, without_parens
from matchmaking.models import Job

# Each attribute's column, and the jobs in which it is defined.
Columns = Mapping[str, tuple[str, Q]]

COLUMNS: Columns = {
    "clusterid": ("submission__cluster_id", Q()),
    "procid": ("proc_id", Q()),
    "jobstatus": ("status", Q()),
}
# An imported ad may lack these, or hold anything under their names.
OWN_COLUMNS: Columns = {
    **COLUMNS,
    "owner": ("submission__owner", Q()),
    "jobprio": ("priority", Q()),
    "numjobstarts": ("starts", Q()),
    "numjobcompletions": ("completions", Q()),
    "numholds": ("holds", Q()),
    "remotewallclocktime": ("wall_seconds", Q()),
    "remoteusercpu": ("cpu_seconds", Q()),
    "exitcode": ("exit_code", Q(exit_code__isnull=False, exit_signal=None)),
    "holdreasoncode": ("hold_code", Q(status=Job.Status.HELD)),
}
# Until it has been measured, a job may have a MemoryUsage from its submit file.
IS_MEASURED = Q(memory_mb__gt=0)
MEASURED_COLUMNS: Columns = {**OWN_COLUMNS, "memoryusage": ("memory_mb", Q())}
# What the jobs of a submission usually differ in.
USUALLY_OWN = ("Arguments", "Args", "In", "Out", "Err", "UserLog", "ProcId", "GlobalJobId")
LOOKUPS = {"==": "exact", "!=": "exact", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
LARGEST_EXACT = 2**53  # when it is compared with a real
LARGEST_CLAUSE = 200  # SQLite refuses a deep tree


def decided(clause: Expr, columns: Columns) -> Q | None:
    """Exactly the jobs for which it is true, or None."""
    clause = without_parens(clause)
    if not isinstance(clause, Binary) or clause.size > LARGEST_CLAUSE:
        return None
    if clause.op in ("&&", "||"):
        left, right = decided(clause.left, columns), decided(clause.right, columns)
        if left is None or right is None:
            return None
        return left & right if clause.op == "&&" else left | right
    key, value = _operands(clause)
    if key not in columns or clause.op not in LOOKUPS:
        return None
    if key == "owner":
        if not (LOOKUPS[clause.op] == "exact" and _is_name(value)):
            return None
        value = str(value).lower()  # as user names are
    elif type(value) is not int or abs(value) > LARGEST_EXACT:
        return None
    column, defined = columns[key]
    compared = Q(**{f"{column}__{LOOKUPS[clause.op]}": value})
    return defined & (~compared if clause.op == "!=" else compared)


def narrowed(clause: Expr) -> Q:
    """At least the jobs for which it is true."""
    if isinstance(clause, Binary) and clause.op in ("==", "=?="):
        key, value = _operands(clause)
        if key == "owner" and _is_name(value):
            return Q(submission__owner__iexact=value)
    return Q()


class OwnText(Func):
    """A job's own attributes as text. Some may be left out, so that there is less to search."""

    template = "CAST(%(expressions)s AS text)"
    output_field = TextField()

    def __init__(self, keeping: Collection[str]) -> None:
        super().__init__(
            "ad", unread=",".join(it for it in USUALLY_OWN if it.lower() not in keeping)
        )

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        template = "(%(expressions)s - '{%(unread)s}'::text[])::text"
        return self.as_sql(compiler, connection, template=template)


def _is_name(value: object) -> bool:
    return isinstance(value, str) and NAME.fullmatch(value) is not None


def _operands(comparison: Binary) -> tuple[str, object]:
    name, constant = without_parens(comparison.left), without_parens(comparison.right)
    is_own = isinstance(name, Attribute) and name.scope is not Scope.TARGET
    if is_own and isinstance(name, Attribute) and isinstance(constant, Literal):
        return name.key, constant.value
    return "", None
