import re
from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field, field_validator

from matchmaking.engine.recipes.joins import Join
from matchmaking.engine.recipes.recipe import Part, Recipe
from matchmaking.engine.settings.checks import PER_MACHINE_NAME, POOL_WIDE
from matchmaking.engine.settings.scopes import BASE

ATTRIBUTE = re.compile(r"\s*([A-Za-z_]\w*)\s*=\s*(\S.*)", re.A)


class Platforms(Recipe):
    """Say which programs run on which systems, and give machines attributes of your own."""

    name = "platforms"
    title = "Mixed platforms"
    pool_options = ("compatibility", "default_platform")
    shown_settings: ClassVar[Mapping[str, str]] = {
        "compatibility": "PLATFORM_COMPATIBILITY",
        "default_platform": "DEFAULT_JOB_PLATFORM",
    }

    compatibility: str = Field(
        "",
        title="What runs where",
        description="Read at each match, so an edit reaches queued jobs.",
        json_schema_extra={"rows": 10},
    )
    default_platform: str = Field(
        "",
        title="The platform of scripts",
        description="A script may wrap a binary. Empty means the pool's usual platform.",
    )
    attributes: str = Field(
        "",
        title="Custom attributes",
        description='One to a line, such as HasMatlab = true or Room = "B12".',
        json_schema_extra={"rows": 3},
    )

    @field_validator("attributes")
    @classmethod
    def _readable(cls, text: str) -> str:
        _attributes(text)
        return text

    def part(self) -> Part:
        typed = {name: getattr(self, option) for option, name in self.shown_settings.items()}
        attributes = _attributes(self.attributes)
        # A machine's list extends the pool's.
        listed = " ".join([f"$({self.macro('STARTD_ATTRS')})", *attributes])
        return Part(
            sets={name: text for name, text in typed.items() if text} | attributes,
            joins={"STARTD_ATTRS": (Join.LIST, listed)} if attributes else {},
        )


def _attributes(text: str) -> dict[str, str]:
    taken = {name.upper() for name in (*BASE, *POOL_WIDE)}
    attributes = {}
    for line in filter(str.strip, text.splitlines()):
        found = ATTRIBUTE.fullmatch(line)
        if not found:
            raise ValueError(f"{line[:40]!r} is not of the form Name = value")
        if found[1].upper() in taken or PER_MACHINE_NAME.fullmatch(found[1]):
            raise ValueError(f"{found[1]} is a setting; choose another name")
        attributes[found[1]] = found[2]
    return attributes
