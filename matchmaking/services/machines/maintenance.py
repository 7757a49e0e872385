"""Scheduling maintenance, and taking machines into it and out of it.

It never touches a machine's drain, so an admin's own outlasts a window.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.models import Pool, Preemption, User
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machines import SILENCE
from matchmaking.models.maintenance import ASSUMED_RUN_TIME, MaintenanceWindow
from matchmaking.services.audit import audit
from matchmaking.services.bulk import batches
from matchmaking.services.checks import require_admin, require_runs_jobs, require_storable
from matchmaking.services.cycle.preemptions import preemptions_cancel
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.machines.events import machines_note
from matchmaking.services.machines.names import group_named
from matchmaking.services.pools import cycle_request, pool_locked

TIME_TO_BOOT = timedelta(minutes=10)
# A start this far back is still "now" to someone who filled in a form.
LATE_START = timedelta(minutes=15)
HORIZON = timedelta(days=730)
MOST_AHEAD = 100
MOST_ASSUMED_MINUTES = 30 * 24 * 60
ASSUMED_MINUTES = ASSUMED_RUN_TIME // timedelta(minutes=1)


@dataclass(frozen=True)
class WindowTerms:
    group: str  # empty for the whole pool
    starts_at: datetime
    ends_at: datetime
    reason: str
    assumed_minutes: int = ASSUMED_MINUTES

    @staticmethod
    def of(window: MaintenanceWindow) -> "WindowTerms":
        group, minutes = window.group.name if window.group else "", window.assumed_seconds // 60
        return WindowTerms(group, window.starts_at, window.ends_at, window.reason, minutes)


def window_numbered(pool: Pool, number: int) -> MaintenanceWindow:
    window = pool.maintenance_windows.select_related("group").filter(pk=number).first()
    if window is None:
        raise NotFoundError(f"There is no maintenance window {number}.")
    return window


def window_schedule(
    *, actor: User, pool: Pool, terms: WindowTerms, number: int | None = None
) -> MaintenanceWindow:
    """With `number`, that window gets the terms."""
    require_admin(actor, "schedule maintenance")
    require_runs_jobs(pool)
    with pool_locked(pool.pk) as pool:
        now = timezone.now()
        window = MaintenanceWindow(pool=pool) if number is None else _unended(pool, number)
        if number is None and pool.maintenance_windows.filter(ends_at__gt=now)[MOST_AHEAD - 1 :]:
            raise ConflictError(f"A pool can have {MOST_AHEAD} maintenance windows ahead.")
        _require_sound(terms, window.starts_at if number else None, now)
        try:
            window.group = group_named(pool, terms.group) if terms.group else None
        except NotFoundError as error:
            raise InvalidError(str(error), "group") from None
        window.starts_at, window.ends_at = terms.starts_at, terms.ends_at
        window.reason, window.assumed_seconds = terms.reason.strip(), terms.assumed_minutes * 60
        window.save()
        _audit(actor, "change" if number else "schedule", window)
        _machines_follow(pool, now)
        cycle_request(pool)
    return window


def window_cancel(*, actor: User, pool: Pool, number: int) -> MaintenanceWindow:
    """One that is under way ends now, and stays on record."""
    require_admin(actor, "cancel maintenance")
    require_runs_jobs(pool)
    with pool_locked(pool.pk) as pool:
        window = _unended(pool, number)
        if window.has_started:
            window.ends_at = timezone.now()
            window.save()
            _audit(actor, "end", window)
        else:
            _audit(actor, "cancel", window)
            pool.maintenance_windows.filter(pk=number).delete()
        _machines_follow(pool, timezone.now())
        cycle_request(pool)
    return window


def maintenance_advance(*, pool: Pool) -> None:
    """It compares what is with what should be, so a start or an end cannot be missed."""
    with pool_locked(pool.pk) as pool:
        now = timezone.now()
        _machines_follow(pool, now)
        # After an outage of ours, agents need time to call in.
        if pool.ticking_since < now - SILENCE:
            unnoted = pool.machines.silent(now).filter(silence_is_noted=False)
            keys = list(unnoted.values_list("pk", flat=True))
            machines_note(keys, MachineEvent.Kind.SILENT, "Its agent stopped reporting.", now)
            unnoted.update(silence_is_noted=True)


def _unended(pool: Pool, number: int) -> MaintenanceWindow:
    window = window_numbered(pool, number)
    if window.has_ended:
        raise ConflictError(f"The {window} is over. Schedule a new window.")
    return window


def _require_sound(terms: WindowTerms, old_start: datetime | None, now: datetime) -> None:
    require_storable(terms.reason, "reason")
    if not terms.reason.strip():
        raise InvalidError("Give a reason. Users see it in the banner.", "reason")
    if terms.starts_at < min(old_start or now, now) - LATE_START:
        raise InvalidError("The start is in the past.", "starts_at")
    if terms.ends_at <= terms.starts_at:
        raise InvalidError("The end must come after the start.", "ends_at")
    if terms.ends_at <= now:
        raise InvalidError("The end is in the past.", "ends_at")
    if terms.ends_at > now + HORIZON:
        raise InvalidError("The end must be within two years.", "ends_at")
    if not 0 <= terms.assumed_minutes <= MOST_ASSUMED_MINUTES:
        sentence = f"The assumed run time must be from 0 to {MOST_ASSUMED_MINUTES:,} minutes."
        raise InvalidError(sentence, "assumed_minutes")


def _audit(actor: User, verb: str, window: MaintenanceWindow) -> None:
    span = {"starts_at": window.starts_at.isoformat(), "ends_at": window.ends_at.isoformat()}
    audit(actor, f"maintenance.{verb}", window.subject, window.pool, **span, reason=window.reason)


def _machines_follow(pool: Pool, now: datetime) -> None:
    """Where windows overlap, a machine is in the one that ends last."""
    ahead = MaintenanceWindow.objects.filter(pool=pool).ahead(now)
    windows = list(ahead.filter(starts_at__lte=now).order_by("-ends_at", "pk"))
    machines = pool.machines.all() if windows else pool.machines.exclude(maintenance=None)
    rest = dict(machines.values_list("name", "pk"))
    current = dict(machines.values_list("pk", "maintenance"))
    for window in windows:
        names = rest.keys() & window.group.members if window.group else set(rest)
        keys = [rest.pop(name) for name in names]
        _move(pool, [key for key in keys if current[key] != window.pk], window, now)
    _move(pool, [key for key in rest.values() if current[key]], None, now)


def _move(pool: Pool, moving: list[int], window: MaintenanceWindow | None, now: datetime) -> None:
    for keys in batches(moving):
        # Their agents are called in, and the reports evict the jobs and move the slots.
        machines = pool.machines.filter(pk__in=keys)
        if window:
            machines.update(maintenance=window, has_orders=True)
            preemptions_cancel(Preemption.objects.filter(slot__machine__in=keys))
            machines_note(keys, MachineEvent.Kind.MAINTENANCE, window.reason, now)
        else:
            machines.update(maintenance=None, excused_until=now + TIME_TO_BOOT, has_orders=True)
            machines_note(keys, MachineEvent.Kind.MAINTAINED, "", now)
        cycle_request(pool)
