"""What every recipe has: options, and the part of a policy that follows from them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from matchmaking.engine.recipes.joins import Join
from matchmaking.formats.macros import Macros

USER_OR_GROUP = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
LONGEST_SECONDS = 10**8


class RecipeConflictError(Exception):
    """The recipe cannot do its work beside a setting, which the message names."""


@dataclass(frozen=True)
class Part:
    """`sets` takes a setting's place, whereas `joins` adds a term to what it says already."""

    sets: Mapping[str, str] = field(default_factory=dict)
    joins: Mapping[str, tuple[Join, str]] = field(default_factory=dict)


class Recipe(BaseModel):
    """The fields are the form, and the docstring is its introduction."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    name: ClassVar[str]
    title: ClassVar[str]
    suits_a_machine: ClassVar[bool] = True
    pool_options: ClassVar[tuple[str, ...]] = ()  # those that one machine cannot have
    shown_settings: ClassVar[Mapping[str, str]] = {}  # options that are a setting's very text

    @abstractmethod
    def part(self) -> Part: ...

    def check_beside(self, others: Macros) -> None:
        """Raises RecipeConflictError if the settings, without this recipe, would defeat it."""

    @classmethod
    def macro(cls, ending: str = "") -> str:
        """The name of a macro of its own. With no ending, the one that records its form."""
        return f"RECIPE_{cls.name.upper().replace('-', '_')}_{ending}".removesuffix("_")
