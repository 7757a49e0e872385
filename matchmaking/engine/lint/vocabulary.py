"""The attributes that an expression may read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Side = Literal["slot", "job"]


@dataclass(frozen=True, slots=True)
class Term:
    """An attribute. `type` is "number", "text", "boolean", "list", or "any" if it is not known."""

    name: str
    type: str = "any"
    description: str = ""
    values: tuple[str, ...] = ()  # the commonest first, as ClassAd text: strings have their quotes


@dataclass(frozen=True)
class Vocabulary:
    """Each side's attributes, by lower-case name."""

    slot: Mapping[str, Term]
    job: Mapping[str, Term]
