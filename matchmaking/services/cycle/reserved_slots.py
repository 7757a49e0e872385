"""A reservation, its slot and its job, from the rows of a pool."""

from collections.abc import Sequence
from dataclasses import dataclass

from matchmaking.classad import ClassAd, Expr
from matchmaking.engine.machines.topology import whole_sockets
from matchmaking.engine.negotiation.reservation_guards import guard_slot, leaving, would_agree
from matchmaking.models import Reservation, Run, Slot
from matchmaking.models.ads import job_ad


@dataclass(frozen=True)
class ReservedSlot:
    reservation: Reservation
    slot: Slot
    ad: ClassAd
    job: ClassAd
    tenants: Sequence[Run]
    now: float

    def is_of_use(self) -> bool:
        return self._takes_its_job(self.tenants)

    def guard(self, level: Expr | None) -> None:
        backfill = filter(self._is_backfill, self.tenants)
        guard_slot(
            self.ad,
            self.job,
            self.reservation.job.label,
            is_ready=self._takes_its_job([]),
            leaves_enough=self._leaves_enough,
            waits_only_for_backfill=lambda: self._takes_its_job(list(backfill)),
            level=level,
            now=self.now,
        )

    def _is_backfill(self, run: Run) -> bool:
        return self.ad.evaluate("ReservationBackfill", job_ad(run.job), now=self.now) is True

    def _takes_its_job(self, gone: Sequence[Run]) -> bool:
        """Whether both sides would agree if these runs had ended."""
        parts = [self.slot, *(run.slot for run in gone if run.slot)]
        free = {name: sum(part.resources[name] for part in parts) for name in self.slot.resources}
        free["Sockets"] = self._sockets([core for part in parts for core in part.cores])
        return would_agree(self.ad, free, self.job, self.now)

    def _leaves_enough(self) -> str:
        free, wanted, cores = self.slot.resources, self.reservation.amounts, self.reservation.cores
        kept = {name: min(free.get(name, 0), amount) for name, amount in wanted.items()}
        if cores:
            kept["Cpus"] = len(set(cores).intersection(self.slot.cores))
        # With all that the job takes free, START must want more than that, so all is kept.
        if all(kept[name] >= amount for name, amount in wanted.items()):
            return "false"
        spare = self._sockets([core for core in self.slot.cores if core not in cores])
        kept["Sockets"] = self._sockets(self.slot.cores) - spare
        return leaving(kept)

    def _sockets(self, cores: Sequence[int]) -> int:
        return len(whole_sockets(cores, self.slot.ad["CoresPerSocket"]))
