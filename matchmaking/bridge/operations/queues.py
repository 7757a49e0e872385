"""Changing queued jobs. Each operation answers with what the schedd holds afterwards."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

import classad2
import htcondor2

from matchmaking.bridge.errors import BridgeError
from matchmaking.bridge.session import Session, ad_json

REMOVED, HELD = 3, 5
SPANS_AT_ONCE = 100


class Batch(TypedDict):
    """Jobs of one owner. A span is a cluster, and its first and last job."""

    owner: str
    spans: list[tuple[int, int, int]]
    changes: dict[str, str]


def move(
    session: Session,
    schedd: str,
    verb: str,
    statuses: list[int],
    reason: str,
    batches: list[Batch],
) -> dict[str, Any]:
    """Holds, releases or removes the jobs that have one of the statuses."""
    queue = session.schedd(schedd)
    movable = f"member(JobStatus, {{{', '.join(map(str, statuses))}}})"
    answer: dict[str, Any] = {"jobs": [], "moved": [], "refused": 0}
    for chosen in (each for batch in batches for each in _constraints(batch)):
        before = _by_name(queue.query(f"{chosen} && {movable}"))
        if before:
            act(queue, verb, f"{chosen} && {movable}", reason)
        after = _by_name(queue.query(chosen))
        for name, job in before.items():
            if name not in after and verb == "remove":
                ended = {"JobStatus": REMOVED, "EnteredCurrentStatus": job["ServerTime"]}
                after[name] = job | ended | {"RemoveReason": reason}
            if name in after and _has_moved(verb, job, after[name]):
                answer["moved"].append(name)
            elif name in after and after[name]["JobStatus"] in statuses:
                answer["refused"] += 1
        answer["jobs"] += after.values()
    if verb == "release":
        queue.reschedule()
    return answer


def act(queue: Any, verb: str, jobs: str | list[str], reason: str) -> None:
    """The library drops a reason that comes without a code."""
    queue.act(getattr(htcondor2.JobAction, verb.title()), jobs, (reason, 0))


def _by_name(jobs: list[Any]) -> dict[str, dict[str, Any]]:
    return {f"{job['ClusterId']}.{job['ProcId']}": ad_json(job) for job in jobs}


def _has_moved(verb: str, before: dict[str, Any], after: dict[str, Any]) -> bool:
    if verb == "release":  # It may be held again already.
        return bool(after["JobStatus"] != HELD or after.get("NumHolds") != before.get("NumHolds"))
    return bool(after["JobStatus"] == (HELD if verb == "hold" else REMOVED))


def edit(session: Session, schedd: str, batches: list[Batch]) -> list[dict[str, Any]]:
    """Each job comes with the names of the changes that it lacks."""
    queue, jobs = session.schedd(schedd), []
    wanted = [{k: parsed(k, text) for k, text in batch["changes"].items()} for batch in batches]
    _require_unprotected(session, schedd, {name for changes in wanted for name in changes})
    for batch, expressions in zip(batches, wanted, strict=True):
        for constraint in _constraints(batch):
            for name, text in batch["changes"].items():
                _set(queue, constraint, name, text)
            for job in queue.query(constraint):
                lacking = [k for k, value in expressions.items() if not _holds(job, k, value)]
                jobs.append({"ad": ad_json(job), "lacking": lacking})
    return jobs


def parsed(name: str, text: str) -> str:
    """The expression as HTCondor's own parser reads it from the old syntax."""
    try:
        return repr(classad2.parseOne(f"Value = {text}", classad2.Parser.Old).lookup("Value"))
    except (classad2.ClassAdException, KeyError, ValueError):
        raise BridgeError(f"HTCondor's own parser does not accept the value of {name}.") from None


def _set(queue: Any, constraint: str, name: str, text: str) -> None:
    """A refusal may or may not raise, so only reading back tells."""
    with suppress(htcondor2.HTCondorException):
        queue.edit(constraint, name, text)


def _holds(job: Any, name: str, expression: str) -> bool:
    """A schedd rounds some sizes up, and keeps the exact one beside it."""
    return any(key in job and repr(job.lookup(key)) == expression for key in (name, f"{name}_RAW"))


def _require_unprotected(session: Session, schedd: str, names: set[str]) -> None:
    """The schedd would let us, as a super user, change what it keeps from a job's owner."""
    settings = htcondor2.RemoteParam(session.schedd_ad(schedd))
    for setting in ("PROTECTED_JOB_ATTRS", "SYSTEM_PROTECTED_JOB_ATTRS"):
        protected = settings.get(setting, "").replace(",", " ").lower().split()
        for name in sorted(names):
            if name.lower() in protected:
                raise BridgeError(f"The schedd's {setting} keeps {name} from being edited.")


def _constraints(batch: Batch) -> Iterator[str]:
    """They name the owner, so that no mistake of ours, and no stale copy, reaches another's job."""
    tests = [
        f"ClusterId == {cluster} && ProcId >= {first} && ProcId <= {last}"
        for cluster, first, last in batch["spans"]
    ]
    for start in range(0, len(tests), SPANS_AT_ONCE):
        chosen = " || ".join(tests[start : start + SPANS_AT_ONCE])
        yield f"Owner =?= {classad2.quote(batch['owner'])} && ({chosen})"
