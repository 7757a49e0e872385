"""The sections of the policy page, and the settings in each."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from matchmaking.engine.machines.layout import CUSTOM_RESOURCE, type_numbers
from matchmaking.engine.settings.scopes import PolicyScope
from matchmaking.engine.settings.values import words
from matchmaking.formats.macros import Macros


class Kind(Enum):
    EXPRESSION = auto()
    LINE = auto()
    SWITCH = auto()


@dataclass(frozen=True)
class Entry:
    name: str
    help: str = ""
    kind: Kind = Kind.EXPRESSION


def line(name: str, help_text: str = "") -> Entry:
    return Entry(name, help_text, Kind.LINE)


def switch(name: str, help_text: str = "") -> Entry:
    return Entry(name, help_text, Kind.SWITCH)


# A heading and its settings. Which there are may depend on the settings in force.
Fieldsets = Iterator[tuple[str, list[Entry]]]


@dataclass(frozen=True)
class Addition:
    """Two boxes for a setting whose name the admin chooses."""

    legend: str
    name_label: str
    text_label: str
    pattern: str = "{}"


@dataclass(frozen=True)
class Section:
    title: str
    fieldsets: Callable[[Macros], Fieldsets]
    pool_only: bool = False
    addition: Addition | None = None


def _start(macros: Macros) -> Fieldsets:
    yield (
        "Which jobs a slot takes",
        [
            Entry(
                "START", "A slot starts a job only if this is true. TARGET is the job, MY the slot."
            ),
            Entry(
                "RANK",
                "A slot prefers the job for which this is highest, and may evict a lower one.",
            ),
        ],
    )


def _start_by_type(macros: Macros) -> Fieldsets:
    yield from _start(macros)
    for n in type_numbers(macros):
        entries = [
            Entry(f"SLOT_TYPE_{n}_{name}", f"In place of {name}, which $({name}) stands for here.")
            for name in ("START", "RANK")
        ]
        yield f"Slots of type {n}", entries


def _states(macros: Macros) -> Fieldsets:
    yield "With no job", [Entry("IS_OWNER", "The slot shows as Owner. START still decides.")]
    yield (
        "Suspending",
        [
            Entry(
                "WANT_SUSPEND", "While true, SUSPEND is asked of a running job, and PREEMPT is not."
            ),
            Entry("SUSPEND", "Stop the job's processes, as in KeyboardIdle < 60."),
            Entry("CONTINUE", "Let a suspended job go on."),
        ],
    )
    yield (
        "Evicting",
        [
            Entry("PREEMPT", "Evict the job once its retirement time is over."),
            Entry("MAXJOBRETIREMENTTIME", "Seconds that a job may run before anything evicts it."),
            Entry(
                "WANT_VACATE", "Send the soft signal first. If false, the job is killed at once."
            ),
            line("MachineMaxVacateTime", "Seconds from the soft signal to the kill."),
            Entry("KILL", "Kill a vacating job before its time is up."),
            Entry("WANT_HOLD", "Hold a job that PREEMPT evicts, rather than queue it again."),
            Entry("WANT_HOLD_REASON", "What its owner is told, in quotes."),
        ],
    )


def _layout(macros: Macros) -> Fieldsets:
    custom = [line(name) for name in macros.names() if CUSTOM_RESOURCE.fullmatch(name)]
    yield (
        "What the machine offers",
        [
            line("NUM_CPUS", "Cores. Running jobs finish before a layout changes."),
            line("MEMORY", "In MB. If empty, all that it has."),
            line("RESERVED_MEMORY", "MB kept back for the system."),
            line(
                "NUM_SLOTS", "Equal partitionable slots, if there is no slot type. If empty, one."
            ),
            line("SLOT_WEIGHT", "What a slot counts for in shares and usage."),
            line(
                "FILESYSTEM_DOMAIN", "Jobs can run in place on machines where this is the pool's."
            ),
            *custom,
        ],
    )
    numbers = type_numbers(macros)
    for n in [*numbers, max(numbers, default=0) + 1]:
        yield (
            f"Slot type {n}{'' if n in numbers else ' (new)'}",
            [
                line(f"NUM_SLOTS_TYPE_{n}", "How many slots of this type."),
                line(f"SLOT_TYPE_{n}", "The size of each, as in cpus=2, ram=25%, gpus=1."),
                switch(
                    f"SLOT_TYPE_{n}_PARTITIONABLE", "Each job takes only what it requests of it."
                ),
            ],
        )


def _negotiator(macros: Macros) -> Fieldsets:
    yield (
        "Which slot a job gets",
        [
            Entry(
                "NEGOTIATOR_PRE_JOB_RANK", "The highest wins, before the job's own Rank is asked."
            ),
            Entry("NEGOTIATOR_POST_JOB_RANK", "Breaks ties of the job's own Rank."),
        ],
    )
    yield (
        "Fair share",
        [
            line("PRIORITY_HALFLIFE", "Seconds after which past usage counts half."),
            line("DEFAULT_PRIO_FACTOR", "For users with no factor of their own."),
            line("NEGOTIATOR_INTERVAL", "Seconds between cycles. Most changes start one at once."),
        ],
    )


def _preemption(macros: Macros) -> Fieldsets:
    yield (
        "When one job evicts another",
        [
            switch("NEGOTIATOR_CONSIDER_PREEMPTION", "If false, no job ever evicts another."),
            Entry(
                "PREEMPTION_REQUIREMENTS",
                "When a user under their share may evict another's job, as in "
                "RemoteUserPrio > 1.2 * TARGET.SubmitterUserPrio && TotalJobRunTime > 3600.",
            ),
            Entry("PREEMPTION_RANK", "Of those jobs, the highest goes."),
            Entry(
                "NEGOTIATOR_STRICT_PRIORITY",
                "A job's level, such as JobPrio. Higher levels go first, whoever owns them.",
            ),
            switch(
                "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION",
                "Promise a slot to a job while the present one still has retirement time.",
            ),
        ],
    )


def _groups(macros: Macros) -> Fieldsets:
    yield (
        "Accounting groups",
        [
            line(
                "GROUP_NAMES",
                "As in bio, bio.seq, chem. Once applied, each gets its own settings here.",
            ),
            switch("GROUP_ACCEPT_SURPLUS", "Groups may use quota that others leave."),
            switch(
                "GROUP_AUTOREGROUP", "Their users also compete for what is left after all groups."
            ),
        ],
    )
    for group in words(macros, "GROUP_NAMES"):
        yield (
            f"Group {group}",
            [
                line(
                    f"GROUP_USERS_{group}", "Who may submit to it: user names, or * for everyone."
                ),
                line(f"GROUP_QUOTA_{group}", "In slot weight, which is cores by default."),
                line(f"GROUP_QUOTA_DYNAMIC_{group}", "Or a fraction of its parent's, as in 0.25."),
                switch(f"GROUP_ACCEPT_SURPLUS_{group}"),
                line(f"GROUP_PRIO_FACTOR_{group}", "For its users with no factor of their own."),
            ],
        )


def _limits(macros: Macros) -> Fieldsets:
    named = r"(?i).+_LIMIT|CONCURRENCY_LIMIT_DEFAULT_.+"
    yield (
        "Concurrency limits",
        [
            line(
                "CONCURRENCY_LIMIT_DEFAULT",
                "For any name in a job's concurrency_limits with no cap.",
            ),
            *(line(name) for name in macros.names() if re.fullmatch(named, name)),
        ],
    )


def _job_rules(macros: Macros) -> Fieldsets:
    yield (
        "For every queued job",
        [
            Entry("SYSTEM_PERIODIC_HOLD", "As in NumJobStarts > 10."),
            Entry("SYSTEM_PERIODIC_HOLD_REASON", "What its owner is told, in quotes."),
            Entry("SYSTEM_PERIODIC_RELEASE", "Never releases a job that a person held."),
            Entry("SYSTEM_PERIODIC_REMOVE"),
            line(
                "PERIODIC_EXPR_INTERVAL", "Seconds between checks of these and of jobs' own rules."
            ),
        ],
    )
    yield (
        "When a job exits",
        [
            Entry("SYSTEM_ON_EXIT_HOLD", "As in ExitBySignal."),
            Entry("SYSTEM_ON_EXIT_REMOVE", "If false, the job runs again."),
        ],
    )


def _files(macros: Macros) -> Fieldsets:
    quotas = [line(name) for name in macros.names() if name.upper().startswith("STORAGE_QUOTA_MB_")]
    yield (
        "Jobs and their files",
        [
            line("JOB_DEFAULT_REQUESTMEMORY", "MB for a job that names none. If empty, 512."),
            line(
                "OUTPUT_RETENTION_DAYS", "After a job ends. If empty, 30; 0 keeps output for ever."
            ),
            line("HISTORY_RETENTION_DAYS", "Ended jobs are then forgotten. If empty or 0, never."),
            line(
                "ALERT_WAIT_HOURS", "Admins are mailed of longer waits. If empty, 24; 0 is never."
            ),
            line("MAX_JOBS_PER_OWNER", "Queued at once, for each user. If empty, 2,000,000."),
            line("STORAGE_QUOTA_MB", "For each user's inputs and output. If empty, 100 GB."),
            *quotas,
        ],
    )


def _other(macros: Macros) -> Fieldsets:
    sections = (each for each in SECTIONS.values() if each.fieldsets is not _other)
    fieldsets = (entries for each in sections for _, entries in each.fieldsets(macros))
    shown = {entry.name.lower() for entries in fieldsets for entry in entries}
    if others := [Entry(name) for name in sorted(macros.names()) if name.lower() not in shown]:
        yield "Macros and further settings", others


SECTIONS = {
    "start": Section("Start and rank", _start_by_type),
    "states": Section("Suspend and evict", _states),
    "layout": Section(
        "Slots",
        _layout,
        addition=Addition("Add a custom resource", "Resource", "Amount", "MACHINE_RESOURCE_{}"),
    ),
    "negotiator": Section("Negotiator", _negotiator, pool_only=True),
    "preemption": Section("Preemption", _preemption, pool_only=True),
    "groups": Section("Groups", _groups, pool_only=True),
    "limits": Section(
        "Limits",
        _limits,
        pool_only=True,
        addition=Addition("Add a limit", "Limit's name", "At most", "{}_LIMIT"),
    ),
    "rules": Section("Job rules", _job_rules, pool_only=True),
    "files": Section(
        "Storage",
        _files,
        pool_only=True,
        addition=Addition("Give a user a quota of their own", "User", "MB", "STORAGE_QUOTA_MB_{}"),
    ),
    "other": Section("Other", _other, addition=Addition("Add a setting", "Name", "Value")),
}
FOR_A_SLOT = {"start": Section("Start and rank", _start), "states": SECTIONS["states"]}


def sections_for(scope: PolicyScope, is_mirror: bool = False) -> dict[str, Section]:
    if is_mirror:
        return {"start": FOR_A_SLOT["start"]}
    if scope.slot:
        return FOR_A_SLOT
    return {key: each for key, each in SECTIONS.items() if scope.is_pool or not each.pool_only}
