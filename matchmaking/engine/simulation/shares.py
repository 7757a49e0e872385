"""Fair share during a replay."""

from collections import defaultdict

from matchmaking.engine.fair_share.usage import BEST_REAL_PRIORITY, decayed_priority
from matchmaking.engine.negotiation.snapshot import Standing
from matchmaking.engine.simulation.setup import Setup


class Shares:
    """Usage counts for exactly as long as a slot was held, and decays as in a live pool."""

    def __init__(self, setup: Setup, names: set[str], now: int) -> None:
        factors = {name: setup.settings.default_factor(name) for name in names}
        self._given = {
            name: setup.standings.get(name) or Standing(BEST_REAL_PRIORITY * factor, factor)
            for name, factor in factors.items()
        }
        self._real = {name: it.priority / it.factor for name, it in self._given.items()}
        self._half_life, self._settled_at = setup.settings.half_life, now
        self._held: defaultdict[str, float] = defaultdict(float)
        self._unheld: defaultdict[str, float] = defaultdict(float)  # since it was last settled

    def charge(self, name: str, weight: float, now: float) -> None:
        self._held[name] += weight
        self._unheld[name] += weight * (now - self._settled_at)

    def settle(self, now: int) -> None:
        if seconds := now - self._settled_at:
            for name, real in self._real.items():
                mean = self._held[name] - self._unheld.pop(name, 0) / seconds
                self._real[name] = decayed_priority(real, mean, seconds, self._half_life)
            self._settled_at = now

    def standings(self) -> dict[str, Standing]:
        return {
            name: Standing(self._real[name] * it.factor, it.factor, it.floor, it.ceiling)
            for name, it in self._given.items()
        }
