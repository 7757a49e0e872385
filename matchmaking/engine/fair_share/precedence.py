"""Why the negotiator serves one submitter before another, and until when."""

from dataclasses import dataclass

from matchmaking.engine.fair_share.usage import decayed_priority
from matchmaking.engine.negotiation.accounts import Accounts, Submitter
from matchmaking.engine.negotiation.groups import Group
from matchmaking.engine.negotiation.limits import TOLERANCE

# After so many half-lives, nothing is left of any usage.
HORIZON = 40
STEPS = 400
ALIKE = 1.005


@dataclass(frozen=True, slots=True)
class Precedence:
    ahead: str | None  # None: they are level
    cause: str  # ceiling, quota, group, floor, priority or level
    sentence: str
    outlook: str = ""
    level_in_seconds: float | None = None  # if both keep what they hold


@dataclass(frozen=True, slots=True)
class Rival:
    account: Submitter
    factor: float
    label: str

    @property
    def real(self) -> float:
        return self.account.priority / self.factor

    def priority_after(self, seconds: float, half_life: float, usage: float) -> float:
        return self.factor * decayed_priority(self.real, usage, seconds, half_life)


def serving_order(accounts: Accounts) -> list[Submitter]:
    """Those whom a ceiling or a quota stops come last."""
    places = {group: at for at, group in enumerate(accounts.groups.most_starved_first())}

    def place(it: Submitter) -> tuple[bool, int, bool, float, float, str]:
        is_stopped = it.headroom <= TOLERANCE or _full_group(it) is not None
        return is_stopped, places[it.group], it.usage >= it.floor, it.priority, it.usage, it.name

    return sorted(accounts.submitters.values(), key=place)


def precedence(accounts: Accounts, one: Rival, other: Rival, half_life: float) -> Precedence:
    order = serving_order(accounts)
    first, second = sorted((one, other), key=lambda it: order.index(it.account))
    lead, trail = first.account, second.account
    opening = f"{first.label} is ahead of {second.label}"
    if stop := _stop(second):
        if also := _stop(first):
            return Precedence(None, stop[0], f"Neither can start more: {also[1]}, and {stop[1]}.")
        return Precedence(lead.name, stop[0], f"{opening}: {stop[1]}.", "That ends as jobs end.")
    if lead.group is not trail.group:
        return Precedence(
            lead.name,
            "group",
            f"{opening}: {_group_reason(first, second)}.",
            "Priority counts only within a group.",
        )
    if lead.usage < lead.floor and trail.usage >= trail.floor:
        return Precedence(
            lead.name,
            "floor",
            f"{opening}: {first.label} holds {_amount(lead.usage)} of a floor of "
            f"{_amount(lead.floor)}, and floors are filled first.",
            "From the floor up, priority decides.",
        )
    if lead.priority == trail.priority:
        sentence = f"{first.label} and {second.label} are level: their priorities are the same."
        return Precedence(None, "level", sentence)
    seconds = _level_in(first, second, half_life, trail.usage)
    sentence = f"{opening}: {_priority_reason(first, second)}."
    outlook = _outlook(first, second, half_life, seconds)
    return Precedence(lead.name, "priority", sentence, outlook, seconds)


def _full_group(submitter: Submitter) -> Group | None:
    group = submitter.group
    return group.tightest() if not group.rule.regroups and group.room() <= TOLERANCE else None


def _stop(rival: Rival) -> tuple[str, str] | None:
    account = rival.account
    if account.headroom <= TOLERANCE:
        return "ceiling", f"{rival.label} has reached a ceiling of {_amount(account.ceiling)}"
    if group := _full_group(account):
        return "quota", (
            f"{rival.label}'s group {group.rule.name} has used its quota of "
            f"{_amount(group.tree_quota)} and accepts no surplus"
        )
    return None


def _group_reason(first: Rival, second: Rival) -> str:
    lead, trail = first.account.group, second.account.group
    if trail.parent is None:
        return f"{second.label} is in no group, and groups such as {lead.rule.name} go first"
    uses = (
        f"{it.rule.name} holds {_amount(it.usage)} of {_amount(it.quota)}" for it in (lead, trail)
    )
    return f"the group that holds the least of its quota goes first, and {' while '.join(uses)}"


def _priority_reason(first: Rival, second: Rival) -> str:
    helping, hindering = [], []
    for what, own, theirs in (
        ("recent usage", first.real, second.real),
        ("priority factor", first.factor, second.factor),
    ):
        figures = f"{what} ({_amount(own)} against {_amount(theirs)})"
        if theirs > own * ALIKE:
            helping.append(f"a lower {figures}")
        elif own > theirs * ALIKE:
            hindering.append(f", which outweighs a higher {figures}")
    reasons = " and ".join(helping) + "".join(hindering)
    return f"{first.label} has {reasons if helping else 'a better priority, by a hair'}"


def _outlook(first: Rival, second: Rival, half_life: float, seconds: float | None) -> str:
    if seconds is not None:
        return f"If both keep what they hold now, they draw level in {_span(seconds)}."
    never = "If both keep what they hold now, they never draw level."
    if second.account.usage and (idle := _level_in(first, second, half_life, 0)) is not None:
        return f"{never} If {second.label} ran nothing, they would in {_span(idle)}."
    return never


def _level_in(first: Rival, second: Rival, half_life: float, trail_usage: float) -> float | None:
    """`trail_usage` is what the second goes on holding."""

    def is_level(seconds: float) -> bool:
        lead = first.priority_after(seconds, half_life, first.account.usage)
        return second.priority_after(seconds, half_life, trail_usage) <= lead

    step = HORIZON * half_life / STEPS
    late = next((at * step for at in range(1, STEPS + 1) if is_level(at * step)), None)
    if late is None:
        return None
    while (step := step / 2) > 0.5:
        late -= step if is_level(late - step) else 0
    return late


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return "under two minutes"


def _amount(number: float) -> str:
    return f"{number:,.2f}".rstrip("0").removesuffix(".")
