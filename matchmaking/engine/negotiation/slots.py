"""The slots of a cycle: their columns, who holds them, and which are still on offer."""

from collections.abc import Sequence

import numpy as np

from matchmaking.classad import ClassAd
from matchmaking.classad.columns import Added, Floats, Mask, Rows, Sheet, Table, Variant, filled
from matchmaking.engine.negotiation.accounts import Accounts, Submitter
from matchmaking.engine.negotiation.limits import needs_of
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy

NOBODY = -1
STANDARD_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")


class Slots:
    """A slot is a row: its index in the snapshot."""

    def __init__(self, snapshot: Snapshot, policy: Policy, now: float) -> None:
        self.sheet = sheet = Sheet(snapshot.slots)
        self._advertised = Table(sheet, now)
        self.partitionable = filled(
            self._advertised.attribute("PartitionableSlot").holds, len(self)
        )
        self.resources = self._resources()
        self.weights = filled(_weights(self._advertised), len(self))
        total = float(self.weights.sum()) + sum(snapshot.unlisted.values())
        self.accounts = Accounts(snapshot, policy, total)
        self.closed = np.zeros(len(self), np.bool_)
        self.closed[list(snapshot.closed)] = True
        self.open = ~self.closed
        self.holders = self._count_claims()
        for name, weight in snapshot.unlisted.items():
            self.accounts.submitter(name).charge(weight)
        self.holder_numbers = self._by_holder([it.number for it in self.holders.values()])
        self.holder_groups = self._by_holder([it.group.number for it in self.holders.values()])
        self.claimed: Mask = self.holder_numbers != NOBODY
        self.whole = ~self.partitionable
        self.current_ranks = self.numbers("CurrentRank", 0)
        if not policy.considers_preemption:
            self.open &= ~self.claimed
        if not policy.preempts_early:
            self.open &= self.numbers("RetirementTimeRemaining", 0) <= 0
        self.preemptable = bool((self.open & self.claimed).any())

        variable = {name.lower() for names in set(self.resources.values()) for name in names}
        self.table = Table(sheet.adding(self._holder_attributes()), now, variable)

    def __len__(self) -> int:
        return len(self._advertised)

    def numbers(self, name: str, otherwise: float) -> Floats:
        return filled(self._advertised.attribute(name).numbers(otherwise), len(self))

    def weigh(self, variant: Variant) -> Floats:
        return _weights(self.table, variant)

    def _texts(self, name: str) -> dict[int, str]:
        """By row, where the attribute is a string with something in it."""
        values, places = self._advertised.attribute(name).distinct
        texts = {place: it for place, it in enumerate(values) if it and isinstance(it, str)}
        if not texts:
            return {}
        rows = enumerate(filled(places, len(self)).tolist())
        return {row: texts[place] for row, place in rows if place in texts}

    def _resources(self) -> dict[int, tuple[str, ...]]:
        """What each partitionable slot divides."""
        rows = np.flatnonzero(self.partitionable).tolist()
        lists = self._texts("MachineResources") if rows else {}
        names = {listed: divisible(listed) for listed in {"", *lists.values()}}
        return {row: names[lists.get(row, "")] for row in rows}

    def _count_claims(self) -> dict[int, Submitter]:
        """Charges each claim to its submitter, and a promised slot to the one that will get it."""
        users, groups = self._texts("RemoteUser"), self._texts("AccountingGroup")
        running = {row: groups.get(row, user) for row, user in users.items()}
        promised = self._texts("PreemptingUser") | self._texts("PreemptingAccountingGroup")
        self.open[list(promised)] = False
        names = {
            row: name for row, name in (running | promised).items() if row not in self.resources
        }
        holders = {row: self.accounts.submitter(name) for row, name in names.items()}
        usages = np.bincount([it.number for it in holders.values()], self.weights[list(holders)])
        for submitter, usage in zip(
            self.accounts.submitters.values(), usages.tolist(), strict=True
        ):
            submitter.charge(usage)
        # A job that is being preempted holds its limits until it has gone.
        for name, claims in (
            ("ConcurrencyLimits", running),
            ("PreemptingConcurrencyLimits", promised),
        ):
            for row, text in self._texts(name).items():
                if row in claims:
                    self.accounts.limits.take(needs_of(text))
        return holders

    def _holder_attributes(self) -> list[Added]:
        """For each slot. Only the slot can know that its job was matched outside its own group."""
        shared = {it: self.accounts.attributes(it, "remote") for it in set(self.holders.values())}
        stated = self._texts("RemoteNegotiatingGroup") if shared else {}
        added: list[Added] = [{}] * len(self)
        for row, holder in self.holders.items():
            added[row] = shared[holder]
            if stated.get(row, holder.group.rule.name) != holder.group.rule.name:
                added[row] = shared[holder] | {"remotenegotiatinggroup": stated[row]}
        return added

    def _by_holder(self, numbers: Sequence[int]) -> Rows:
        column = np.full(len(self), NOBODY)
        column[list(self.holders)] = numbers
        return column


def _weights(table: Table, variant: Variant | None = None) -> Floats:
    """A slot weighs its cores, unless it has a SlotWeight that makes sense."""
    weights = table.attribute("SlotWeight", variant).numbers(-1)
    senseless = (weights < 0) | (weights == np.inf)
    if np.count_nonzero(senseless):
        return np.where(senseless, table.attribute("Cpus", variant).numbers(1).clip(0), weights)
    return weights


def divisible(listed: str) -> tuple[str, ...]:
    """Swap is advertised, but never divided."""
    names = {name.lower(): name for name in listed.replace(",", " ").split() or STANDARD_RESOURCES}
    return tuple(name for key, name in names.items() if key != "swap")


def at_full_size(slot: ClassAd) -> ClassAd:
    """With all that it divides free again, as far as its ad says."""
    names = divisible(slot.text("MachineResources"))
    sizes = ((name, slot.get(f"TotalSlot{name}")) for name in names)
    return ClassAd({name: size for name, size in sizes if size is not None}, slot)
