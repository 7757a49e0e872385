"""Conditions on jobs by keys that were read beforehand, so that an index leads to each job."""

from collections.abc import Collection

from django.db.models import BooleanField, ExpressionWrapper, Q

from matchmaking.models import Pool
from matchmaking.services.key_lists import among

# Django leaves it out of an OR, where even an alternative with no rows spoils the database's plan.
NONE = Q(pk__in=[])


def keyed(field: str, keys: Collection[int]) -> Q:
    return Q(**{f"{field}__in": among(keys)}) if keys else NONE


def truth(condition: Q) -> ExpressionWrapper[Q]:
    """As a column."""
    return ExpressionWrapper(condition, BooleanField())


def of_batches(pool: Pool, condition: Q) -> Q:
    keys = pool.submissions.filter(condition).order_by().values_list("pk", flat=True)
    return keyed("submission", list(keys))
