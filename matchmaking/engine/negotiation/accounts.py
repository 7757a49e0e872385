"""Who holds how much of the pool, as the cycle goes on."""

import math
from dataclasses import dataclass

from matchmaking.classad import UNDEFINED
from matchmaking.classad.columns import Added
from matchmaking.engine.fair_share.usage import BEST_REAL_PRIORITY
from matchmaking.engine.negotiation.groups import Group, GroupTree
from matchmaking.engine.negotiation.limits import Limits
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.settings.negotiator import Policy

# Those of `Accounts.attributes` whose values depend on which slots the snapshot has.
FROM_THE_SLOTS = ("userresourcesinuse", "groupresourcesinuse", "groupquota")


@dataclass(eq=False, slots=True)
class Submitter:
    name: str
    number: int
    group: Group
    priority: float
    floor: float
    ceiling: float
    usage: float = 0.0

    @property
    def headroom(self) -> float:
        return self.ceiling - self.usage

    def charge(self, weight: float) -> None:
        self.usage += weight
        self.group.charge(weight)


class Accounts:
    def __init__(self, snapshot: Snapshot, policy: Policy, total: float) -> None:
        self.total = total
        self.groups = GroupTree(policy, total)
        self.limits = Limits(policy.limits)
        self.submitters: dict[str, Submitter] = {}
        self._snapshot = snapshot
        self._newcomer = Standing(BEST_REAL_PRIORITY * policy.default_factor, policy.default_factor)

    def submitter(self, name: str) -> Submitter:
        return self.submitters.get(name) or self._admit(name)

    def attributes(self, submitter: Submitter, prefix: str) -> Added:
        """What expressions may read of it, as the job's "submitter" or the slot's "remote" user."""
        group = submitter.group
        of_group: Added = {
            "group": group.rule.name,
            "groupresourcesinuse": group.usage,
            "groupquota": float(group.quota),
        }
        attributes: Added = {
            "userprio": submitter.priority,
            "userresourcesinuse": submitter.usage,
            "negotiatinggroup": group.rule.name,
            **(of_group if self.groups.root.children else dict.fromkeys(of_group, UNDEFINED)),
        }
        return {prefix + name: value for name, value in attributes.items()}

    def _admit(self, name: str) -> Submitter:
        if "@" not in name:
            return self.submitter(f"{name}@{self._snapshot.domain}")
        standing = self._snapshot.standings.get(name, self._newcomer)
        submitter = self.submitters[name] = Submitter(
            name=name,
            number=len(self.submitters),
            group=self.groups.group_of(name),
            priority=standing.priority
            if 0 < standing.priority < math.inf
            else self._newcomer.priority,
            floor=standing.floor,
            ceiling=math.inf if standing.ceiling is None else standing.ceiling,
        )
        return submitter
