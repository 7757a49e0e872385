"""Replaying a workload under the present policy and under an edit of it."""

from datetime import datetime

from ninja import Field, Query, Router, Schema
from pydantic import AwareDatetime

from matchmaking.engine.simulation.comparison import Comparison
from matchmaking.engine.simulation.workload import DEFAULT_HOURS, DEFAULT_MINUTES
from matchmaking.models import Simulation
from matchmaking.services.simulations.requests import (
    simulation_cancel,
    simulation_find,
    simulation_start,
    simulations_list,
)
from poolweb.api.common import Page, Paging, UserRequest, pool_named

router = Router(tags=["simulations"])


class SimulationRequest(Schema):
    changes: dict[str, str | None] = Field(description="Each setting's new text; null unsets it")
    machine: str | None = None
    group: str | None = None
    slot: int | None = None
    since: AwareDatetime | None = Field(None, description="Replay from then, not the queue")
    hours: int = DEFAULT_HOURS
    default_minutes: int = Field(DEFAULT_MINUTES, description="A run time that nothing tells")


class SimulationProgress(Schema):
    id: int
    created_at: datetime
    changes: dict[str, str | None]
    machine: str
    group: str
    slot: int | None
    since: datetime | None
    hours: int
    default_minutes: int
    state: Simulation.State
    percent: int
    error: str


class SimulationResult(SimulationProgress):
    result: Comparison | None


@router.post("pools/{pool}/simulations", response=SimulationProgress)
def start_simulation(request: UserRequest, pool: str, asked: SimulationRequest) -> Simulation:
    """Returns at once; ask for it until its state is `done`, `failed` or `cancelled`."""
    return simulation_start(actor=request.auth, pool=pool_named(pool), **asked.model_dump())


@router.get("pools/{pool}/simulations")
def list_simulations(
    request: UserRequest, pool: str, paging: Query[Paging]
) -> Page[SimulationProgress]:
    """Those that are kept, without their results."""
    kept = simulations_list(actor=request.auth, pool=pool_named(pool)).defer("result")
    return paging.page(kept, SimulationProgress.from_orm)


@router.get("pools/{pool}/simulations/{int:number}", response=SimulationResult)
def read_simulation(request: UserRequest, pool: str, number: int) -> Simulation:
    """Its progress, and its result once it is done."""
    return simulation_find(actor=request.auth, pool=pool_named(pool), number=number)


@router.post("pools/{pool}/simulations/{int:number}/cancel", response=SimulationProgress)
def cancel_simulation(request: UserRequest, pool: str, number: int) -> Simulation:
    """Stops one that has not ended."""
    return simulation_cancel(actor=request.auth, pool=pool_named(pool), number=number)
