"""Which machines a group holds. No setting can change a fact, so none can move a machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from matchmaking.classad import ClassAd, Expr, Scope, Value, evaluate, is_true, parse, references
from matchmaking.formats.protocol import Hardware

FACTS = (
    *("Machine", "Arch", "OpSys", "OpSysName", "OpSysMajorVer", "OpSysAndVer"),
    *("DetectedCpus", "DetectedMemory", "TotalGPUs"),
)
Facts = tuple[Value, ...]  # in the order of FACTS
ReportedFacts = tuple[str | int, ...]
MACHINES_REMEMBERED = 20_000


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    members: frozenset[str] = frozenset()  # as listed, or as the constraint last found them
    constraint: str = ""


def groups_holding(groups: Sequence[Group], machine: str, hardware: Hardware) -> list[str]:
    """Asks the constraints, so that a machine is placed even in the midst of its first report."""
    constraints = tuple(group.constraint for group in groups if group.constraint)
    passed = _passed(constraints, reported_facts(machine, hardware)) if constraints else ()
    return [
        group.name
        for group in groups
        if (group.constraint in passed if group.constraint else machine in group.members)
    ]


@lru_cache(maxsize=MACHINES_REMEMBERED)
def _passed(constraints: tuple[str, ...], facts: ReportedFacts) -> tuple[str, ...]:
    return tuple(each for each in constraints if satisfies(each, facts))


def reported_facts(name: str, hardware: Hardware) -> ReportedFacts:
    system, version = hardware.opsys_name, hardware.opsys_major_version
    return (
        *(name, hardware.arch, hardware.opsys, system, version, f"{system}{version}"),
        *(hardware.cpus, hardware.memory_mb, len(hardware.gpu_ids)),
    )


def satisfies(constraint: str, facts: Facts) -> bool:
    return is_true(evaluate(_parsed(constraint), ClassAd(dict(zip(FACTS, facts, strict=True)))))


def unsteady_part(constraint: str) -> str | None:
    """What the constraint reads besides facts. Raises ClassAdSyntaxError."""
    read, known = references(_parsed(constraint)), {fact.lower() for fact in FACTS}
    for attribute in read.attributes:
        if attribute.scope is Scope.TARGET:
            return f"TARGET.{attribute.name}"
        if attribute.key not in known:
            return attribute.name
    if read.reads_clock or read.reads_random or read.reads_unknown:
        return "the clock, chance or a computed name"
    return None


@lru_cache(maxsize=1024)
def _parsed(constraint: str) -> Expr:
    return parse(constraint, old_syntax=True)
