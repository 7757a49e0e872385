"""Why one job waits. It reads the slots and that job, and runs no cycle."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from django.db.models import Q

from matchmaking.classad import ClassAd
from matchmaking.engine.explain import Analysis, Explanation, analyse
from matchmaking.engine.explain.analysis import overlaid, suiting_rows
from matchmaking.engine.jobs.edits import edited
from matchmaking.engine.jobs.privacy import reads_private
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.wording import first_few
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.ads import job_ad, slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.cycle.snapshots import PoolRecords, records_read
from matchmaking.services.key_lists import among

CPU_SECONDS = 2
MOST_SUBMITTERS = 2000
MOST_ABSENT = 500  # slots that are judged
ABSENT_NAMED = 3
HIDDEN = "It reads its environment, which is hidden from you and so counts as undefined here."


def job_explain(*, actor: User, pool: Pool, job: Job) -> Explanation:
    status = job.get_status_display().lower()
    if job.status != Job.Status.IDLE:
        return Explanation(job.label, status, "", _what_is_so(job))
    return Explanation(job.label, status, *job.wait_in(pool), _analysis(actor, pool, job))


def _what_is_so(job: Job) -> str:
    if job.status in Job.ON_A_SLOT:
        return f"It is on {job.slot_name or 'a slot'}."
    if job.status == Job.Status.HELD:
        return f"{job.reason} It is not matched until it is released.".lstrip()
    if job.exit_signal is not None and not job.reason:
        return f"It was ended by signal {job.exit_signal}."
    if job.exit_code is not None and not job.reason:
        return f"Its exit code was {job.exit_code}."
    return job.reason or "It has left the queue."


def _analysis(actor: User, pool: Pool, job: Job) -> Analysis:
    scopes, now = scopes_of(pool), pool.now
    records = records_read(pool, now, [job])
    # A reservation shows in a snapshot only beside its job.
    if keys := {each.job_id for each in records.reservations} - {job.pk}:
        reserving = Job.objects.filter(pk__in=keys).matchable().select_related("submission")
        records = replace(records, jobs=records.jobs.adding(list(reserving)))
    snapshot = records.snapshot(scopes)
    # Only what the reader may see is evaluated, so that no count or value can tell of the rest.
    ad = job_ad(job, actor)
    if reserved := snapshot.jobs[0].text("ReservedSlot"):
        ad = ClassAd({"ReservedSlot": reserved}, ad)
    deadline = time.thread_time() + CPU_SECONDS
    analysis = analyse(
        snapshot,
        scopes.negotiator,
        ad,
        now.timestamp(),
        waiting=_waiting_submitters(pool),
        editor=partial(edited, settings=scopes.settings) if pool.runs_jobs else overlaid,
        is_out_of_time=lambda: time.thread_time() > deadline,
    )
    notes = [*analysis.notes, *_absent_machines(records, scopes, ad)]
    if not job.submission.is_managed_by(actor) and reads_private(ad):
        notes.append(HIDDEN)
    return replace(analysis, notes=notes, own_ahead=_own_ahead(job))


def _waiting_submitters(pool: Pool) -> Iterator[str]:
    """They are read only for a job that has rivals."""
    idle = pool.jobs.filter(status=Job.Status.IDLE).order_by()
    keys = among(idle.values_list("submission", flat=True).distinct())
    names = Submission.objects.filter(pk__in=keys).order_by()
    pairs = names.values_list("ad__AccountingGroup", "owner").distinct()[:MOST_SUBMITTERS]
    yield from (group if group and isinstance(group, str) else owner for group, owner in pairs)


def _own_ahead(job: Job) -> int:
    cluster = job.submission.cluster_id
    earlier = Q(submission__cluster_id__lt=cluster) | Q(
        submission=job.submission, proc_id__lt=job.proc_id
    )
    own = job.pool.submissions.filter(owner=job.submission.owner)
    idle = Job.objects.filter(submission__in=own, status=Job.Status.IDLE)
    return idle.filter(Q(priority__gt=job.priority) | Q(earlier, priority=job.priority)).count()


def _absent_machines(records: PoolRecords, scopes: Scopes, job: ClassAd) -> list[str]:
    pool, now, absent = records.pool, records.now, among(records.absent_machines)
    if not (count := len(records.absent_machines)):
        return []
    some = "1 machine is" if count == 1 else f"{count:,} machines are"
    note = f"{some} absent. An absent machine's free slots are not counted."
    slots = list(pool.slots.filter(machine__in=absent).select_related("machine")[:MOST_ABSENT])
    ads = Snapshot(list(slot_ads(pool, slots, scopes, now)), [], {}, pool.domain)
    rows = suiting_rows(ads, scopes.negotiator, job, now.timestamp())
    if not (names := sorted({slots[row].machine.name for row in rows})):
        return [note]
    return [f"{note} Absent, and would suit it: {first_few(names, ABSENT_NAMED)}."]
