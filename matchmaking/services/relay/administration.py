"""Draining machines and setting priorities in HTCondor."""

import math
from collections.abc import Mapping

from django.utils import timezone

from matchmaking.formats.wording import counted, first_few
from matchmaking.models import Machine, MachineGroup, Pool, Submitter, User
from matchmaking.models.machine_events import MachineEvent
from matchmaking.services.audit import audit
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.events import machines_note
from matchmaking.services.mirror.htcondor import (
    HTCondorError,
    UnansweredError,
    connection_of,
    htcondor_call,
    htcondor_call_all,
)
from matchmaking.services.mirror.refresh import machines_refresh, priorities_refresh
from matchmaking.services.relay.seam import SECONDS, asking

MAX_MACHINES = 200
MOST_NAMED = 5


def set_drain(
    pool: Pool, actor: User, target: Machine | MachineGroup, drain: str, reason: str
) -> int:
    if drain == Machine.Drain.FINISH:
        raise InvalidError(
            "HTCondor evicts a draining machine's jobs when their retirement time is over, so ask "
            "for eviction. To let them finish instead, set the machine's START to false.",
            "evict",
        )
    is_one, verb = isinstance(target, Machine), "drain" if drain else "resume"
    machines = (
        pool.machines.filter(pk=target.pk) if isinstance(target, Machine) else target.machines()
    )
    pending = machines.filter(drain="") if drain else machines.exclude(drain="")
    if len(members := list(machines.values_list("name", flat=True))) > MAX_MACHINES:
        raise InvalidError(f"In an HTCondor pool, {verb} at most {MAX_MACHINES} machines at once.")
    terms = {"reason": reason or f"By {actor}."} if drain else {}
    with asking(actor, pool, f"{verb} {target}"):
        # Our copy may be behind, and would have us skip a machine.
        absent = machines_refresh(pool, members)
        names = list(pending.exclude(name__in=absent).values_list("name", flat=True))
        orders = [(f"administration.{verb}", {"machine": name} | terms) for name in names]
        outcomes = dict(zip(names, htcondor_call_all(pool, orders, round(SECONDS)), strict=True))
        unread = machines_refresh(pool, [name for name in names if not outcomes[name].error])
        left = list(pending.filter(name__in=names).values_list("name", flat=True))
        done = pool.machines.filter(name__in=set(names).difference(left))
        if keys := list(done.values_list("pk", flat=True)):
            kind = MachineEvent.Kind.DRAINED if drain else MachineEvent.Kind.RESUMED
            machines_note(keys, kind, f"By {actor}. {reason}".strip(), timezone.now())
            action = f"{'machine' if is_one else 'machine-group'}.{verb}"
            audit(actor, action, target, pool, drain=drain, reason=reason)
        others = f" It worked on {counted(len(keys), 'other machine')}." if keys else ""
        if silent := [name for name in left if outcomes[name].is_late or name in unread]:
            named = first_few([*silent, *absent], MOST_NAMED)
            raise UnansweredError(f"No answer came from {named}.{others}")
        if absent:
            named = first_few(list(absent), MOST_NAMED)
            why = next(iter(absent.values()))
            raise HTCondorError(f"Nothing was sent to {named}: {why.rstrip('.')}.{others}")
        if left:
            said = outcomes[left[0]].error.rstrip(".")
            named = first_few(left, MOST_NAMED) + (f": {said}" if said else "")
            raise HTCondorError(f"Nothing changed on {named}. {_needs(pool, 'startd')}{others}")
    return len(keys)


def set_limits(
    pool: Pool, actor: User, name: str, changes: Mapping[str, float | None]
) -> Submitter:
    known = pool.submitters.filter(name=name).first() or Submitter()
    for field, present in (("floor", known.floor or None), ("ceiling", known.ceiling)):
        if changes.get(field, present) != present:
            raise InvalidError(f"In HTCondor, set a {field} with condor_userprio.", field)
    if (factor := changes.get("factor")) is None:
        raise InvalidError("Give a factor: HTCondor has no way back to the default.", "factor")
    with asking(actor, pool, f"set the factor of {name}"):
        htcondor_call(pool, "administration.set_factor", {"name": name, "factor": factor}, SECONDS)
        priorities_refresh(pool)
        submitter = pool.submitters.filter(name=name).first()
        if submitter is None or not math.isclose(submitter.factor, factor, rel_tol=1e-5):
            raise HTCondorError(f"The factor is as it was. {_needs(pool, 'negotiator')}")
    audit(actor, "submitter.update", submitter, pool, factor=factor)
    return submitter


def reset_usage(pool: Pool, actor: User, name: str | None) -> int:
    chosen = pool.submitters.filter(**({"name": name} if name else {}))
    with asking(actor, pool, f"reset the usage of {name or 'all users'}"):
        priorities_refresh(pool)
        before = dict(
            chosen.filter(accumulated_usage__gt=0).values_list("name", "accumulated_usage")
        )
        htcondor_call(pool, "administration.reset_usage", {"name": name}, SECONDS)
        priorities_refresh(pool)
        after = dict(chosen.values_list("name", "accumulated_usage"))
        if before and all(after.get(each, 0) >= usage for each, usage in before.items()):
            raise HTCondorError(f"The usage is as it was. {_needs(pool, 'negotiator')}")
    audit(actor, "submitter.reset_usage", name or "all users", pool, users=len(after))
    return len(after)


def _needs(pool: Pool, daemon: str) -> str:
    return f"The {daemon} must have {connection_of(pool).identity} in ALLOW_ADMINISTRATOR."
