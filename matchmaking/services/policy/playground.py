"""Evaluating any expression against a slot and a job of a pool. Nothing is written."""

from dataclasses import dataclass

from django.db.models import Q

from matchmaking.classad import ClassAd, ClassAdSyntaxError, parse
from matchmaking.classad.breakdown import Part, breakdown
from matchmaking.engine.lint import Side
from matchmaking.models import Job, Pool, Slot, User
from matchmaking.models.ads import job_ad, slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import BadExpressionError, InvalidError
from matchmaking.services.jobs.names import JOB_NAME
from matchmaking.services.key_lists import spelled_out

MAX_EXPRESSION = 10_000  # characters; it must fit in a link
MAX_NAME = 255
CHOICES = 20


@dataclass(frozen=True)
class Pair:
    """A slot and a job, either of which may be missing, as one reader may see them."""

    slot: Slot | None
    job: Job | None
    ads: dict[Side, ClassAd]
    now: float

    def breakdown(self, text: str, side: Side) -> Part:
        """With `side` as MY. The text is read as a config or submit file's would be."""
        require_storable(text, "expr", MAX_EXPRESSION)
        try:
            expr = parse(text, old_syntax=True)
        except ClassAdSyntaxError as error:
            raise BadExpressionError(error) from None
        my, target = self.ads.get(side), self.ads.get("job" if side == "slot" else "slot")
        return breakdown(expr, my, target, now=self.now, old_syntax=True)


def pair_read(*, reader: User, pool: Pool, slot: str = "", job: str = "", schedd: str = "") -> Pair:
    """What the reader may not see is left out of the ads, so no expression can reach it."""
    now = pool.now
    its_slot = _slot_named(pool, slot) if slot else None
    its_job = _job_named(pool, job, schedd) if job else None
    ads: dict[Side, ClassAd] = {}
    if its_slot:
        ads["slot"] = next(slot_ads(pool, [its_slot], scopes_of(pool), now))
    if its_job:
        ads["job"] = job_ad(its_job, reader)
    return Pair(its_slot, its_job, ads, now.timestamp())


def _slot_named(pool: Pool, name: str) -> Slot:
    """A machine's name stands for its first slot."""
    require_storable(name, "slot", MAX_NAME)
    slots = pool.slots.select_related("machine")
    if slot := slots.filter(name=name).first() or slots.filter(machine__name=name).first():
        return slot
    near = ", ".join(each.name for each in slots_like(pool, name)[:3])
    raise InvalidError(f"There is no slot named {name}.{near and f' Try {near}.'}", "slot")


def _job_named(pool: Pool, name: str, schedd: str) -> Job:
    """A submission's number stands for its first job. Each schedd numbers its jobs by itself."""
    require_storable(schedd, "schedd", MAX_NAME)
    if not JOB_NAME.fullmatch(name):
        raise InvalidError(f"{name[:40]!r} names no job: write, say, 12.3.", "job")
    jobs = pool.jobs.filter(_numbered(name)).select_related("submission")
    if job := (schedd and jobs.filter(submission__schedd=schedd).first()) or jobs.first():
        return job
    raise InvalidError(f"There is no job {name}.", "job")


def _numbered(text: str) -> Q:
    found = JOB_NAME.fullmatch(text.removesuffix("."))
    if not found:
        return Q(pk__in=[])
    return Q(submission__cluster_id=found[1], **({"proc_id": found[2]} if found[2] else {}))


def slots_like(pool: Pool, text: str) -> list[Slot]:
    """The first few whose name has the text."""
    require_storable(text, "slot", MAX_NAME)
    return list(pool.slots.filter(name__icontains=text).defer("ad", "claim")[:CHOICES])


def jobs_like(pool: Pool, text: str, reader: User) -> list[Job]:
    """A few queued jobs with that number, owner or batch name: the reader's first, idle first."""
    require_storable(text, "job", MAX_NAME)
    jobs = Job.objects.filter(pool=pool).queued()
    if JOB_NAME.fullmatch(text.removesuffix(".")):
        jobs = jobs.filter(_numbered(text))
    elif text:
        batches = spelled_out(jobs.order_by().values_list("submission", flat=True).distinct())
        named = Q(owner__icontains=text) | Q(name__icontains=text)
        found = pool.submissions.filter(named, pk__in=batches).values_list("pk", flat=True)
        jobs = jobs.filter(submission__in=spelled_out(found))
    jobs = jobs.select_related("submission").order_by("status", "submission_id", "proc_id")
    jobs = jobs.defer("ad", "inputs", "submission__ad", "submission__inputs", "submission__source")
    own = list(jobs.filter(submission__user=reader)[:CHOICES])
    return own + list(jobs.exclude(submission__user=reader)[: CHOICES - len(own)])
