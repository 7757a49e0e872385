"""The difference that an edit makes: the next cycle with it, against the next cycle without."""

from collections import defaultdict
from collections.abc import Iterable

from matchmaking.engine.previews.outlook import Outlook, Reasons
from matchmaking.engine.previews.preview import (
    JobEffect,
    JobGroup,
    PlannedReservation,
    Preview,
    UserSlots,
)
from matchmaking.engine.previews.rank_orders import rank_orders

JOBS_NAMED = 12
GROUPS_SHOWN = 6
HARMS = ("evicted", "stranded")
TITLES = {
    "evicted": "Would be evicted",
    "stranded": "Would have no machine to run on",
    "endangered": "Running, but would have no machine if requeued",
    "suspended": "Would be suspended",
    "no_longer_starting": "Would no longer start",
    "starting": "Would start",
    "moved": "Would start on another slot",
    "rescued": "Would gain a first possible machine",
    "spared": "Would no longer be evicted",
}


def compare(before: Outlook, after: Outlook, warnings: Iterable[str] = ()) -> Preview:
    changes = _changes(before, after)
    lists = {kind: sorted(reasons, key=_by_number) for kind, reasons in changes.items()}
    orders, not_shown = rank_orders(before, after)
    made = _reservations(before)
    return Preview(
        evicted=lists["evicted"],
        stranded=lists["stranded"],
        endangered=lists["endangered"],
        suspended=lists["suspended"],
        no_longer_starting=lists["no_longer_starting"],
        starting=lists["starting"],
        moved=lists["moved"],
        rescued=lists["rescued"],
        spared=lists["spared"],
        warnings=list(warnings),
        effects=[_effect(kind, lists[kind], changes[kind]) for kind in TITLES if lists[kind]],
        users=_users(before, after),
        reservations=[each for each in _reservations(after) if each not in made],
        rank_orders=orders,
        ranks_not_shown=not_shown,
        matches=after.matches,
    )


def _changes(before: Outlook, after: Outlook) -> dict[str, Reasons]:
    was_hopeless, hopeless = (
        {each.label(at): why for at, why in each.hopeless.items()} for each in (before, after)
    )
    old, new = before.starts, after.starts
    return {
        "evicted": _only(after.evicted, before.evicted),
        "stranded": _only(hopeless, was_hopeless),
        "endangered": _endangered(before, after),
        "suspended": _only(after.suspended, before.suspended),
        "no_longer_starting": after.why_waiting(old.keys() - new.keys()),
        "starting": dict.fromkeys(new.keys() - old.keys(), ""),
        "moved": {job: "" for job, slot in new.items() if old.get(job, slot) != slot},
        "rescued": dict.fromkeys(_only(was_hopeless, hopeless), ""),
        "spared": dict.fromkeys(_only(before.evicted, after.evicted), ""),
    }


def _only(these: Reasons, others: Reasons) -> Reasons:
    return {job: why for job, why in these.items() if job not in others}


def _endangered(before: Outlook, after: Outlook) -> Reasons:
    reasons = after.hopeless_if_requeued(after.tenants)
    same_jobs = [tenant for tenant in before.tenants if tenant.label in reasons]
    return _only(reasons, before.hopeless_if_requeued(same_jobs))


def _effect(kind: str, jobs: list[str], reasons: Reasons) -> JobEffect:
    by_reason = defaultdict(list)
    for job in jobs:
        by_reason[reasons[job]].append(job)
    largest = sorted(by_reason.items(), key=lambda each: -len(each[1]))[:GROUPS_SHOWN]
    return JobEffect(
        kind=kind,
        title=TITLES[kind],
        count=len(jobs),
        is_harm=kind in HARMS,
        groups=[JobGroup(k, it[:JOBS_NAMED], len(it[JOBS_NAMED:])) for k, it in largest],
        more=len(jobs) - sum(len(alike) for _, alike in largest),
    )


def _users(before: Outlook, after: Outlook) -> list[UserSlots]:
    old, new = before.holdings, after.holdings
    changed = [
        UserSlots(name, old[name], new[name]) for name in old | new if old[name] != new[name]
    ]
    return sorted(changed, key=lambda each: (-abs(each.change), each.user))


def _reservations(outlook: Outlook) -> list[PlannedReservation]:
    slots = outlook.snapshot.slots
    return [
        PlannedReservation(outlook.label(job), user, slots[slot].text("Name"), amounts["Cpus"])
        for job, slot, user, amounts in outlook.wishes
    ]


def _by_number(label: str) -> tuple[int, str, int, str]:
    cluster, _, proc = label.partition(".")
    return len(cluster), cluster, len(proc), proc
