"""What the indexes on jobs compute from a row. A query uses one only if it says the same."""

from typing import Any

from django.db import models
from django.db.models.functions import Coalesce, Left

# What the jobs of a submission usually differ in.
USUALLY_OWN = ("Arguments", "Out", "Err", "GlobalJobId", "Args", "In", "UserLog", "ProcId")
HEAD_LENGTH = 200


class Host(models.Func):
    """The machine in a slot's name: what follows the last @, if there is one."""

    template = "split_part(%(expressions)s, '@', -1)"
    output_field = models.TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        before = "rtrim(%(expressions)s, replace(%(expressions)s, '@', ''))"
        template = f"substr(%(expressions)s, length({before}) + 1)"
        return self.as_sql(compiler, connection, template=template)


class Seconds(models.Func):
    """To the first moment from the second, or -1 if either is unknown."""

    template, arg_joiner = "coalesce(date_part('epoch', %(expressions)s), -1)", " - "
    output_field = models.FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        template = "coalesce(round((julianday(%(expressions)s)) * 86400, 3), -1)"
        return self.as_sql(compiler, connection, template=template, arg_joiner=") - julianday(")


class IsUnusual(models.Func):
    """Whether a job's own ad has any name but those of USUALLY_OWN, spelt as they are there."""

    template = f"(%(expressions)s - '{{{','.join(USUALLY_OWN)}}}'::text[] <> '{{}}')"
    output_field = models.BooleanField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        paths = ", ".join(f"'$.{name}'" for name in USUALLY_OWN)
        template = f"(json_remove(%(expressions)s, {paths}) <> '{{}}')"
        return self.as_sql(compiler, connection, template=template)


HOST = Host("slot_name")
REASON_HEAD = Left("reason", HEAD_LENGTH)  # An index cannot hold a long text.
FIRST_WAIT = Seconds(Coalesce("first_started_at", "started_at"), "queued_at")
