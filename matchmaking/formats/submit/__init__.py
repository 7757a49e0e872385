"""HTCondor's submit files. See docs/reference/submit.md."""

from matchmaking.formats.submit.inputs import JobInput
from matchmaking.formats.submit.limits import MAX_FILE_BYTES, MAX_JOBS
from matchmaking.formats.submit.local import LocalWorkspace, manifest_for
from matchmaking.formats.submit.manifest import Manifest, ManifestWorkspace
from matchmaking.formats.submit.quoting import (
    job_arguments,
    job_environment,
    literal,
    quote_arguments,
)
from matchmaking.formats.submit.reader import Submission, read_submit
from matchmaking.formats.submit.workspace import Entry, Workspace

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_JOBS",
    "Entry",
    "JobInput",
    "LocalWorkspace",
    "Manifest",
    "ManifestWorkspace",
    "Submission",
    "Workspace",
    "job_arguments",
    "job_environment",
    "literal",
    "manifest_for",
    "quote_arguments",
    "read_submit",
]
