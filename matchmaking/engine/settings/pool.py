"""The pool-wide settings that a live pool reads besides the negotiator's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from matchmaking.classad import Expr, Literal
from matchmaking.engine.jobs.policy import POOL_SETTINGS, PoolRules, Rule
from matchmaking.engine.platforms import PlatformRules
from matchmaking.engine.settings.values import expression, number, text_of, words
from matchmaking.formats.macros import Macros

NICE_GROUP = "nice-user"
EVERYONE = "*"
QUOTA = "STORAGE_QUOTA_MB"
DEFAULT_QUOTA_MB = 100 * 1024
LEASE = "JOB_DEFAULT_LEASE_DURATION"
LONGEST_LEASE_SECONDS = 30 * 86400


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    users: Sequence[str]  # who may submit to it
    factor: float | None

    def admits(self, username: str) -> bool:
        return EVERYONE in self.users or username in self.users


@dataclass(frozen=True, slots=True)
class PoolSettings:
    cycle_seconds: float
    half_life: float
    factor: float
    lease_seconds: float
    polling_seconds: float
    periodic_seconds: float
    reservation_seconds: float  # 0: no reservations
    default_memory: Expr
    file_system_domain: str  # the one in which users submit; empty if none is declared
    retention_days: float  # 0: for ever
    history_days: float  # for which ended jobs are kept; 0: for ever
    alert_wait_hours: float  # admins hear of a job that waits longer; 0: never
    jobs_per_owner: float  # the most that a user may have queued
    quotas_mb: Mapping[str, float]  # by the lower-case end of the setting's name
    groups: Mapping[str, Group]  # by lower-case name
    job_rules: PoolRules
    platforms: PlatformRules

    @classmethod
    def read(cls, macros: Macros) -> Self:
        nice = Group(NICE_GROUP, [EVERYONE], number(macros, "NICE_USER_PRIO_FACTOR", 1e10))
        groups = [nice, *(_group(macros, name) for name in words(macros, "GROUP_NAMES"))]
        return cls(
            cycle_seconds=number(macros, "NEGOTIATOR_INTERVAL", 60),
            half_life=number(macros, "PRIORITY_HALFLIFE", 86400),
            factor=number(macros, "DEFAULT_PRIO_FACTOR", 1000),
            lease_seconds=min(number(macros, LEASE, 7200, least=3), LONGEST_LEASE_SECONDS),
            polling_seconds=number(macros, "POLLING_INTERVAL", 5),
            periodic_seconds=number(macros, "PERIODIC_EXPR_INTERVAL", 60),
            reservation_seconds=number(macros, "RESERVATION_DELAY", 0, least=0),
            default_memory=expression(macros, "JOB_DEFAULT_REQUESTMEMORY") or Literal(512),
            file_system_domain=_shared_domain(macros),
            retention_days=number(macros, "OUTPUT_RETENTION_DAYS", 30, least=0),
            history_days=number(macros, "HISTORY_RETENTION_DAYS", 0, least=0),
            alert_wait_hours=number(macros, "ALERT_WAIT_HOURS", 24, least=0),
            jobs_per_owner=number(macros, "MAX_JOBS_PER_OWNER", 2_000_000, least=0),
            quotas_mb={
                name[len(QUOTA) :].lower(): number(macros, name, DEFAULT_QUOTA_MB, least=0)
                for name in (QUOTA, *macros.names())
                if name.upper().startswith(QUOTA)
            },
            groups={group.name.lower(): group for group in groups},
            job_rules={name: _rules(macros, setting) for name, setting in POOL_SETTINGS.items()},
            platforms=PlatformRules.read(macros),
        )

    @property
    def lease_margin_seconds(self) -> float:
        """Time for supervisors to kill after a lease, and for agents to call in after an outage."""
        return min(max(self.lease_seconds / 4, 5), 120)

    def quota_mb(self, username: str) -> float:
        return self.quotas_mb.get(f"_{username.replace('-', '_')}", self.quotas_mb[""])

    def default_factor(self, submitter: str) -> float:
        """That of its nearest group which has one."""
        group = submitter.rpartition("@")[0].lower()
        while group := group.rpartition(".")[0]:
            if group in self.groups and (factor := self.groups[group].factor):
                return factor
        return self.factor


def _shared_domain(macros: Macros) -> str:
    """HTCondor's usual $(FULL_HOSTNAME) says that no two machines share their files."""
    is_per_host = "hostname" in (macros.raw("FILESYSTEM_DOMAIN") or "").lower()
    return "" if is_per_host else text_of(macros, "FILESYSTEM_DOMAIN")


def _group(macros: Macros, name: str) -> Group:
    users = [user.lower() for user in words(macros, f"GROUP_USERS_{name}")]
    return Group(name, users, number(macros, f"GROUP_PRIO_FACTOR_{name}", 0) or None)


def _rules(macros: Macros, setting: str) -> list[Rule]:
    """The named rules of SETTING_NAMES, then the plain one."""
    tags = [*(f"_{tag}" for tag in words(macros, f"{setting}_NAMES")), ""]
    return [
        Rule(
            setting + tag,
            condition,
            _part(macros, setting, tag, "REASON"),
            _part(macros, setting, tag, "SUBCODE"),
        )
        for tag in tags
        if (condition := expression(macros, setting + tag))
    ]


def _part(macros: Macros, setting: str, tag: str, part: str) -> Expr | None:
    return expression(macros, f"{setting}{tag}_{part}") or expression(
        macros, f"{setting}_{part}{tag}"
    )
