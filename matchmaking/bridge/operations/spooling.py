"""Queueing jobs with their input files."""

import os
import re
import time
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import classad2
import htcondor2

from matchmaking.bridge.confinement import upload_confined
from matchmaking.bridge.errors import BridgeError
from matchmaking.bridge.operations.queues import act, parsed
from matchmaking.bridge.session import Session, ad_json
from matchmaking.bridge.spool_terms import KEPT_DAYS, MARK, SOME_CLUSTER, SPOOLING, STREAM_FILES

# A job's ad keeps the folder that it was submitted from, and HTCondor brings its output there.
# This name stands for whichever private folder the child of the moment works in.
HERE = "/proc/self/cwd"
REMOVED, COMPLETED = 3, 4
RELEASE_SECONDS = 8
FETCHED = "PoolwebFetched"
# HTCondor's own rule lets go once the output is sent, which may be before we have stored it.
STAYS = (
    f"JobStatus == {COMPLETED} && {FETCHED} =!= true"
    f" && time() - EnteredCurrentStatus < {KEPT_DAYS * 86400}"
)
# `$$(Name)` is HTCondor's own, and is filled in from the matched slot.
_MACRO_START = re.compile(r"(?<!\$)\$(?=\w*\()")


class Job(TypedDict):
    attributes: dict[str, str]
    folder: str  # holds the files that the next three name
    program: str  # empty if it is on the machine already
    stdin: str
    inputs: list[str]
    is_held: bool


def find(session: Session, schedd: str, owner: str, mark: str) -> list[dict[str, Any]]:
    """The jobs of an earlier try. If their files never arrived, they are removed instead."""
    queue, ours = session.schedd(schedd), marked(owner, mark)
    jobs = queue.query(f"{ours} && JobStatus != {REMOVED}")
    if any(job.get("HoldReasonCode") == SPOOLING and "StageInFinish" not in job for job in jobs):
        act(queue, "remove", ours, "Its input files did not arrive.")
        return []
    return [ad_json(job) for job in jobs]


def submit(
    session: Session, schedd: str, owner: str, mark: str, folder: str, jobs: list[Job]
) -> list[dict[str, Any]]:
    """Returns the jobs as the schedd has them."""
    os.chdir(folder)
    queue, ours = session.schedd(schedd), marked(owner, mark)
    fixed = {"MY.Owner": classad2.quote(owner), f"MY.{MARK}": classad2.quote(mark)}
    description, items = _description([_commands(job) | fixed for job in jobs])
    result = queue.submit(description, spool=True, itemdata=iter(items))
    cluster = f"ClusterId == {result.cluster()} && {MARK} =?= {classad2.quote(mark)}"
    try:
        if queue.query(f"{cluster} && !({ours})", ["ProcId"], limit=1):
            raise BridgeError(f"The schedd did not make {owner} the jobs' owner.")
        queue.reschedule()  # It leaves a live session, so that spooling need not read the token.
        upload_confined(partial(queue.spool, result), Path(folder))
    except (htcondor2.HTCondorException, BridgeError):
        act(queue, "remove", cluster, "Its submit was broken off.")
        raise
    _await_release(queue, cluster)
    if held := [f"{result.cluster()}.{n}" for n, job in enumerate(jobs) if job["is_held"]]:
        act(queue, "hold", held, "Submitted on hold.")
    queue.reschedule()
    return [ad_json(job) for job in queue.query(cluster)]


def marked(owner: str, mark: str) -> str:
    return f"Owner =?= {classad2.quote(owner)} && {MARK} =?= {classad2.quote(mark)}"


def _commands(job: Job) -> dict[str, str]:
    folder = f"{HERE}/{job['folder']}"
    attributes = {f"MY.{name}": text for name, text in job["attributes"].items()}
    if job["is_held"]:
        # Spooling ends with a release. This keeps the job from starting before we can hold it.
        key = next(key for key in attributes if key.lower() == "my.requirements")
        attributes[key] = (
            f"({attributes[key]}) && (MY.LastHoldReasonCode ?: {SPOOLING}) != {SPOOLING}"
        )
    program = f"{folder}/{job['program']}" if job["program"] else "unused"
    stdin = f"{folder}/{job['stdin']}" if job["stdin"] else "/dev/null"
    return {
        "executable": program,
        "transfer_executable": str(bool(job["program"])),
        "input": stdin,
        "transfer_input_files": ",".join(f"{folder}/{name}" for name in job["inputs"]),
        "should_transfer_files": "YES",
        "leave_in_queue": STAYS,
        "initialdir": HERE,
        "output": STREAM_FILES["stdout"],
        "error": STREAM_FILES["stderr"],
        # A job whose program or input is on the machine replaces these.
        "MY.Cmd": f'"{program}"',
        "MY.In": f'"{stdin}"',
        "MY.TransferIn": str(bool(job["stdin"])),
        **attributes,
    }


def _description(jobs: list[dict[str, str]]) -> tuple[Any, list[dict[str, str]]]:
    """What the jobs share, and a row for each with the rest."""
    keys = {key.lower(): key for job in jobs for key in job}
    lowered = [{key.lower(): text for key, text in job.items()} for job in jobs]
    commands, rows = {}, [{"number": str(number)} for number in range(len(jobs))]
    for number, (lower, key) in enumerate(keys.items()):
        texts = [job.get(lower, "undefined") for job in lowered]
        literals = {text: _literal(key, text) for text in set(texts)}
        commands[key] = literals[texts[0]] if len(literals) == 1 else f"$(column{number})"
        for row, text in zip(rows, texts, strict=True) if len(literals) > 1 else ():
            row[f"column{number}"] = literals[text]
    return htcondor2.Submit(commands), rows


def _literal(key: str, text: str) -> str:
    """Text in which HTCondor expands no macro, and that its own parser takes."""
    if key.startswith("MY."):
        parsed(key.removeprefix("MY."), text)
    escaped = _MACRO_START.sub("$(DOLLAR)", text)
    if "$" in text and (
        "$$$" in text
        or f"${SOME_CLUSTER}" in text
        or htcondor2.Submit({"probe": escaped}).expand("probe") != text
    ):
        raise BridgeError(f"HTCondor would change the $ signs in {key.removeprefix('MY.')}.")
    return escaped.replace(str(SOME_CLUSTER), "$(ClusterId)")


def _await_release(queue: Any, cluster: str) -> None:
    """The schedd holds a job until a moment after its files have arrived."""
    deadline = time.monotonic() + RELEASE_SECONDS
    waiting = f"{cluster} && HoldReasonCode =?= {SPOOLING}"
    while queue.query(waiting, ["ProcId"], limit=1) and time.monotonic() < deadline:
        time.sleep(0.1)
