import re
from typing import Literal, NamedTuple

from pydantic import Field, ValidationInfo, field_validator

from matchmaking.classad import references
from matchmaking.engine.recipes.joins import Join
from matchmaking.engine.recipes.recipe import (
    LONGEST_SECONDS,
    USER_OR_GROUP,
    Part,
    Recipe,
    RecipeConflictError,
)
from matchmaking.engine.settings.values import expression, flag, words
from matchmaking.formats.macros import Macros

CAP = re.compile(rf"\s*(?:(user|group)\s+({USER_OR_GROUP})|everyone)\s*=\s*(\S+)\s*")
MOST_TIERS = 20


class Cap(NamedTuple):
    kind: str  # user, group or everyone
    name: str
    level: int

    def condition(self) -> str:
        """The server sets what it reads. A group's members are capped outside the group too."""
        if self.kind == "user":
            return f'TARGET.Owner == "{self.name}"'
        group = f'substr(strcat(TARGET.AcctGroup ?: "", "."), 0, {len(self.name) + 1})'
        member = f'stringListIMember(TARGET.Owner, "$(GROUP_USERS_{self.name})")'
        return f'{group} == "{self.name}." || {member}'


class Priority(Recipe):
    """Serve jobs by their priority or tier instead of by fair share."""

    name = "priority"
    title = "Priority instead of fair share"
    suits_a_machine = False

    by: Literal["priority", "tier"] = Field(
        "priority",
        title="Order jobs by",
        description='In a submit file: priority = 10, or +TIER = "HIGH".',
    )
    tiers: str = Field(
        "HIGH, MEDIUM, LOW",
        title="Tiers, highest first",
        description="A job with none, or with an unknown one, is below them all.",
    )
    strict: bool = Field(
        True,
        title="The order holds across users",
        description="Fair share then decides only between jobs of one level.",
    )
    preempts: bool = Field(True, title="A higher job evicts a lower one")
    retirement_seconds: int = Field(
        0,
        ge=0,
        le=LONGEST_SECONDS,
        title="Seconds that a job may run before it is evicted",
        description="Stops the churn of preemption. 0 leaves MAXJOBRETIREMENTTIME as it is.",
    )
    caps: str = Field(
        "",
        title="Caps",
        description="One to a line: user ann = 10, group physics = 5, everyone = 0; or with "
        "tiers, user ann = HIGH. A job above its cap counts as at the cap.",
        json_schema_extra={"rows": 3},
    )

    @field_validator("tiers")
    @classmethod
    def _plain_words(cls, text: str) -> str:
        names = re.findall(r"[^\s,]+", text.upper())
        if not 0 < len(set(names)) == len(names) <= MOST_TIERS:
            raise ValueError(f"name from 1 to {MOST_TIERS} tiers, each once")
        for name in names:
            if not re.fullmatch(r"[\w-]+", name, re.A) or name == "NONE":
                raise ValueError(f"{name[:40]!r} cannot be a tier's name")
        return ", ".join(names)

    @field_validator("caps")
    @classmethod
    def _readable(cls, text: str, given: ValidationInfo) -> str:
        if "by" in given.data and "tiers" in given.data:
            _caps(text, _levels(given.data["by"], given.data["tiers"]))
        return text

    def part(self) -> Part:
        levels, level = _levels(self.by, self.tiers), self.macro("LEVEL")
        asked = "TARGET.JobPrio"
        if levels:
            tests = (f'(TARGET.TIER == "{it}") =?= true ? {at} : ' for it, at in levels.items())
            asked = f"({''.join(tests)}0)"
        sets = {level: asked}
        if caps := _caps(self.caps, levels):
            own, cap = self.macro("ASKED"), self.macro("CAP")
            sets = {own: asked, cap: _first_cap(caps, f"$({own})")}
            sets[level] = f"min({{$({own}), $({cap})}})"
        if self.strict:
            sets["NEGOTIATOR_STRICT_PRIORITY"] = f"$({level})"
        if self.retirement_seconds:
            sets["MAXJOBRETIREMENTTIME"] = str(self.retirement_seconds)
        return Part(sets, {"RANK": (Join.PLUS, f"$({level}) * 10")} if self.preempts else {})

    def check_beside(self, others: Macros) -> None:
        if not (self.strict or self.preempts):
            raise RecipeConflictError(
                "With neither an order across users nor evictions, it does nothing."
            )
        if self.preempts and not flag(others, "NEGOTIATOR_CONSIDER_PREEMPTION"):
            raise RecipeConflictError(
                "NEGOTIATOR_CONSIDER_PREEMPTION is false, so no job can evict another."
            )
        caps = _caps(self.caps, _levels(self.by, self.tiers))
        groups = {name.lower() for name in words(others, "GROUP_NAMES")}
        for cap in caps:
            if cap.kind == "group" and cap.name.lower() not in groups:
                raise RecipeConflictError(f"GROUP_NAMES has no group {cap.name} to cap.")
        rank = expression(others, "RANK")
        for read in references(rank).attributes if caps and rank else ():
            if read.key == ("tier" if self.by == "tier" else "jobprio"):
                raise RecipeConflictError(
                    f"RANK reads {read.name} itself, which would get round the caps. "
                    "Take it out of RANK first."
                )


def _levels(by: str, tiers: str) -> dict[str, int]:
    """Empty where jobs go by their priority."""
    names = tiers.split(", ") if by == "tier" else []
    return {name: len(names) - at for at, name in enumerate(names)}


def _caps(text: str, levels: dict[str, int]) -> list[Cap]:
    caps = []
    for line in filter(str.strip, text.splitlines()):
        found = CAP.fullmatch(line)
        if not found:
            raise ValueError(
                f"{line[:40]!r} is not `user NAME = `, `group NAME = ` or `everyone = `"
            )
        caps.append(Cap(found[1] or "everyone", found[2] or "", _level(found[3], levels)))
    return caps


def _level(word: str, levels: dict[str, int]) -> int:
    if not levels:
        if not re.fullmatch(r"[-+]?[0-9]{1,9}", word):
            raise ValueError(f"{word[:40]!r} is not a whole number")
        return int(word)
    if word.upper() not in (*levels, "NONE"):
        raise ValueError(f"{word[:40]!r} is not one of {', '.join(levels)} or none")
    return levels.get(word.upper(), 0)


def _first_cap(caps: list[Cap], uncapped: str) -> str:
    """A user's own, else that of the first group listed, else everyone's."""
    named = [cap for kind in ("user", "group") for cap in caps if cap.kind == kind]
    tests = "".join(f"{cap.condition()} ? {cap.level} : " for cap in named)
    return f"({tests}{next((cap.level for cap in caps if cap.kind == 'everyone'), uncapped)})"
