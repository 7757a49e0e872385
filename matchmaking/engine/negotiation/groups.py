"""Accounting groups: quotas go down the tree, and unused quota moves to where it is wanted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.settings.negotiator import GroupRule, Policy

ROOT = GroupRule("<none>", quota=1, dynamic=True, accepts_surplus=True, regroups=False)


@dataclass(eq=False)
class Group:
    """Plain names are about the group's own users; `tree_` ones include its subgroups."""

    rule: GroupRule
    number: int
    parent: "Group | None" = None
    children: list["Group"] = field(default_factory=list)
    quota: float = 0.0
    tree_quota: float = 0.0
    usage: float = 0.0
    tree_usage: float = 0.0
    demand: float = 0.0
    allocation: float = 0.0

    def lineage(self) -> Iterator["Group"]:
        group: Group | None = self
        while group:
            yield group
            group = group.parent

    def charge(self, weight: float) -> None:
        self.usage += weight
        for group in self.lineage():
            group.tree_usage += weight

    def tightest(self) -> "Group | None":
        """Of this group and those above it that accept no surplus, the one with least room."""
        strict = [group for group in self.lineage() if not group.rule.accepts_surplus]
        return min(strict, key=lambda group: group.tree_quota - group.tree_usage, default=None)

    def room(self) -> float:
        """What its users may still take, however much the rest of the pool leaves unused."""
        tightest = self.tightest() if self.parent else None
        return tightest.tree_quota - tightest.tree_usage if tightest else math.inf

    def unmet(self) -> float:
        """The demand in this tree that surplus could still go to."""
        below = sum(child.unmet() for child in self.children if child.rule.accepts_surplus)
        return self.demand - self.allocation + below


class GroupTree:
    def __init__(self, policy: Policy, total: float) -> None:
        self.root = Group(ROOT, 0)
        self._named = {"": self.root}
        for rule in policy.groups:
            parent = self._named[rule.name.lower().rpartition(".")[0]]
            group = self._named[rule.name.lower()] = Group(rule, len(self._named), parent)
            parent.children.append(group)
        _assign_quotas(self.root, total, policy.oversubscribes)

    def __iter__(self) -> Iterator[Group]:
        return iter(self._named.values())

    def group_of(self, submitter: str) -> Group:
        """`a.b.ann@example.org` is in a.b, or failing that in a, or in the root."""
        name = submitter.lower().rpartition("@")[0].rpartition(".")[0]
        while name not in self._named:
            name = name.rpartition(".")[0]
        return self._named[name]

    def allocate(self) -> None:
        """Sets each group's allocation from the demands."""
        _allocate(self.root)

    def most_starved_first(self) -> list[Group]:
        def order(group: Group) -> tuple[bool, float]:
            return group is self.root, group.usage / group.quota if group.quota else math.inf

        return sorted(self, key=order)


def _assign_quotas(group: Group, quota: float, oversubscribes: bool) -> None:
    static = sum(child.rule.quota for child in group.children if not child.rule.dynamic)
    fractions = sum(child.rule.quota for child in group.children if child.rule.dynamic)
    static_scale = quota / static if static > quota and not oversubscribes else 1
    dynamic_scale = max(0, quota - static) / max(1, fractions)
    for child in group.children:
        scale = dynamic_scale if child.rule.dynamic else static_scale
        _assign_quotas(child, child.rule.quota * scale, oversubscribes)
    group.tree_quota = quota
    group.quota = max(0, quota - sum(child.tree_quota for child in group.children))


def _allocate(group: Group) -> float:
    """Gives back what the whole tree has no use for."""
    group.allocation = min(group.demand, group.quota)
    surplus = group.quota - group.allocation + sum(map(_allocate, group.children))
    return surplus - _share_surplus(group, surplus)


def _share_surplus(group: Group, surplus: float) -> float:
    """Shares among the group's own users and its children, and says how much they took."""
    children = [child for child in group.children if child.rule.accepts_surplus]
    wants = [group.demand - group.allocation, *(child.unmet() for child in children)]
    shares = _divided(surplus, wants, [group.quota, *(child.tree_quota for child in children)])
    group.allocation += shares[0]
    for child, share in zip(children, shares[1:], strict=True):
        _share_surplus(child, share)
    return sum(shares)


def _divided(amount: float, wants: Sequence[float], quotas: Sequence[float]) -> list[float]:
    """In proportion to quota, up to what each wants. Those with no quota share the rest evenly."""
    shares = [0.0] * len(wants)
    for weights in (quotas, [0.0 if quota else 1.0 for quota in quotas]):
        takers = {each: wants[each] / weight for each, weight in enumerate(weights) if weight}
        weight_left = sum(weights)
        for each in sorted(takers, key=takers.__getitem__):
            fair = amount * weights[each] / max(weight_left, weights[each])
            shares[each] = min(wants[each], fair) if fair > TOLERANCE else 0.0
            amount -= shares[each]
            weight_left -= weights[each]
    return shares
