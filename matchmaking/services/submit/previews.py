"""What a submit file's jobs can expect of the pool."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from matchmaking.classad import ClassAd, references, unparse
from matchmaking.engine.jobs.platforms import SUITS
from matchmaking.engine.lint import FileFinding, lint_submission
from matchmaking.engine.negotiation.slots import at_full_size
from matchmaking.engine.prospects import Prospect, prospects
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats import submit
from matchmaking.formats.errors import Notice
from matchmaking.models import Pool, Slot
from matchmaking.models.ads import slot_ads

MAX_COMPLAINTS = 5
CPU_SECONDS = 2


@dataclass(frozen=True)
class SubmitPreview:
    read: submit.Submission
    notices: list[Notice]
    findings: list[FileFinding]
    slots: int  # in the pool, a partitionable one counted once
    prospects: list[Prospect]

    @property
    def warnings(self) -> list[Notice]:
        return [*self.notices, *(each.notice for each in self.findings)]


def submit_outlook(
    pool: Pool, read: submit.Submission, hints: list[Notice], scopes: Scopes, now: datetime
) -> SubmitPreview:
    slots = list(pool.slots.filter(parent=None).prefetch_related("machine"))
    warnings = [*read.warnings, *hints]
    if not slots:
        warnings.append(Notice(read.end, "the pool has no machines yet, so the jobs will wait"))
        return SubmitPreview(read, warnings, lint_submission(read), 0, [])
    ads = emptied_ads(pool, slots, scopes, now)
    deadline = time.thread_time() + CPU_SECONDS
    found = prospects(ads, read.jobs, now.timestamp(), lambda: time.thread_time() > deadline)
    hopeless = [each for each in found if not each.fitting]
    warnings += [_complaint(read, each) for each in hopeless[:MAX_COMPLAINTS]]
    return SubmitPreview(read, warnings, lint_submission(read, ads), len(slots), found)


def emptied_ads(pool: Pool, slots: Iterable[Slot], scopes: Scopes, now: datetime) -> list[ClassAd]:
    """As the slots would be with no job. Do not save their rows afterwards."""
    if pool.runs_jobs:
        return list(slot_ads(pool, map(_emptied_row, slots), scopes, now))
    return [_emptied_ad(ad) for ad in slot_ads(pool, slots, scopes, now)]


def _emptied_row(slot: Slot) -> Slot:
    slot.resources = {name: slot.ad[f"TotalSlot{name}"] for name in slot.resources}
    slot.cores = list(range(slot.ad["FirstCore"], slot.ad["FirstCore"] + slot.cpus))
    slot.claim, slot.state, slot.activity = {}, Slot.State.UNCLAIMED, Slot.Activity.IDLE
    return slot


def _emptied_ad(slot: ClassAd) -> ClassAd:
    """For a slot of HTCondor's, which only its ad describes."""
    limits = slot.get("WithinResourceLimits", True)  # A static one lacks it.
    unclaimed = {"State": "Unclaimed", "Activity": "Idle", "WithinResourceLimits": limits}
    return ClassAd(unclaimed, at_full_size(slot))


def _complaint(read: submit.Submission, prospect: Prospect) -> Notice:
    job: ClassAd = read.jobs[prospect.jobs[0]]
    named = (each.name for clause in prospect.unmet for each in references(clause).attributes)
    requests = list(dict.fromkeys(name for name in named if name.lower().startswith("request")))
    requests += ["JobPlatform"] * any(clause == SUITS for clause in prospect.unmet)
    values = "".join(f", with {name} = {unparse(job.evaluate(name))}" for name in requests)
    who = (
        "the jobs"
        if len(prospect.jobs) == len(read.jobs)
        else f"job {prospect.jobs[0]} and its like"
    )
    place = read.place_of(requests[0] if requests else "Requirements")
    return Notice(place, f"{prospect.complaint}{values}; {who} would wait until one does")
