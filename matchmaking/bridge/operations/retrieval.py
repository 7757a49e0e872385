"""Bringing back the output of jobs that we spooled."""

import re
import time
from functools import partial
from pathlib import Path
from typing import Any

import classad2

from matchmaking.bridge.confinement import OverLimitError, download_confined
from matchmaking.bridge.errors import BridgeError
from matchmaking.bridge.operations.spooling import COMPLETED, FETCHED, HERE, marked
from matchmaking.bridge.session import Session
from matchmaking.bridge.spool_terms import STREAM_FILES

TURN_SECONDS = 10  # No further job is begun after this.
_OUR_PATHS = {"submit_iwd": HERE, "out": STREAM_FILES["stdout"], "err": STREAM_FILES["stderr"]}
_STEERING = re.compile(
    r"submit_(?!(cmd|in|transferinput)$)\w+|userlog|dagmannodeslog|transferoutputremaps"
    r"|output(destination|directory)"
)


def retrieve(
    session: Session,
    schedd: str,
    owner: str,
    mark: str,
    proc_ids: list[int],
    folder: str,
    most_bytes: int,
    most_files: int,
) -> list[dict[str, Any]]:
    """Into a folder for each job. The bytes are a limit for all together, the files for each."""
    queue, deadline = session.schedd(schedd), time.monotonic() + TURN_SECONDS
    outcomes: list[dict[str, Any]] = []
    for proc_id in proc_ids:
        one = f"{marked(owner, mark)} && ProcId == {proc_id} && JobStatus == {COMPLETED}"
        jobs = queue.query(one, limit=1)
        outcome = {"proc_id": proc_id, "is_gone": not jobs, "is_too_large": False, "failure": ""}
        try:
            for job in jobs:
                _require_our_paths(job)
                (own := Path(folder, str(proc_id))).mkdir()
                work = partial(queue.retrieve, f"{one} && ClusterId == {job['ClusterId']}")
                most_bytes -= download_confined(work, own, most_bytes, most_files)
        except BridgeError as error:
            outcome |= {"failure": str(error), "is_too_large": isinstance(error, OverLimitError)}
        outcomes.append(outcome)
        if outcome["failure"] or time.monotonic() > deadline:
            break
    return outcomes


def let_go(session: Session, schedd: str, owner: str, mark: str, proc_ids: list[int]) -> None:
    """Their output is stored, so the schedd need not keep them."""
    chosen = f"member(ProcId, {{{', '.join(map(str, proc_ids))}}})"
    queue, ours = session.schedd(schedd), f"{marked(owner, mark)} && {chosen}"
    if queue.query(ours, ["ProcId"], limit=1):
        queue.edit(ours, FETCHED, "true")


def _require_our_paths(job: Any) -> None:
    """Its owner can edit it at the schedd, and HTCondor would write wherever it then says."""
    steering = filter(_STEERING.fullmatch, map(str.lower, job))
    for name, expected in (dict.fromkeys(steering) | _OUR_PATHS).items():
        written = repr(job.lookup(name)) if name in job else "undefined"
        if written != (classad2.quote(expected) if expected else "undefined"):
            raise BridgeError(f"Its attribute {name} was changed at the schedd.")
