"""Puts an explanation's parts together."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from matchmaking.classad import BudgetExceeded, ClassAd
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import EVERY_NAME
from matchmaking.engine.explain.case import Case
from matchmaking.engine.explain.changes import Changes, Editor
from matchmaking.engine.explain.report import Analysis, Rival
from matchmaking.engine.explain.tables import Tables
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.shapes import IDLE
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy

MOST_RIVALS = 10


def overlaid(job: ClassAd, changes: Mapping[str, Stored]) -> ClassAd:
    return ClassAd(changes, job)


def analyse(
    snapshot: Snapshot,
    policy: Policy,
    job: ClassAd,
    now: float,
    *,
    waiting: Iterable[str] = (),
    editor: Editor = overlaid,
    is_out_of_time: Callable[[], bool] = lambda: False,
) -> Analysis:
    """The snapshot's own jobs are not read. `waiting` names the submitters who have idle jobs."""
    case = _case(snapshot, policy, job, now, is_out_of_time)
    market, submitter = case.market, case.shape.submitter
    if not len(market.slots):
        return Analysis(submitter.name, submitter.priority)
    try:
        funnel, tables = case.funnel(), Tables(case)
        listed, changes = tables.all(), Changes(case, editor).helpful(tables.starts)
    except BudgetExceeded as failure:
        return Analysis(submitter.name, submitter.priority, notes=[str(failure)])
    cut_short = "Its expressions are costly, so not every clause and change was tried."
    return Analysis(
        submitter=submitter.name,
        priority=submitter.priority,
        partitionable=len(market.partitions.rows),
        is_suited=bool(case.trial.suiting.any()),
        funnel=funnel,
        tables=listed,
        changes=changes,
        rivals=_rivals(case, waiting),
        notes=[cut_short] if is_out_of_time() else [],
    )


def suiting_rows(snapshot: Snapshot, policy: Policy, job: ClassAd, now: float) -> list[int]:
    """The slots that would take the job if they were free."""
    if not snapshot.slots:
        return []
    try:
        suiting = _case(snapshot, policy, job, now, lambda: False).trial.at_best.willing
    except BudgetExceeded:
        return []
    return [int(row) for row in np.flatnonzero(suiting)]


def _case(
    snapshot: Snapshot, policy: Policy, job: ClassAd, now: float, is_out_of_time: Callable[[], bool]
) -> Case:
    alone = replace(snapshot, jobs=[ClassAd({"JobStatus": IDLE}, job)])
    market = Market(alone, policy, now, frozenset([EVERY_NAME]))
    ((batch,),) = market.queues.values()
    return Case(alone, market, batch.shape, now, is_out_of_time)


def _rivals(case: Case, waiting: Iterable[str]) -> list[Rival]:
    """Those who hold the slots that suit it, and those who are served before its submitter."""
    slots, accounts, own = case.market.slots, case.market.accounts, case.shape.submitter
    suiting = case.trial.suiting
    if not suiting.any():
        return []
    if len(case.market.partitions.rows):
        # What fills a partitionable slot is in the way, though it may be too small to suit.
        machines = case.sheet.cells("machine")
        full = suiting & slots.partitionable & ~case.trial.now.willing & machines.present
        dynamic = slots.table.attribute("DynamicSlot").holds
        suiting = suiting | (np.isin(machines.which, machines.which[full]) & dynamic)
    better = {it for it in map(accounts.submitter, waiting) if it.priority < own.priority}
    numbers = slots.holder_numbers[suiting & slots.claimed]
    held = np.bincount(numbers, minlength=len(accounts.submitters)).tolist()
    rivals = [
        Rival(it.name, it.priority, held[it.number], it in better)
        for it in accounts.submitters.values()
        if held[it.number] or it in better
    ]
    most = sorted(rivals, key=lambda it: (-it.slots, it.priority, it.name))[: MOST_RIVALS // 2]
    rivals.sort(key=lambda it: (it not in most, not it.is_waiting, it.priority, it.name))
    return sorted(rivals[:MOST_RIVALS], key=lambda it: (it.priority, it.name))
