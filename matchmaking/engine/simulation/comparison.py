"""The result of a simulation, as it is stored and shown."""

from typing import Generic, TypeVar

from pydantic import BaseModel

from matchmaking.engine.simulation.run_times import Basis

ASSUMPTIONS = {
    Basis.MEASURED: "the time that it really ran",
    Basis.DECLARED: "the ExpectedRuntime that it declares",
    Basis.SIBLINGS: "the median of its submission's completed jobs",
    Basis.USER: "the median of its user's completed jobs",
    Basis.DEFAULT: "the default",
}

Part = TypeVar("Part")


class Both(BaseModel, Generic[Part]):
    present: Part
    proposed: Part


class Wait(BaseModel):
    seconds: float
    is_longer: bool  # than that, since jobs still waited at the end

    def __str__(self) -> str:
        hours, minutes = divmod(round(self.seconds / 60), 60)
        parts = [f"{hours} h" if hours else "", f"{minutes} min" if minutes or not hours else ""]
        return " ".join(filter(None, ["over" if self.is_longer else "", *parts]))


class Waits(BaseModel):
    median: Wait
    p90: Wait
    never_started: int


class Row(Both[Waits]):
    label: str
    jobs: int


class Totals(BaseModel):
    cores: float
    utilisation: float  # in per cent
    completed: int
    preempted: int  # runs that gave way to another job
    evicted: int  # runs that the slot's PREEMPT ended
    held: int  # of those, by WANT_HOLD
    lost_core_hours: float
    busy_cores: dict[str, list[float]]  # by the jobs' length, for each of `times`
    waiting_jobs: list[float]
    lost_so_far: list[float]


class Comparison(Both[Totals]):
    headline: str
    jobs: int
    run_times: dict[Basis, int]
    times: list[int]
    everyone: Row | None
    by_user: list[Row]
    by_size: list[Row]
    by_length: list[Row]
