"""Telling admins of silent machines and long waits: in one message, once for each episode."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Max, Min
from django.utils import timezone

from matchmaking.models import Job, Machine, Pool, User
from matchmaking.models.jobs import WHOLE_REASON
from matchmaking.models.mail import Alert, Mail
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import batches
from matchmaking.services.mail.outbox import link_to, mail_queue, one_line, pool_sends_mail

# Long enough for a reboot, and for agents to call in after an outage of ours.
PATIENCE = timedelta(minutes=5)
# Trouble that begins soon after a message is gathered for the next.
SPACING = timedelta(minutes=15)
LINES_SHOWN = 20
LONGEST_LIMIT_HOURS = 100 * 365 * 24

Troubles = dict[str, str]  # a line of the message, by the alert's subject


def alerts_raise(*, pool: Pool) -> None:
    if not pool_sends_mail(pool):
        return
    now = timezone.now()
    troubles = {Alert.Kind.WAIT: _long_waits(pool, now)}
    if now - pool.ticking_since >= PATIENCE:
        troubles[Alert.Kind.SILENT] = _silent_machines(pool, now)
    for kind, found in troubles.items():
        _episodes_update(pool, kind, found)
    _admins_tell(pool, troubles, now)


def _silent_machines(pool: Pool, now: datetime) -> Troubles:
    silent = Machine.objects.filter(pool=pool).silent(now).filter(reported_at__lt=now - PATIENCE)
    return {
        name: f"{one_line(name)}: last heard {heard:%Y-%m-%d %H:%M} UTC"
        for name, heard in silent.values_list("name", "reported_at")
    }


def _long_waits(pool: Pool, now: datetime) -> Troubles:
    hours = min(scopes_of(pool).settings.alert_wait_hours, LONGEST_LIMIT_HOURS)
    if not hours:
        return {}
    late = pool.jobs.filter(status=Job.Status.IDLE, status_since__lt=now - timedelta(hours=hours))
    rows = late.values_list("submission__cluster_id", "submission__owner").order_by()
    return {
        str(batch): (
            f"Batch {batch} of {owner}: {count:,} waiting, for up to "
            f"{(now - since) / timedelta(hours=1):,.1f} hours. {one_line(reason)}"
        ).rstrip()
        for batch, owner, count, since, reason in rows.annotate(
            count=Count("pk"), since=Min("status_since"), why=Max(WHOLE_REASON)
        )
    }


def _episodes_update(pool: Pool, kind: Alert.Kind, found: Troubles) -> None:
    alerts = pool.alerts.filter(kind=kind)
    known = set(alerts.values_list("subject", flat=True))
    for over in batches(known - found.keys()):
        alerts.filter(subject__in=over).delete()
    begun = [Alert(pool=pool, kind=kind, subject=each) for each in found if each not in known]
    Alert.objects.bulk_create(begun, ignore_conflicts=True)


@transaction.atomic
def _admins_tell(pool: Pool, troubles: dict[Alert.Kind, Troubles], now: datetime) -> None:
    # The row locks make a second worker wait, and then find these mailed.
    untold = list(pool.alerts.filter(is_mailed=False).select_for_update())
    untold = [each for each in untold if each.subject in troubles.get(Alert.Kind(each.kind), ())]
    if not untold or Mail.objects.filter(kind=Mail.Kind.ALERT, created_at__gt=now - SPACING):
        return
    admins = User.objects.filter(is_superuser=True, is_active=True).exclude(email="")
    if not admins:
        return
    headlines, lines = [], []
    for kind, nouns, page in (
        (Alert.Kind.SILENT, ("silent machine", "silent machines"), "machines/?state=silent"),
        (Alert.Kind.WAIT, ("long wait", "long waits"), "jobs/?who=everyone&status=idle"),
    ):
        if found := [troubles[kind][each.subject] for each in untold if each.kind == kind]:
            headlines.append(f"{len(found):,} {nouns[len(found) > 1]}")
            more = [f"and {len(found) - LINES_SHOWN:,} more"] * (len(found) > LINES_SHOWN)
            lines += [f"{headlines[-1]}:", *(f"  {each}" for each in found[:LINES_SHOWN] + more)]
            lines += [link_to(pool, page), ""]
    lines.append("Each is mailed once, and again only if it clears and comes back.")
    for admin in admins:
        mail_queue(admin, Mail.Kind.ALERT, f"Pool {pool}: {' and '.join(headlines)}", lines)
    for told in batches([each.pk for each in untold]):
        Alert.objects.filter(pk__in=told).update(is_mailed=True)
