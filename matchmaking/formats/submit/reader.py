"""From a submit file's text to its jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType

from matchmaking.classad import ClassAd
from matchmaking.classad.ad import Stored
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.macros import Assignment
from matchmaking.formats.submit import rules, transfer
from matchmaking.formats.submit.builder import Builder
from matchmaking.formats.submit.description import CUSTOM_PREFIX, Description, Stage
from matchmaking.formats.submit.inputs import DECIDING_KEYS, Inputs, JobInput
from matchmaking.formats.submit.limits import MAX_FILE_BYTES, MAX_JOBS
from matchmaking.formats.submit.quoting import job_arguments, job_environment
from matchmaking.formats.submit.report import Report
from matchmaking.formats.submit.resources import Resources
from matchmaking.formats.submit.script import Script, end_of
from matchmaking.formats.submit.workspace import Workspace
from matchmaking.formats.text import decode


@dataclass(frozen=True)
class Submission:
    shared: ClassAd
    # Each has `shared` as its parent, and holds ProcId and what differs.
    jobs: list[ClassAd]
    warnings: list[Notice]
    # Why these jobs, though valid, cannot be submitted here.
    refusals: list[Notice]
    added_clauses: list[str]
    # The lower-case names set with `+Name` or `MY.Name`.
    custom_attributes: frozenset[str]
    # The paths of all jobs' inputs.
    sources: frozenset[str]
    end: Place
    # As the description kept them for lint.
    assignments: list[Assignment]
    stages: list[Stage]
    texts: Mapping[str, str]
    _places: Mapping[str, Place]
    _workspace: Workspace
    _inputs: dict[str, list[JobInput]] = field(default_factory=dict)

    def place_of(self, attribute: str) -> Place:
        """Where the attribute was last set; the file's last line if it never was."""
        return self._places.get(attribute.lower(), self.end)

    def inputs(self, job: ClassAd) -> list[JobInput]:
        """The files for the job's scratch folder. One that is missing is among the refusals."""
        if job.get("ShouldTransferFiles") == "NO":
            return []
        key = repr([job.lookup(key) for key in DECIDING_KEYS])
        if key not in self._inputs:
            self._inputs[key] = list(Inputs(job, self._workspace).files.values())
        return list(self._inputs[key])


def read_submit(
    text: str,
    workspace: Workspace,
    *,
    name: str = "job.sub",
    cluster_id: int = 1,
    overrides: Mapping[str, str] = MappingProxyType({}),
    default_memory_mb: Stored = 512,
    owner: str = "nobody",
    max_jobs: int = MAX_JOBS,
    abridged: bool = False,
) -> Submission:
    """Raises FormatError.

    As with condor_submit, `overrides` are read before the file's first line. `owner` completes an
    accounting group that names no user. If `abridged`, jobs that only repeat another with their own
    number are left out: they need no further file.
    """
    text = _checked_text(text, name)
    end = end_of(text, name)
    # A first pass only counts, so that too many jobs are refused before any is made.
    counter = Script(Description(workspace, Report(), name, cluster_id), overrides)
    if (count := sum(queue.size for queue in counter.queues(text, name))) > max_jobs:
        raise FormatError(end, f"{count:,} jobs are too many to review unasked; press Preview")

    report = Report()
    description = Description(workspace, report, name, cluster_id)
    transfers, resources = transfer.Transfers(description, end), Resources(default_memory_mb)
    fixed: list[rules.Rule] = [
        rules.universe,
        transfers.rule,
        transfer.log,
        rules.arguments,
        rules.environment,
        rules.status,
        partial(rules.accounting, owner),
        rules.concurrency,
        rules.retries,
        resources.rule,
    ]
    builder = Builder(description, cluster_id, fixed, abridged=abridged)
    for queue in Script(description, overrides).queues(text, name):
        builder.add(queue)
    if builder.jobs:
        description.warn_of_unused()
    else:
        report.refusals.add(end, "the file queues no jobs")

    submission = Submission(
        shared=builder.shared,
        jobs=builder.jobs,
        warnings=report.warnings.in_order(),
        refusals=report.refusals.in_order(),
        added_clauses=list(resources.added_clauses),
        custom_attributes=frozenset(k.removeprefix(CUSTOM_PREFIX) for k in description.custom_keys),
        sources=frozenset(transfers.sources),
        end=end,
        assignments=description.assignments,
        stages=description.stages,
        texts=description.texts,
        _places=builder.places,
        _workspace=workspace,
    )
    _check_forced_quoting(submission)
    return submission


def _checked_text(text: str, name: str) -> str:
    """Pasted text has the same line ends and marks as a saved file."""
    data = text[: MAX_FILE_BYTES + 1].encode(errors="replace")
    if len(data) > MAX_FILE_BYTES:
        message = f"a submit file may hold {MAX_FILE_BYTES // 2**20} MiB; put long lists in a file"
        raise FormatError(Place(name), message)
    return decode(data, name)


def _check_forced_quoting(submission: Submission) -> None:
    """`+Arguments` and its kin pass by the rules that check quotes."""
    for names, read in (
        (("args", "arguments"), job_arguments),
        (("env", "environment"), job_environment),
    ):
        for name in submission.custom_attributes.intersection(names):
            try:
                for job in submission.jobs:
                    read(job)
            except ValueError as error:
                raise FormatError(submission.place_of(name), str(error)) from None
