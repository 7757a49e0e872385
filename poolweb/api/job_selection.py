"""The filters that the job routes share."""

from typing import Literal

from ninja import Field, Schema
from pydantic import AwareDatetime

from matchmaking.models import Pool, User
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.bulk import Tally, jobs_tally
from matchmaking.services.jobs.selection import Selection

State = Literal[
    "all", "queued", "idle", "running", "held", "finished", "completed", "failed", "removed"
]
NAMES = "12.3, or 12 for a whole submission"


class Filters(Schema):
    owner: list[str] = Field([], max_length=100)
    schedd: str = Field("", description="In an HTCondor pool, the one that has it")
    cause: str = Field("", description="Why it waits; `hopeless` for all that never start")
    hold_code: int | None = None
    machine: str = Field("", description="Where it runs or last ran")
    exit_code: int | None = None
    ended_from: AwareDatetime | None = None
    ended_before: AwareDatetime | None = None
    q: str = Field("", description="Words of its number, name, owner, program, reason or machine")
    constraint: str = Field("", description="A ClassAd expression")

    def selection(self, names: list[str], state: State) -> Selection:
        for moment in (self.ended_from, self.ended_before):
            if moment and not 1900 < moment.year < 9000:
                raise InvalidError("Give a year from 1901 to 8999.")
        return Selection(
            names=names,
            owners=self.owner,
            status="" if state == "all" else state,
            text=self.q,
            **{name: getattr(self, name) for name in Filters.model_fields.keys() - {"owner", "q"}},
        )


class Target(Filters):
    """The jobs of an action."""

    jobs: list[str] = Field([], description=NAMES)
    state: State = "all"
    dry_run: bool = Field(False, description="Only count, and return a `receipt`")
    receipt: str = Field("", description="Of a dry run: reach no job that it did not count")

    def tally(self, actor: User, pool: Pool, verb: str) -> Tally:
        selection = self.selection(self.jobs, self.state)
        if selection.is_everything:
            raise InvalidError("Name jobs, or give a filter; the constraint true stands for all.")
        return jobs_tally(actor, pool, verb, selection, self.receipt)


class ActionOutcome(Schema):
    changed: int = Field(description="In a dry run, the jobs that would be")
    unchanged: int = Field(description="Jobs whose status did not allow the action")
    not_yours: int = Field(description="Jobs that match, and are someone else's")
    lapsed: int = Field(description="Jobs of the receipt that have changed since")
    receipt: str | None

    @classmethod
    def of(cls, target: Target, tally: Tally, changed: int) -> "ActionOutcome":
        return cls(
            changed=changed,
            unchanged=tally.unchanged + tally.count - changed,
            not_yours=tally.not_yours,
            lapsed=tally.lapsed,
            receipt=tally.receipt if target.dry_run else None,
        )
