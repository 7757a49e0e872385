"""The clauses of a constraint that the database can decide just as the evaluator would."""

import re
from collections.abc import Collection, Mapping
from functools import reduce
from operator import or_

from django.db.models import Q, TextField, Value
from django.db.models.fields.json import KeyTextTransform
from django.db.models.functions import Cast, Coalesce
from django.db.models.lookups import Contains, EndsWith, IContains

from matchmaking.classad import Attribute, Binary, Call, Expr, Literal, Scope, without_parens
from matchmaking.models import Job
from matchmaking.models.job_columns import USUALLY_OWN
from matchmaking.models.jobs import IS_UNUSUAL
from matchmaking.services.jobs.keys import NONE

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
IS_MEASURED, IS_UNMEASURED = Q(memory_mb__gt=0), Q(memory_mb=0)
MEASURED_COLUMNS: Columns = {**OWN_COLUMNS, "memoryusage": ("memory_mb", Q())}
OWN_TEXTS = {name.lower(): name for name in USUALLY_OWN if name != "ProcId"}
LOOKUPS = {"==": "exact", "!=": "exact", "<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
PLAIN_START = re.compile(r"\^?([A-Za-z0-9 _=/:,@-]{1,200})([^|]*)")  # of a regular expression
STORED_MARK = ")/"  # ends what an ad does not store as it is
MAX_SQL_TERMS = 20
LARGEST_EXACT = 2**53  # when it is compared with a real
# SQLite refuses a deep tree, and its parser many brackets within one another.
LARGEST_CLAUSE, MOST_BRACKETS = 200, 12


def decided(clause: Expr, columns: Columns, brackets: int = 0) -> Q | None:
    """Exactly the jobs for which it is true, or None."""
    brackets += without_parens(clause) is not clause
    clause = without_parens(clause)
    if not isinstance(clause, Binary) or clause.size > LARGEST_CLAUSE or brackets > MOST_BRACKETS:
        return None
    if clause.op in ("&&", "||"):
        left, right = (decided(it, columns, brackets) for it in (clause.left, clause.right))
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
    if clause.op != "!=":
        return defined & Q(**{f"{column}__{LOOKUPS[clause.op]}": value})
    if key == "owner":
        return ~Q(**{column: value})
    # Unlike a negation, this can use an index.
    return defined & (Q(**{f"{column}__lt": value}) | Q(**{f"{column}__gt": value}))


def narrowed(clause: Expr) -> Q:
    """At least the jobs for which it is true."""
    if isinstance(clause, Binary) and clause.op in ("==", "=?="):
        key, value = _operands(clause)
        if key == "owner" and _is_name(value):
            return Q(submission__owner__iexact=value)
    return Q()


def sifted(clause: Expr) -> Q:
    """At least the jobs for which it is true: not those whose own text lacks what it seeks."""
    key, sought, ignores_case = _sought(clause)
    if key not in OWN_TEXTS or not sought:
        return Q()
    own = KeyTextTransform(OWN_TEXTS[key], "ad")
    text = Coalesce(own, Value(STORED_MARK), output_field=TextField())
    has_it = IContains(text, sought) if ignores_case else Contains(text, sought)
    return Q(has_it) | Q(EndsWith(text, STORED_MARK))


def overriding(keys: Collection[str]) -> Q:
    """At least the jobs that have a value of their own for one of these."""
    usual = [name for name in USUALLY_OWN if name.lower() in keys]
    mentions = (Q(IContains(Cast("ad", TextField()), f'"{key}":')) for key in keys)
    others = IS_UNUSUAL & (reduce(or_, mentions, NONE) if are_plain(keys) else Q())
    return Q(ad__has_any_keys=usual) | others if usual else others


def are_plain(names: Collection[str]) -> bool:
    """Whether the database can look for these attributes as the evaluator would."""
    return len(names) <= MAX_SQL_TERMS and all(it.isascii() and it.isidentifier() for it in names)


def _sought(clause: Expr) -> tuple[str, str, bool]:
    """An attribute, a text that it must have for the clause to hold, and whether in any case."""
    match clause:
        case Binary(op="==" | "=?="):
            key, value = _operands(clause)
            if isinstance(value, str) and (plain := PLAIN_START.match(value)):
                return key, plain[1], True
        case Call(key="regexp", args=(Literal(value=str(pattern)), subject, *options)):
            is_known = options in ([], [Literal("i")])
            if is_known and (plain := PLAIN_START.fullmatch(pattern)):
                # What follows may make the last letter optional.
                return _own_key(subject), plain[1][:-1] if plain[2] else plain[1], bool(options)
    return "", "", False


def _is_name(value: object) -> bool:
    return isinstance(value, str) and NAME.fullmatch(value) is not None


def _operands(comparison: Binary) -> tuple[str, object]:
    constant = without_parens(comparison.right)
    if isinstance(constant, Literal):
        return _own_key(comparison.left), constant.value
    return "", None


def _own_key(operand: Expr) -> str:
    name = without_parens(operand)
    return name.key if isinstance(name, Attribute) and name.scope is not Scope.TARGET else ""
