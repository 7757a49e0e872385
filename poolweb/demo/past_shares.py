"""An invented month of shares and usage, which leads up to the demo pool's true present."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta

from matchmaking.engine.fair_share.stints import Stint
from matchmaking.models import Pool
from matchmaking.models.samples import Span
from matchmaking.models.shares import ShareSample
from matchmaking.services.accounting.shares import Shares, share_samples_invent, shares_sample
from matchmaking.services.accounting.usage_totals import Charged, totals_add
from poolweb.demo.past import OUTAGE_HOURS, demand_swing

HOUR = timedelta(hours=1)
LAG = HOUR / 2  # of what a user holds, behind what they deserve
RUNS_A_DAY = 6


def shares_invent(pool: Pool) -> None:
    """The last day's runs are real, so invented usage ends before them."""
    shares_sample(pool=pool)
    reading = ShareSample.objects.filter(pool=pool, span=Span.HOUR).latest("at")
    # Not the clock, by which the reading's step may be past already, and be invented again.
    now, present = reading.at, reading.shares
    samples = []
    for span in Span:
        for steps_back in range(1, span.length // span.step + 1):
            at = span.step_start(now) - steps_back * span.step
            if not OUTAGE_HOURS[0] < (now - at) / HOUR < OUTAGE_HOURS[1]:
                shares = _shares(present, now - at)
                samples.append(ShareSample(pool=pool, span=span, at=at, readings=1, shares=shares))
    share_samples_invent(pool=pool, samples=samples)
    for name, (actual, _) in present.items():
        if "@" in name and actual:
            totals_add(pool, _runs(name.partition("@")[0], actual, now))


def _shares(present: Shares, ago: timedelta) -> Shares:
    def swing(key: str, ago: timedelta) -> float:
        return demand_swing(key.partition("@")[0], ago)

    return {
        key: [round(actual * swing(key, ago + LAG) / swing(key, LAG), 2), due * swing(key, ago)]
        for key, (actual, due) in present.items()
    }


def _runs(user: str, held: float, now: datetime) -> Iterator[Charged]:
    """A few wide runs stand for each day's work, since each quarter hour costs a row."""
    luck = random.Random(user)
    busy, memory_mb, fill = luck.uniform(0.4, 0.95), 2048 * luck.randint(1, 7), luck.uniform(0.3, 1)
    for days in range(2, 31):
        ago = timedelta(days=days)
        cores = held * demand_swing(user, ago) * 24 / RUNS_A_DAY
        for _ in range(RUNS_A_DAY):
            start, is_evicted = (now - ago).timestamp(), luck.random() < 0.03
            stint = Stint(
                start=start,
                end=start + 3600,
                cores=cores,
                memory_mb=memory_mb,
                gpus=0,
                cpu_seconds=busy * cores * 3600,
                peak_mb=fill * memory_mb,
                waited=luck.expovariate(1 / 1200),
                is_first=not is_evicted,
                has_finished=not is_evicted,
                was_evicted=is_evicted,
            )
            yield user, "", stint
