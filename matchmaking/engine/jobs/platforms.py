"""From a job's platforms to the attributes that keep it on machines which can run it."""

from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from matchmaking.classad import (
    UNDEFINED,
    Attribute,
    Binary,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    Parens,
    Scope,
    as_expr,
    is_true,
    parse,
    references,
    unparse,
)
from matchmaking.classad.ad import Stored
from matchmaking.engine.platforms import ANY, describe, parse_platforms, release_number
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.executables import Platform

# What a user may set to change a job's platform, and what the server works out.
DECLARING_KEYS = ("jobplatform", "universal_binary", "requirements")
DERIVED = ("JobPlatformSource", "PlatformSuits", "PlatformIsEmulated")
SUITS = Attribute("PlatformSuits", "MY")
PLATFORM_KEYS = frozenset({"arch", "opsys", "opsysandver", "opsysname"})

PlaceOf = Callable[[str], Place]


class Source(StrEnum):
    DECLARED = "declared"
    EXECUTABLE = "executable"
    POOL = "pool"
    UNREAD = "unread"  # in a preview, before the executable is uploaded


class Origin(NamedTuple):
    platforms: tuple[Platform, ...]
    source: Source


def declared(job: ClassAd, place_of: PlaceOf) -> Origin | None:
    if job.get("JobPlatform", UNDEFINED) is UNDEFINED:
        return None
    try:
        return Origin(parse_platforms(job.text("JobPlatform")), Source.DECLARED)
    except ValueError as error:
        raise FormatError(place_of("JobPlatform"), f"JobPlatform {error}") from None


def platform_attributes(job: ClassAd, origin: Origin, place_of: PlaceOf) -> dict[str, Stored]:
    """With its Requirements, which gain a clause if they need one."""
    platforms, requirements = origin.platforms, job.get("Requirements", True)
    if _is_overruled(job, origin.source):
        platforms = ()
    if is_true(job.evaluate("universal_binary")) and len({it.arch for it in platforms}) == 1:
        # Nothing says which other CPUs it contains.
        platforms = tuple(each._replace(arch=ANY) for each in platforms)
    try:
        requirements = _with_clause(as_expr(requirements)) if platforms else requirements
    except ClassAdSyntaxError as error:
        raise FormatError(place_of("Requirements"), error.message) from None
    suits, emulated = _conditions(platforms) if platforms else (True, False)
    return {
        "JobPlatform": describe(origin.platforms),
        "JobPlatformSource": origin.source.value,
        "PlatformSuits": suits,
        "PlatformIsEmulated": emulated,
        "Requirements": requirements,
    }


def platform_summary(job: ClassAd) -> str:
    """For people: the platform, and where it came from."""
    source = Source(job.text("JobPlatformSource"))
    if _is_overruled(job, source):
        return "as its Requirements say"
    universal = ", universal" * is_true(job.evaluate("universal_binary"))
    return {
        Source.DECLARED: "{}, as declared",
        Source.EXECUTABLE: "{}, from its executable",
        Source.POOL: "{}, the pool's usual",
        Source.UNREAD: "read from its executable, once that is uploaded",
    }[source].format(job.text("JobPlatform") + universal)


def _is_overruled(job: ClassAd, source: Source) -> bool:
    return source != Source.DECLARED and _names_platform(as_expr(job.get("Requirements", True)))


@lru_cache(maxsize=256)
def _names_platform(requirements: Expr) -> bool:
    mentions = references(requirements).attributes
    return any(each.key in PLATFORM_KEYS and each.scope is not Scope.MY for each in mentions)


@lru_cache(maxsize=256)
def _with_clause(requirements: Expr) -> Expr:
    if any(each.key == SUITS.key for each in references(requirements).attributes):
        return requirements
    is_chain = isinstance(requirements, Binary) and requirements.op == "&&"
    own = unparse(requirements if is_chain else Parens(requirements))
    # Through text, as it will be stored, so that one which has grown too deep is refused now.
    return parse(f"{own} && ({unparse(SUITS)})")


@lru_cache(maxsize=256)
def _conditions(platforms: tuple[Platform, ...]) -> tuple[Expr, Expr]:
    """Whether a slot can run one of them, and whether only by emulation."""

    def where(test: str) -> str:
        return " || ".join(
            f"TARGET.Runs_{each.opsys}_{each.arch} {test}{_recent_enough(each)}"
            for each in platforms
        )

    natively = where('=?= "natively"')
    return parse(where("=!= undefined")), parse(f"MY.PlatformSuits && !({natively})")


def _recent_enough(platform: Platform) -> str:
    """A machine whose agent names no release is given the benefit of the doubt."""
    if not platform.release:
        return ""
    return f" && (TARGET.OpSysReleaseNumber < {release_number(platform.release)}) =!= true"
