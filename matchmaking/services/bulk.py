"""Reading and writing many rows at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from django.db import models

BATCH = 2000

Item = TypeVar("Item")


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, BATCH)):
        yield batch


def save_all(records: Sequence[models.Model], fields: list[str]) -> None:
    """Update rows that exist. An upsert is many times faster than bulk_update's CASE chains."""
    if records:
        type(records[0])._default_manager.bulk_create(
            records, BATCH, update_conflicts=True, unique_fields=["pk"], update_fields=fields
        )
