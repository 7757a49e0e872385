"""A submit file for one job, written from its ad: macros are filled in, and edits are kept."""

import re
from collections.abc import Iterator, Mapping, Sequence

from matchmaking.classad import UNDEFINED, ClassAd, as_expr, unparse
from matchmaking.classad.ad import Stored
from matchmaking.engine.clauses import clauses_of
from matchmaking.engine.jobs.admission import KEPT_BY_SERVER, MAY_RUN_IN_PLACE
from matchmaking.engine.jobs.platforms import Source
from matchmaking.formats.submit import job_arguments, job_environment, literal, quote_arguments
from matchmaking.formats.submit.commands import COMMANDS
from matchmaking.formats.submit.inputs import NO_FILE

_COMMAND_OF = {
    command.attribute.lower(): name for name, command in COMMANDS.items() if command.read
} | {
    "requestcpus": "request_cpus",
    "requestmemory": "request_memory",
    "requestgpus": "request_gpus",
    "requiregpus": "require_gpus",
    "onexitremove": "on_exit_remove",
    "acctgroup": "accounting_group",
}
_HANDLED_APART = frozenset(
    name
    for names in (
        ("cmd", "iwd", "in", "transferin", "transferinput", "transferexecutable", "userlog"),
        ("shouldtransferfiles", "preserverelativepaths", "diskusage", "jobuniverse"),
        ("args", "arguments", "env", "environment", "requirements"),
        ("accountinggroup", "acctgroupuser"),
    )
    for name in names
)
_USUAL = {
    "jobprio": "0",
    "rank": "0.0",
    "out": f'"{NO_FILE}"',
    "err": f'"{NO_FILE}"',
    "whentotransferoutput": '"ON_EXIT"',
    "jobnotification": "0",
    "requestcpus": "1",
    "requestdisk": "DiskUsage",
}
_SCOPES = {"TARGET.TotalCpus": "machine", "TARGET.CoresPerSocket": "socket"}
_NOTIFICATIONS = {"1": "always", "2": "complete", "3": "error"}
# The clauses that every submit adds again.
_ADDED = re.compile(
    r"TARGET\.(\w+) >= Request\1|TARGET\.HasFileTransfer|MY\.PlatformSuits"
    r"|countMatches\(MY\.RequireGPUs, ?TARGET\.AvailableGPUs\) >= RequestGPUs"
)


def job_file(job: ClassAd, inputs: Sequence[Mapping[str, str]]) -> str:
    """It names each input by its path in the job's folder.

    Raises ValueError if the job holds what a submit file cannot.
    """
    commands = [*_files(job, inputs), *_invocation(job), *_attributes(job), *_requirements(job)]
    return "".join(f"{name} = {value}\n" for name, value in commands) + "queue 1\n"


def _files(job: ClassAd, inputs: Sequence[Mapping[str, str]]) -> Iterator[tuple[str, str]]:
    by_role = {each["role"]: each["path"] for each in inputs}
    yield "executable", literal(by_role.get("executable") or job.text("Cmd"))
    if job.get("ShouldTransferFiles") == "NO":
        yield "should_transfer_files", "NO"
        yield "initialdir", literal(job.text("Iwd"))
    elif "executable" not in by_role:
        yield "transfer_executable", "false"
    if (stdin := by_role.get("stdin") or job.text("In")) not in ("", NO_FILE):
        yield "input", literal(stdin)
    if job.get("TransferIn") is False:
        yield "transfer_input", "false"
    tops = dict.fromkeys(each["path"].split("/")[0] for each in inputs if each["role"] == "input")
    if tops:
        yield "transfer_input_files", literal(", ".join(tops))
    if job.get("PreserveRelativePaths") is True:
        yield "preserve_relative_paths", "true"


def _invocation(job: ClassAd) -> Iterator[tuple[str, str]]:
    if arguments := job_arguments(job):
        yield "arguments", quote_arguments(arguments)
    if variables := job_environment(job):
        yield "environment", quote_arguments(f"{k}={value}" for k, value in variables.items())


def _attributes(job: ClassAd) -> Iterator[tuple[str, str]]:
    skipped = {*KEPT_BY_SERVER, *_HANDLED_APART}
    if job.get("JobPlatformSource") != Source.DECLARED.value:
        skipped.add("jobplatform")
    if job.get("MemoryRequestIsDefault") is True and "requestmemory" not in job.own:
        skipped.add("requestmemory")
    if scope := _SCOPES.get(_text(job.get("RequestCpus", 1))):
        yield "request_scope", scope
        skipped |= {"requestcpus", "requestsockets"}
    for name in job:
        key, value = name.lower(), job[name]
        if key not in skipped and value is not UNDEFINED and _text(value) != _USUAL.get(key):
            yield _command(name, value)


def _command(name: str, value: Stored) -> tuple[str, str]:
    key, text = name.lower(), _text(value)
    if key == "jobnotification" and text in _NOTIFICATIONS:
        return "notification", _NOTIFICATIONS[text]
    if key == "requestdisk":
        return "request_disk", f"{value} KB" if isinstance(value, int) else literal(text)
    if key == "transferoutputremaps" and isinstance(value, str):
        return _COMMAND_OF[key], literal(f'"{value}"')
    if key in _COMMAND_OF and not isinstance(value, str):
        return _COMMAND_OF[key], literal(text)
    # A reason is an expression, in which text needs its quotes.
    if key in _COMMAND_OF and isinstance(value, str) and value and not key.endswith("reason"):
        return _COMMAND_OF[key], literal(value)
    return f"+{name}", literal(text)


def _requirements(job: ClassAd) -> Iterator[tuple[str, str]]:
    clauses = clauses_of(as_expr(job.get("Requirements", True)))
    in_place = clauses_of(MAY_RUN_IN_PLACE)
    own = [_text(it) for it in clauses if it not in in_place and not _ADDED.fullmatch(unparse(it))]
    if own:
        joined = " && ".join(f"({each})" for each in own)
        yield "requirements", literal(joined if len(own) > 1 else own[0])


def _text(value: Stored) -> str:
    return unparse(as_expr(value), old_syntax=True)
