"""How a reservation shows in a snapshot: as a further clause of its slot's Requirements."""

from collections.abc import Sequence
from dataclasses import dataclass

from matchmaking.classad import Binary, ClassAd, Expr, as_expr, evaluate, is_true, parse, unparse
from matchmaking.engine.levels import as_level
from matchmaking.engine.topology import whole_sockets
from matchmaking.models import Reservation, Run, Slot
from matchmaking.models.ads import job_ad

IS_ITS_JOB = "TARGET.ReservedSlot =?= MY.Name"
MAY_BACKFILL = "MY.ReservationBackfill =?= true"
# The negotiator asks this of a slot only to explain a wait. In earnest, an empty one is ready.
IS_EMPTY = "MY.Cpus == MY.TotalSlotCpus"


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
        """Quotas and limits still bind its job, since it starts by an ordinary match."""
        if self._takes_its_job([]):
            self.job["ReservedSlot"] = self.slot.name
            ways_in = [IS_ITS_JOB]
        else:
            ways_in = [IS_EMPTY, self._leaves_enough()]
            # Short jobs may use what is kept for as long as others are in the way regardless.
            if not self._takes_its_job(list(filter(self._is_backfill, self.tenants))):
                ways_in.append(MAY_BACKFILL)
        if level:
            own = max(as_level(evaluate(level, self.job, self.job, now=self.now)), -1e300)
            ways_in.append(f"(({unparse(level)}) > {unparse(own)}) =?= true")
        guard = parse(" || ".join(f"({way})" for way in ways_in))
        self.ad["ReservedFor"] = self.reservation.job.label
        self.ad["UnreservedRequirements"] = self.ad["Requirements"]
        self.ad["Requirements"] = Binary("&&", guard, as_expr(self.ad["Requirements"]))

    def _is_backfill(self, run: Run) -> bool:
        return self.ad.evaluate("ReservationBackfill", job_ad(run.job), now=self.now) is True

    def _takes_its_job(self, gone: Sequence[Run]) -> bool:
        """Whether both sides would agree if these runs had ended."""
        parts = [self.slot, *(run.slot for run in gone if run.slot)]
        free = {name: sum(part.resources[name] for part in parts) for name in self.slot.resources}
        free["Sockets"] = self._sockets([core for part in parts for core in part.cores])
        then = ClassAd(free, self.ad)
        sides = ((then, self.job), (self.job, then))
        return all(is_true(my.evaluate("Requirements", it, now=self.now)) for my, it in sides)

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
        clauses = (f"(TARGET.Request{k} ?: 0) <= MY.{k} - {n}" for k, n in kept.items() if n)
        return " && ".join([f"MY.Cpus > {kept['Cpus']}", *clauses])

    def _sockets(self, cores: Sequence[int]) -> int:
        return len(whole_sockets(cores, self.slot.ad["CoresPerSocket"]))
