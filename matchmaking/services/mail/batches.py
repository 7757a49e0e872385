"""One message to a batch's owner when it has ended, and one when its jobs are held."""

from datetime import datetime, timedelta
from enum import IntEnum

from django.db import transaction
from django.db.models import Count, Min, Q
from django.utils import timezone

from matchmaking.formats import submit
from matchmaking.formats.errors import Notice
from matchmaking.formats.hold_codes import HELD_ON_PURPOSE
from matchmaking.formats.wording import counted
from matchmaking.models import Job, JobEvent, Pool, Submission, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.models.mail import BatchWatch, Mail
from matchmaking.services.mail.outbox import (
    link_to,
    mail_queue,
    may_be_mailed,
    one_line,
    pool_sends_mail,
)
from matchmaking.services.pools import pool_locked

# While other jobs of the batch go on, holds are gathered for this long.
GATHERING = timedelta(minutes=10)
QUIET_AFTER_HOLD = timedelta(hours=1)
REASONS_SHOWN = 5
HELD_BY_FAILURE = Q(status=Job.Status.HELD) & ~Q(hold_code__in=HELD_ON_PURPOSE)


class Notification(IntEnum):
    """HTCondor's values of JobNotification, but for Never."""

    ALWAYS = 1
    COMPLETE = 2
    ERROR = 3


def notifications_of(read: submit.Submission) -> list[int]:
    ads = [read.jobs[0], *(job for job in read.jobs if "jobnotification" in job.own)]
    values = [ad.get("JobNotification") for ad in ads]
    return [int(each) for each in Notification if each in values]


def notification_doubts(user: User, pool: Pool, read: submit.Submission) -> list[Notice]:
    if (pool_sends_mail(pool) and user.email) or not notifications_of(read):
        return []
    why = "your account has no address" if pool_sends_mail(pool) else "this pool sends no mail"
    return [Notice(read.place_of("JobNotification"), f"notification has no effect: {why}")]


def batch_watch(submission: Submission, notifications: list[int]) -> None:
    if notifications and pool_sends_mail(submission.pool):
        BatchWatch.objects.create(submission=submission, notifications=notifications)


def batch_watch_again(submission: Submission) -> None:
    """Its jobs are back in the queue after it had ended, so its owner hears of the new end."""
    own = submission.jobs.filter(ad__has_key="JobNotification").order_by()
    values = [submission.ad.get("JobNotification")]
    values += own.values_list("ad__JobNotification", flat=True).distinct()
    batch_watch(submission, [int(each) for each in Notification if each in values])


def batches_mail(*, pool: Pool) -> None:
    if not pool_sends_mail(pool):
        return
    now, watches = timezone.now(), BatchWatch.objects.filter(submission__pool=pool)
    # Listed before the jobs are counted, or a batch submitted in between would seem to have ended.
    listed = list(watches)
    if not listed:
        return
    queued = Job.objects.filter(pool=pool, submission__watch__isnull=False).queued().order_by()
    rows = queued.values_list("submission").annotate(
        going=Count("pk", filter=~Q(status=Job.Status.HELD)),
        held_since=Min("status_since", filter=HELD_BY_FAILURE),
    )
    states = {pk: (going, held_since) for pk, going, held_since in rows}
    for watch in listed:
        if watch.pk not in states:
            _ended(watch)
        elif _hold_is_due(watch, *states[watch.pk], now):
            _held(watch, now)


def _hold_is_due(watch: BatchWatch, going: int, since: datetime | None, now: datetime) -> bool:
    if since is None or watch.notifications == [Notification.COMPLETE]:
        return False
    # A new episode begins only once every job of the last has been released or removed.
    last = watch.hold_mailed_at
    if last and (since <= last or now - last < QUIET_AFTER_HOLD):
        return False
    return not going or now - since >= GATHERING


def _batch(watch: BatchWatch) -> tuple[Submission, User] | None:
    """Nothing while its owner has had this hour's messages: it is then told later."""
    batches = Submission.objects.select_related("user", "pool").defer("source", "inputs")
    batch = batches.filter(pk=watch.pk).first()
    if batch and batch.user and may_be_mailed(batch.user, Mail.Kind.BATCH):
        return batch, batch.user
    return None


def _held(watch: BatchWatch, now: datetime) -> None:
    if not (found := _batch(watch)):
        return
    batch, owner = found
    held = Job.objects.filter(HELD_BY_FAILURE, submission=batch)
    headline = f"has {counted(held.count(), 'job')} held"
    lines = [*_counts(batch), "", "Why they are held:", *_reasons(held), ""]
    lines.append("Further holds are not mailed until these jobs are released or removed.")
    with transaction.atomic():
        untold = BatchWatch.objects.filter(pk=watch.pk, hold_mailed_at=watch.hold_mailed_at)
        if untold.update(hold_mailed_at=now):
            _tell(owner, batch, headline, lines)


def _ended(watch: BatchWatch) -> None:
    if not (found := _batch(watch)):
        return
    batch, owner = found
    jobs = Job.objects.filter(submission=batch)
    completed, removed = (jobs.filter(status=s) for s in (Job.Status.COMPLETED, Job.Status.REMOVED))
    failures = _failures(batch, completed)
    failed = sum(count for count, _ in failures)
    wanted = {
        Notification.ALWAYS: True,
        Notification.COMPLETE: completed.exists(),
        Notification.ERROR: failed > 0,
    }
    lines = _counts(batch)
    if failures:
        lines += ["", f"Of those completed, {failed:,} failed:", *_listed(failures)]
    if chances := _second_chances(batch):
        lines += ["", "Run again after they had failed:", *_listed(chances)]
    if reasons := _reasons(removed):
        lines += ["", "Why jobs were removed:", *reasons]
    with pool_locked(batch.pool_id):
        if jobs.queued().exists():
            return  # Some have been given a second chance meanwhile.
        is_ours, _ = BatchWatch.objects.filter(pk=watch.pk).delete()
        if is_ours and any(wanted[each] for each in watch.notifications):
            _tell(owner, batch, f"has ended, {failed:,} failed" if failed else "has ended", lines)


def _tell(owner: User, batch: Submission, headline: str, lines: list[str]) -> None:
    if owner.is_active and owner.email:
        subject = f"Batch {batch} ({one_line(batch.name, 60)}) {headline}"
        link = link_to(batch.pool, f"jobs/?submission={batch}")
        mail_queue(owner, Mail.Kind.BATCH, subject, [f"{subject}.", "", *lines, "", link])


def _counts(batch: Submission) -> list[str]:
    rows = batch.jobs.order_by("status").values_list("status").annotate(Count("pk"))
    return [f"{count:>9,}  {Job.Status(status).label.lower()}" for status, count in rows]


def _failures(batch: Submission, completed: JobQuerySet) -> list[tuple[int, str]]:
    usual = batch.ad.get("JobSuccessExitCode", 0)
    ends = completed.order_by().values_list("exit_signal", "exit_code", "ad__JobSuccessExitCode")
    return [
        (count, f"killed by signal {signal}" if signal else f"exit code {code}")
        for signal, code, own, count in ends.annotate(count=Count("pk")).order_by("-count")
        if signal or code not in (None, usual if own is None else own)
    ]


def _second_chances(batch: Submission) -> list[tuple[int, str]]:
    events = JobEvent.objects.filter(job__submission=batch, kind=JobEvent.Kind.REQUEUED)
    rows = events.filter(details__has_key="suspect").values_list("message")
    counted = rows.annotate(count=Count("job", distinct=True)).order_by("-count", "message")
    return [(count, message) for message, count in counted]


def _reasons(jobs: JobQuerySet) -> list[str]:
    rows = jobs.values_list("reason").annotate(count=Count("pk")).order_by("-count", "reason")
    return _listed([(count, reason) for reason, count in rows])


def _listed(reasons: list[tuple[int, str]]) -> list[str]:
    shown = reasons[:REASONS_SHOWN]
    if rest := sum(count for count, _ in reasons[REASONS_SHOWN:]):
        shown.append((rest, "for other reasons"))
    return [f"{count:>9,}  {one_line(reason)}" for count, reason in shown]
