from typing import Any

from django.db.models import FloatField, Func


class Epoch(Func):
    """A moment in Unix seconds."""

    template = "date_part('epoch', %(expressions)s)"  # EXTRACT makes a decimal, which is far slower
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "round((julianday(%(expressions)s) - 2440587.5) * 86400, 3)"
        return self.as_sql(compiler, connection, template=template, **extra)
