"""What the writers of a mirror's slots and jobs share."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from itertools import islice
from typing import TypeVar

from django.db import connection, transaction

from matchmaking.classad import ClassAd, ClassAdSyntaxError
from matchmaking.formats.ads.private import drop_private
from matchmaking.services.imports.rows import Fields, UnusableError

Item = TypeVar("Item")
Ad = Mapping[str, object]


def fingerprint(line: bytes) -> bytes:
    """Most ads are as they were at the last reading, and this finds them without parsing."""
    return hashlib.blake2b(line, digest_size=16).digest()


def fields_of(data: Ad, now: datetime) -> Fields:
    try:
        ad = ClassAd.from_json(data)
    except ClassAdSyntaxError:
        raise UnusableError("one of its expressions cannot be read") from None
    drop_private(ad)
    return Fields(ad, now)


def left_out(noun: str, reasons: Counter[str]) -> str:
    return " ".join(
        f"{count:,} {noun}{' is' if count == 1 else 's are'} left out: {why}."
        for why, count in reasons.most_common(3)
    )


def pieces(items: Iterable[Item], size: int) -> Iterator[tuple[list[Item], bool]]:
    """Each with whether it is the last. There is always one."""
    remaining = iter(items)
    while len(piece := list(islice(remaining, size))) == size:
        yield piece, False
    yield piece, True


def whole_reading() -> AbstractContextManager[object]:
    """Makes its pieces appear together. Not on SQLite, where all other writers would wait."""
    return nullcontext() if connection.vendor == "sqlite" else transaction.atomic()
