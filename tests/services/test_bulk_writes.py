import pytest
from django.db import DataError, connection, transaction

from matchmaking.models import Job
from matchmaking.services.bulk import rows_insert, rows_update
from tests.support.pool import submit

TEXT = 'é "\\ %s \n'


@pytest.fixture
def pattern(ann, pool):
    batch = submit(ann)
    batch.jobs.all().delete()
    return Job(pool=pool, submission=batch)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("reason", [TEXT, TEXT]),
        ("reason", ["null", ""]),
        ("inputs", [None, None]),
        ("inputs", [None, [TEXT]]),
        ("ad", [{"A": TEXT}] * 2),
        ("ad", [{"A": 1}, {"A": True}, {"A": 1.0}]),
        ("wall_seconds", [0.1 + 0.2] * 2),
    ],
)
def test_each_row_gets_its_value_whether_or_not_all_share_it(pattern, column, values):
    rows_insert(pattern, [{"proc_id": at, column: value} for at, value in enumerate(values)])
    assert repr(list(Job.objects.values_list(column, flat=True))) == repr(values)

    keys = Job.objects.values_list("pk", flat=True)
    rows_update(Job, [{"id": key, column: it} for key, it in zip(keys, values[::-1], strict=True)])
    assert repr(list(Job.objects.values_list(column, flat=True))) == repr(values[::-1])


@pytest.mark.parametrize("other", ["x", "x" * 256])
def test_a_text_too_long_for_its_column_is_never_cut(pattern, other):
    rows = [{"proc_id": 0, "slot_name": "x" * 256}, {"proc_id": 1, "slot_name": other}]
    if connection.vendor == "postgresql":
        with pytest.raises(DataError), transaction.atomic():
            rows_insert(pattern, rows)
    else:
        rows_insert(pattern, rows)
        assert len(Job.objects.first().slot_name) == 256
