"""The simulator's process: one simulation at a time, with no pool lock and no long transaction."""

import math
import os
import time
from contextlib import suppress
from functools import partial

from django.db.models import QuerySet
from filelock import Timeout

from matchmaking.engine.simulation.figures import simulate
from matchmaking.formats.text import storable
from matchmaking.models import Simulation
from matchmaking.services.background import INTERRUPTED, failure_told
from matchmaking.services.errors import ConflictError
from matchmaking.services.simulations.input import simulation_input
from matchmaking.services.simulations.requests import simulator_lock

DEADLINE_MINUTES = 30
SECONDS_BETWEEN_REPORTS = 1
TOO_SLOW = f"It was stopped after {DEADLINE_MINUTES} minutes. Simulate fewer hours."


class _CancelledError(Exception):
    pass


def simulations_run() -> None:
    parent, waiting = os.getppid(), Simulation.objects.filter(state=Simulation.State.WAITING)
    with suppress(Timeout, KeyboardInterrupt), simulator_lock():
        _fail(Simulation.objects.filter(state=Simulation.State.RUNNING), INTERRUPTED)
        while os.getppid() == parent and (record := waiting.select_related("pool").last()):
            number = record.pool.policy_number
            chosen = waiting.filter(pk=record.pk)
            if chosen.update(state=Simulation.State.RUNNING, policy_number=number):
                _attempt(record, parent)


def _attempt(record: Simulation, parent: int) -> None:
    """Every write names the running state, so none undoes a cancel."""
    running = Simulation.objects.filter(pk=record.pk, state=Simulation.State.RUNNING)
    deadline, reported = time.monotonic() + 60 * DEADLINE_MINUTES, -math.inf

    def progress(done: float) -> None:
        nonlocal reported
        if time.monotonic() - reported < SECONDS_BETWEEN_REPORTS:
            return
        reported = time.monotonic()
        if reported > deadline or os.getppid() != parent:
            raise ConflictError(TOO_SLOW if reported > deadline else INTERRUPTED)
        if not running.update(percent=int(99 * done)):
            raise _CancelledError

    with failure_told(record, partial(_fail, running)), suppress(_CancelledError):
        result = simulate(*simulation_input(record), progress).model_dump(mode="json")
        running.update(state=Simulation.State.DONE, percent=100, result=result)


def _fail(simulations: QuerySet[Simulation], reason: str) -> None:
    simulations.update(state=Simulation.State.FAILED, error=storable(reason))
