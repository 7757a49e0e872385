"""The negotiator's settings, read and checked."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from matchmaking.classad import ClassAdSyntaxError, Expr, as_number, evaluate, parse
from matchmaking.formats.config.defaults import DEFAULTS

STRICT = "NEGOTIATOR_STRICT_PRIORITY"
_LIMIT = re.compile(r"(?P<name>.+)_limit")
_FAMILY_LIMIT = re.compile(r"concurrency_limit_default_(?P<name>.+)")


class SettingError(Exception):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(name, message)
        self.name = name
        self.message = message

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


@dataclass(frozen=True, slots=True)
class GroupRule:
    """An accounting group. Its quota is slot weight or, if `dynamic`, a fraction."""

    name: str
    quota: float
    dynamic: bool
    accepts_surplus: bool
    regroups: bool


@dataclass(frozen=True, slots=True)
class LimitCaps:
    """Concurrency limits, by lower-case name."""

    named: Mapping[str, float]
    families: Mapping[str, float]
    default: float

    def cap(self, name: str) -> float:
        if name in self.named:
            return self.named[name]
        return self.families.get(name.rpartition(".")[0], self.default)


@dataclass(frozen=True, slots=True)
class Policy:
    pre_job_rank: Expr
    post_job_rank: Expr
    preemption_requirements: Expr
    preemption_rank: Expr
    strict_priority: Expr | None  # of a job: its level
    considers_preemption: bool
    preempts_early: bool
    default_factor: float
    oversubscribes: bool
    groups: tuple[GroupRule, ...]  # parents before their children
    limits: LimitCaps

    @classmethod
    def from_settings(cls, settings: Mapping[str, str]) -> Self:
        """Takes expanded texts, with names in any case. Raises SettingError."""
        given = _Settings(settings)
        return cls(
            pre_job_rank=given.expression("NEGOTIATOR_PRE_JOB_RANK"),
            post_job_rank=given.expression("NEGOTIATOR_POST_JOB_RANK"),
            preemption_requirements=given.expression("PREEMPTION_REQUIREMENTS"),
            preemption_rank=given.expression("PREEMPTION_RANK"),
            strict_priority=given.expression(STRICT) if given.text(STRICT) else None,
            considers_preemption=given.flag("NEGOTIATOR_CONSIDER_PREEMPTION"),
            preempts_early=given.flag("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"),
            default_factor=given.number("DEFAULT_PRIO_FACTOR", least=1),
            oversubscribes=given.flag("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION"),
            groups=_groups(given),
            limits=_limits(given),
        )


class _Settings:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self.texts = {name.lower(): text.strip() for name, text in settings.items()}

    def text(self, name: str) -> str:
        return self.texts.get(name.lower(), DEFAULTS.get(name, ""))

    def expression(self, name: str, if_blank: str = "undefined") -> Expr:
        try:
            return parse(self.text(name) or if_blank, old_syntax=True)
        except ClassAdSyntaxError as error:
            raise SettingError(name, str(error)) from None

    def _value(self, name: str) -> float | None:
        """A blank number or switch has its default, whereas a blank expression is turned off."""
        return as_number(evaluate(self.expression(name, DEFAULTS.get(name, "0")), now=0))

    def flag(self, name: str) -> bool:
        value = self._value(name)
        if value is None:
            raise SettingError(name, "must be true or false")
        return bool(value)

    def number(self, name: str, least: float = 0, most: float = math.inf) -> float:
        value = self._value(name)
        if value is None or not least <= value <= most or math.isinf(value):
            bounds = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
            raise SettingError(name, f"must be a number {bounds}")
        return value

    def group_flag(self, name: str, group: str) -> bool:
        own = f"{name}_{group}"
        return self.flag(own if self.text(own) else name)


def _groups(given: _Settings) -> tuple[GroupRule, ...]:
    names = {name.lower(): name for name in re.findall(r"[^\s,]+", given.text("GROUP_NAMES"))}
    for name in names.values():
        parent, dot, _ = name.rpartition(".")
        if dot and parent.lower() not in names:
            raise SettingError("GROUP_NAMES", f"lists {name} but not its parent, {parent}")
    return tuple(_group(given, names[key]) for key in sorted(names))


def _group(given: _Settings, name: str) -> GroupRule:
    static, fraction = f"GROUP_QUOTA_{name}", f"GROUP_QUOTA_DYNAMIC_{name}"
    dynamic = not given.text(static)
    return GroupRule(
        name=name,
        quota=given.number(fraction, most=1) if dynamic else given.number(static),
        dynamic=dynamic,
        accepts_surplus=given.group_flag("GROUP_ACCEPT_SURPLUS", name),
        regroups=given.group_flag("GROUP_AUTOREGROUP", name),
    )


def false_limits(settings: Mapping[str, str]) -> set[str]:
    """In lower case, the names that end in _LIMIT but hold no cap, as CGROUP_MEMORY_LIMIT does."""
    given, found = _Settings(settings), set()
    for name in filter(_LIMIT.fullmatch, given.texts):
        try:
            given.number(name)
        except SettingError:
            found.add(name)
    return found


def _limits(given: _Settings) -> LimitCaps:
    def caps(pattern: re.Pattern[str]) -> dict[str, float]:
        found = (pattern.fullmatch(name) for name, text in given.texts.items() if text)
        return {each["name"]: given.number(each[0].upper()) for each in found if each}

    return LimitCaps(caps(_LIMIT), caps(_FAMILY_LIMIT), given.number("CONCURRENCY_LIMIT_DEFAULT"))
