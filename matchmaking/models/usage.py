"""What the usage report is made of. It outlives the jobs and runs that it counts."""

from django.db import models

from matchmaking.models.pools import Pool

QUARTER, DAY = 900, 86400


class UsageTotal(models.Model):
    """The `stints.MEASURES` of a quarter hour or of a UTC day. Each run is in both kinds.

    Every time zone's midnight falls on a quarter hour, and days keep a long period quick.
    """

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="usage_totals", db_index=False)
    length = models.PositiveIntegerField(help_text="Seconds.")
    since = models.BigIntegerField(help_text="Unix seconds.")
    user = models.CharField(max_length=200)
    group = models.CharField(max_length=400, blank=True)

    jobs_started = models.FloatField()
    runs = models.FloatField()
    wait_seconds = models.FloatField()
    jobs_finished = models.FloatField()
    evictions = models.FloatField()
    run_seconds = models.FloatField()
    core_seconds = models.FloatField()
    cpu_seconds = models.FloatField()
    gpu_seconds = models.FloatField()
    lost_core_seconds = models.FloatField()
    memory_requested = models.FloatField()
    memory_peak = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["pool", "length", "since", "user", "group"], name="usage_total_once"
            )
        ]

    def __str__(self) -> str:
        return f"usage of {self.user} from {self.since}"
