"""What a cycle would give each submitter if every slot were free and suited every job.

These are the steps of negotiate.py, over amounts of weight in place of jobs and slots, so the
cost follows the number of users. tests/engine/test_deserved.py holds the two together.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from matchmaking.engine.fair_share.demand import Demand
from matchmaking.engine.negotiation.accounts import Accounts, Submitter
from matchmaking.engine.negotiation.groups import Group
from matchmaking.engine.negotiation.negotiate import GROUP_ROUNDS
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.settings.negotiator import Policy

CRUMB = 1e-6


def accounts_holding(
    held: Mapping[str, float], standings: Mapping[str, Standing], policy: Policy, total: float
) -> Accounts:
    accounts = Accounts(Snapshot((), (), standings, ""), policy, total)
    for name, weight in held.items():
        accounts.submitter(name).charge(weight)
    return accounts


def deserved(demand: Demand, standings: Mapping[str, Standing], policy: Policy) -> Accounts:
    """The usage of each submitter and group in the result is its deserved share."""
    accounts = accounts_holding({}, standings, policy, demand.total)
    levels: defaultdict[float, defaultdict[Submitter, float]]
    levels = defaultdict(lambda: defaultdict(float))
    for level, name, weight in demand.wants:
        levels[level if policy.strict_priority else 0][accounts.submitter(name)] += weight
    division = _Division(accounts, policy)
    for level in sorted(levels, reverse=True):
        if division.free > CRUMB:
            division.serve(levels[level])
    return accounts


class _Division:
    def __init__(self, accounts: Accounts, policy: Policy) -> None:
        self.free = accounts.total
        self._accounts, self._policy = accounts, policy
        self._wants: defaultdict[Submitter, float] = defaultdict(float)

    def serve(self, wants: defaultdict[Submitter, float]) -> None:
        self._wants, everyone = wants, list(self._accounts.submitters.values())
        if self._policy.groups:
            self._serve_groups(everyone)
        else:
            self._share_among(everyone, self._accounts.total, None)
        self._fill_leftovers(everyone)

    def _serve_groups(self, everyone: Sequence[Submitter]) -> None:
        groups = self._accounts.groups
        members: dict[Group, list[Submitter]] = {group: [] for group in groups}
        for submitter in everyone:
            members[submitter.group].append(submitter)
        for group in groups:
            group.demand = group.usage + sum(self._wants[it] for it in members[group])
        regrouped = [it for it in everyone if it.group.rule.regroups]
        for _ in range(GROUP_ROUNDS):
            groups.allocate()
            for group in groups.most_starved_first():
                if group is groups.root and regrouped:
                    self._share_among(members[group] + regrouped, self._accounts.total, None)
                elif group.allocation > CRUMB:
                    due = min(max(group.allocation, group.quota), group.usage + group.room())
                    whole = math.floor(max(due, group.usage) + CRUMB)
                    self._share_among(members[group], whole, whole)
            unused = [group for group in groups if group.usage < group.allocation - CRUMB]
            if not unused:
                return
            for group in unused:
                group.demand = group.usage

    def _share_among(self, users: Sequence[Submitter], pie: float, cap: float | None) -> None:
        if self._policy.strict_priority:
            held = sum(it.usage for it in users if self._wants[it] <= CRUMB)
            self._share([it for it in users if self._wants[it] > CRUMB], pie - held, cap)
        self._share(users, pie, cap)

    def _share(self, users: Sequence[Submitter], pie: float, cap: float | None) -> None:
        ordered = sorted(users, key=lambda it: (it.priority, it.usage, it.name))
        self._spin([it for it in ordered if it.usage < it.floor], pie, cap, up_to_floors=True)
        while ordered and self.free > CRUMB:
            self._spin(ordered, pie, cap)
            staying = [it for it in ordered if min(self._wants[it], it.headroom) > CRUMB]
            if len(staying) == len(ordered):
                return
            ordered = staying

    def _spin(
        self, users: Sequence[Submitter], pie: float, cap: float | None, up_to_floors: bool = False
    ) -> None:
        normal = sum(1 / it.priority for it in users)
        for user in users:
            due = pie / (user.priority * normal)
            slice_ = (min(due, user.floor) if up_to_floors else due) - user.usage
            self._give(user, min(slice_, self._room(user, cap)))

    def _fill_leftovers(self, users: Sequence[Submitter]) -> None:
        """Those who have least for their priority rise to a common level."""

        def room(user: Submitter) -> float:
            return self._room(user, None if user.group.rule.regroups else math.inf)

        for _ in range(len(users)):  # Each round uses up the rest, or someone's room.
            users = [it for it in users if room(it) > CRUMB]
            if self.free <= CRUMB or not users:
                return
            users.sort(key=lambda it: it.usage * it.priority)
            level, weight, normal = math.inf, self.free, 0.0
            for user in users:
                if user.usage * user.priority >= level:
                    break
                weight, normal = weight + user.usage, normal + 1 / user.priority
                level = weight / normal
            for user in users:
                self._give(user, min(level / user.priority - user.usage, room(user)))

    def _room(self, user: Submitter, cap: float | None) -> float:
        quota = math.inf if cap is None else min(cap - user.group.usage, user.group.room())
        return min(self._wants[user], user.headroom, quota)

    def _give(self, user: Submitter, weight: float) -> None:
        weight = max(0, min(weight, self.free))
        user.charge(weight)
        self._wants[user] -= weight
        self.free -= weight
