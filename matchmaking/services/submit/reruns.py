"""What it takes to run a past job, or its whole submission, again."""

import json
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from matchmaking.classad import ClassAd
from matchmaking.engine.jobs.submit_file import job_file
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.formats.submit.manifest import UPLOADS_FOLDER
from matchmaking.models import Job, Pool, Submission, Upload, User
from matchmaking.models.files import content_chunks
from matchmaking.models.submit_templates import SubmitContext
from matchmaking.services.bulk import batches
from matchmaking.services.checks import require_managed, require_runs_jobs
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.jobs.names import jobs_named
from matchmaking.services.submit.submissions import SubmitRequest


@dataclass(frozen=True)
class Rerun:
    name: str  # 12.3 or 12
    submission: Submission
    text: str
    manifest: Manifest
    stored: frozenset[str]  # the hashes that the submission's owner still has
    is_foreign: bool  # an admin is running someone else's

    @property
    def kept(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self._files() if entry.sha256 in self.stored}

    @property
    def lost(self) -> dict[str, Entry]:
        return {path: entry for path, entry in self._files() if entry.sha256 not in self.stored}

    def _files(self) -> Iterable[tuple[str, Entry]]:
        folder = f"{self.manifest.folder}/"
        return ((p.removeprefix(folder), e) for p, e in self.manifest.entries.items() if e.sha256)

    def request(self, uploads: Mapping[str, Entry], *, copy_inputs: bool) -> SubmitRequest:
        """An upload stands in for the file of its name. Another's files go only if asked for."""
        is_allowed = copy_inputs or not self.is_foreign
        usable = self.stored if is_allowed else frozenset()
        # A lost file stays listed, so that a job which needs it is refused, not run without it.
        entries = {
            path: entry if entry.sha256 in usable else replace(entry, sha256=None)
            for path, entry in self.manifest.entries.items()
        }
        for name, upload in uploads.items():
            if posixpath.basename(name) in ("", ".", "..") or len(name) > 255 or "\0" in name:
                raise InvalidError(f"{name[:40]!r} is not the name of a file.")
            for path, old in self._replaced_by(posixpath.basename(name), upload).items():
                entries[path] = replace(upload, executable=old.executable)
        copied: dict[str, Callable[[], Iterable[bytes]]] = {
            each: partial(content_chunks, each) for each in usable if self.is_foreign
        }
        manifest = Manifest(
            folder=self.manifest.folder,
            entries=entries,
            variables=self.manifest.variables if is_allowed else {},
            flat=self.manifest.flat,
        )
        return SubmitRequest(self.text, manifest, attached=copied)

    def _replaced_by(self, name: str, upload: Entry) -> dict[str, Entry]:
        entries = self.manifest.entries.items()
        namesakes = {p: e for p, e in entries if p.endswith(f"/{name}") and not e.is_dir}
        if len(namesakes) > 1:
            namesakes = {p: e for p, e in namesakes.items() if e.sha256 == upload.sha256}
        return namesakes or {posixpath.join(self.manifest.folder, name): upload}


def rerun_prepare(*, actor: User, pool: Pool, name: str) -> Rerun:
    """`12.3` is that job as it was last edited; `12` is the file that was submitted."""
    require_runs_jobs(pool)
    job = jobs_named(pool, [name]).select_related("submission")[0]
    require_managed(actor, job)
    batch = job.submission
    text, manifest = _alone(job) if "." in name else _as_submitted(batch)
    is_foreign = batch.user_id != actor.pk
    return Rerun(name, batch, text, manifest, _stored(batch, manifest), is_foreign)


def _as_submitted(batch: Submission) -> tuple[str, Manifest]:
    context = SubmitContext.objects.filter(submission=batch).first()
    if context is None:
        return batch.source, Manifest.of_uploads({})
    given = json.loads(context.overrides).items()
    lines = (f"{k} @=end\n{v}\n@end\n" if "\n" in v else f"{k} = {v}\n" for k, v in given)
    return "".join(lines) + batch.source, Manifest.model_validate(json.loads(context.manifest))


def _alone(job: Job) -> tuple[str, Manifest]:
    # As stored, without what its runs have added.
    ad = ClassAd({"JobPrio": job.priority}, ClassAd.from_json(job.submission.ad))
    ad.update(ClassAd.from_json(job.ad))
    try:
        text = job_file(ad, job.input_files)
    except ValueError as error:
        raise ConflictError(
            f"Job {job} cannot be written as a submit file. {error} "
            f"Run its whole submission, {job.submission}, again instead."
        ) from None
    files: list[dict[str, Any]] = job.input_files
    entries = {
        f"{UPLOADS_FOLDER}/{each['path']}": Entry(
            size=each["size"], sha256=each["sha256"], executable=each["executable"]
        )
        for each in files
    }
    folders = {str(folder) for path in entries for folder in PurePosixPath(path).parents}
    is_flat = folders <= {"/", UPLOADS_FOLDER}
    entries |= {} if is_flat else dict.fromkeys(folders, Entry(is_dir=True))
    heading = f"# Job {job} alone, with its macros filled in.\n"
    return heading + text, Manifest(folder=UPLOADS_FOLDER, entries=entries, flat=is_flat)


def _stored(batch: Submission, manifest: Manifest) -> frozenset[str]:
    """The same bytes from another user do not count: a hash alone gives no right to them."""
    hashes = {entry.sha256 for entry in manifest.entries.values() if entry.sha256}
    owned = Upload.objects.filter(user=batch.user_id).values_list("sha256", flat=True)
    return frozenset(each for some in batches(hashes) for each in owned.filter(sha256__in=some))
