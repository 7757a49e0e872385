from collections.abc import Iterable
from dataclasses import replace

from django.db import models

from matchmaking.engine.fair_share.usage import BEST_REAL_PRIORITY
from matchmaking.engine.negotiation.snapshot import Standing
from matchmaking.engine.settings.pool import NICE_GROUP
from matchmaking.models.pools import Pool


class Submitter(models.Model):
    """Whom usage is charged to: a user, or a user within an accounting group."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="submitters")
    name = models.CharField(max_length=400)
    real_priority = models.FloatField(default=BEST_REAL_PRIORITY)
    factor = models.FloatField(default=1000.0)
    factor_is_own = models.BooleanField(default=False, help_text="Else it follows the policy.")
    floor = models.FloatField(default=0.0)
    ceiling = models.FloatField(null=True, blank=True)
    in_use = models.FloatField(default=0.0, help_text="Slot weight claimed now.")
    accumulated_usage = models.FloatField(default=0.0, help_text="Slot weight times seconds.")
    first_used_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = [models.F("real_priority") * models.F("factor"), "name"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="submitter_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def effective_priority(self) -> float:
        return self.real_priority * self.factor

    def name_in(self, pool: Pool) -> str:
        """As the negotiator knows it. A dump may have left out the domain."""
        return self.name if "@" in self.name else f"{self.name}@{pool.domain}"


def standings_of(submitters: Iterable[Submitter], pool: Pool) -> dict[str, Standing]:
    standings = {
        each.name_in(pool): Standing(each.effective_priority, each.factor, each.floor, each.ceiling)
        for each in submitters
    }
    # Submitting as a nice user is no way round a ceiling.
    for name in [name for name, each in standings.items() if each.ceiling is not None]:
        if nice := standings.get(f"{NICE_GROUP}.{name}"):
            standings[f"{NICE_GROUP}.{name}"] = replace(nice, ceiling=0)
    return standings
