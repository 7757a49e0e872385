"""What may be told to an HTCondor schedd about a user's job.

We speak to it as a queue super user, from the server's disk. So it never sees a user's submit
file, only attributes that have passed here, and every path that it is given is ours.
"""

import re
from collections import Counter
from collections.abc import Mapping

from matchmaking.classad import (
    UNDEFINED,
    ClassAd,
    ClassAdSyntaxError,
    as_expr,
    parse,
    references,
    unparse,
)
from matchmaking.classad.ad import Stored
from matchmaking.engine.jobs.admission import KEPT_BY_SERVER
from matchmaking.engine.jobs.edits import edited
from matchmaking.engine.jobs.platforms import PLATFORM_KEYS
from matchmaking.engine.jobs.policy import HELD
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.protocol import inner_path
from matchmaking.formats.submit import Submission, spooled
from matchmaking.formats.submit.commands import COMMANDS, NO_EFFECT
from matchmaking.formats.submit.inputs import NO_FILE
from matchmaking.formats.submit.quoting import job_arguments, job_environment, join_new

_GUARDS = {
    "decides which files are read or written": r"""
        cmd | iwd | in | out | err | rootdir | jarfiles | publicinputfiles | manifestdir
        | (should|whento)transfer\w+ | preserverelativepaths | output(destination|directory)
        | (transfer|submit_|spooled|stagein|stageout|encrypt|dontencrypt|checkpoint)\w*
        | (userlog|ulog|dagmannodes|(job)?starter|tooldaemon|datareuse|jobmaterialize)\w*
        | (append|buffer|compress|fetch|local)files | fileremaps | exportdir | \w*spooldir
        | (commoninput|_x_|_condor_|protectedurl)\w* | failurefiles
        | stream(in|out|err) | orig(cmd|iwd) | remoteiwd | leavejobinqueue""",
    "says whose job it is, or gives it credentials": r"""
        uiddomain | ntdomain | submitter | runasowner | notifyuser | sendcredential
        | (x509|scitoken|oauth|authtoken|myproxy|delegatejob)\w*""",
    # The schedd removes whatever OtherJobRemoveRequirements matches, whoever owns it.
    "reaches other jobs": r"""
        otherjob\w* | dagmanjobid | jobsetid | routed(to|from|by)\w*
        | (last)?(public)?claimids? | startd(ipaddr|principal)""",
    "changes how HTCondor runs a job": r"""
        jobuniverse | grid(resource|jobid) | hookkeyword | managed(manager|scratch)?
        | wantparallelscheduling | want(ioproxy|remote\w+|docker|container)
        | (remote_|match_|docker|container|ec2|gce|azure)\w*""",
    "is kept by the server": spooled.PREFIX + r"\w*",
    "is known only to poolweb's own machines": "jobplatform | requestsockets",
}
_GUARD_PATTERNS = {why: re.compile(names, re.I | re.X) for why, names in _GUARDS.items()}
# Guarded, but as safe as the submit commands that make them.
_PASSED = ("transferoutput", "whentotransferoutput", "preserverelativepaths")
# The user has been warned that these have no effect.
_IDLE = frozenset(COMMANDS[name].attribute.lower() for name in NO_EFFECT if name in COMMANDS)
_ACCOUNT_KEYS = ("accountinggroup", "acctgroup", "acctgroupuser")
_WORDS = ("args", "arguments", "env", "environment")
_UNSENDABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_UNCARRIED = re.compile(r'[,"\\]|\$\$')


def _guard(name: str) -> str | None:
    return next((why for why, names in _GUARD_PATTERNS.items() if names.fullmatch(name)), None)


def _require_settable(name: str, place: Place) -> None:
    if why := _guard(name):
        raise FormatError(place, f"{name} {why}, and cannot be set in an HTCondor pool")


def sendable(name: str, value: Stored, place: Place) -> str:
    """In the old syntax, which is what a schedd reads."""
    text = unparse(value, old_syntax=True)
    if _UNSENDABLE.search(text):
        raise FormatError(place, f"{name} holds a line break or a control character")
    return text


def edited_for_schedd(
    job: ClassAd, changes: Mapping[str, Stored], settings: PoolSettings
) -> ClassAd:
    """As `edited`, without what only our own agents understand."""
    for name in changes:
        _require_settable(name, Place(name))
    # With no platform declared, Requirements gain no clause.
    ad = edited(ClassAd({"JobPlatform": UNDEFINED}, job), changes, settings)
    given = {*map(str.lower, changes), *_ACCOUNT_KEYS}
    ad = ClassAd({name: value for name, value in ad.own_items() if name.lower() in given}, job)
    for name, value in ad.own_items():
        sendable(name, value, Place(name))
    return ad


def confine_to_platform(read: Submission, platforms: Counter[tuple[str, str]]) -> None:
    """To the commonest OpSys and Arch, where condor_submit would take its own machine's."""
    for (opsys, arch), _ in platforms.most_common(1):
        clause = f"(TARGET.OpSys == {unparse(opsys)}) && (TARGET.Arch == {unparse(arch)})"
        for ad in (read.shared, *read.jobs):
            if (own := ad.own.get("requirements")) is not None and PLATFORM_KEYS.isdisjoint(
                each.key for each in references(as_expr(own)).attributes
            ):
                ad["Requirements"] = _with_clause(own, clause, read.place_of("Requirements"))
                if clause not in read.added_clauses:
                    read.added_clauses.append(clause)


def _with_clause(requirements: Stored, clause: str, place: Place) -> Stored:
    try:
        return parse(f"({unparse(requirements)}) && {clause}")
    except ClassAdSyntaxError as error:
        raise FormatError(place, error.message) from None


def jobs_for_schedd(read: Submission) -> list[dict[str, object]]:
    """Each as a `bridge.operations.spooling.Job`. Raises FormatError."""
    for key in sorted(read.custom_attributes):
        name = next((name for job in read.jobs for name in job if name.lower() == key), key)
        _require_settable(name, read.place_of(key))
    shared = _attributes(read.shared, read)
    return [_job(read, job, shared | _attributes(job, read)) for job in read.jobs]


def _attributes(ad: ClassAd, read: Submission) -> dict[str, str]:
    """By lower-case name, so that a job's own replace the shared however they are spelt."""
    lines = {}
    for name, value in ad.own_items():
        key, place = name.lower(), read.place_of(name)
        is_idle = key in _IDLE and key not in read.custom_attributes
        if any(key == each.lower() for each in spooled.PLACES):
            lines[key] = f"{spooled.PREFIX}{name}={sendable(name, value, place)}"
        elif key in _PASSED or not (key in KEPT_BY_SERVER or is_idle or _guard(name)):
            lines[key] = f"{name}={sendable(name, value, place)}"
    return lines


def _job(read: Submission, job: ClassAd, lines: Mapping[str, str]) -> dict[str, object]:
    _check_transfers(read, job)
    attributes = dict(line.split("=", 1) for key, line in lines.items() if key not in _WORDS)
    # The newer of each pair hides the older in HTCondor, even when it is empty.
    variables = (f"{name}={value}" for name, value in job_environment(job).items())
    for name, words in (("Arguments", job_arguments(job)), ("Environment", variables)):
        attributes[name] = sendable(name, join_new(words), read.place_of(name))
    paths = [each.path_in_scratch for each in read.inputs(job)]
    _check_paths(paths, read.place_of("TransferInput"))
    program, stdin = (job.text(name).rpartition("/")[2] for name in ("Cmd", "In"))
    if job.get("TransferExecutable") is False:
        program, attributes["Cmd"] = "", sendable("Cmd", job["Cmd"], read.place_of("Cmd"))
    if job.text("In") == NO_FILE:
        stdin = ""
    elif job.get("TransferIn") is False:
        stdin, attributes["In"] = "", sendable("In", job["In"], read.place_of("In"))
    tops = dict.fromkeys(path.split("/")[0] for path in paths)
    return {
        "attributes": attributes,
        "program": program,
        "stdin": stdin,
        "inputs": [top for top in tops if top not in (program, stdin)],
        "is_held": job.get("JobStatus") == HELD,
    }


def _check_transfers(read: Submission, job: ClassAd) -> None:
    if job.get("ShouldTransferFiles") == "NO":
        message = "poolweb shares no disk with an HTCondor pool, so a job's files must travel"
        raise FormatError(read.place_of("ShouldTransferFiles"), message)
    if "RequestSockets" in job:
        raise FormatError(read.place_of("RequestSockets"), "HTCondor gives out no whole sockets")
    if "$$" in job.text("TransferOutput"):  # It would be filled in after our checks.
        raise FormatError(read.place_of("TransferOutput"), "an output's path cannot hold $$")
    outputs = [path.removesuffix("/") for path in job.text("TransferOutput").split(",") if path]
    _check_paths([path.removeprefix("./") for path in outputs], read.place_of("TransferOutput"))


def _check_paths(paths: list[str], place: Place) -> None:
    for path in paths:
        try:
            inner_path(path)
        except ValueError as error:
            raise FormatError(place, str(error)) from None
        top = path.split("/")[0]
        if top != top.strip() or _UNCARRIED.search(top) or top.startswith("_poolweb_"):
            raise FormatError(place, f"HTCondor cannot carry a file named {top!r}; rename it")
