"""Asking for an import, or for a snapshot's deletion. A process of its own does the work."""

import shutil
import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import QuerySet
from filelock import FileLock

from matchmaking.formats.ads.dump import MAX_IMPORT_BYTES, TOO_LARGE
from matchmaking.models import Import, Pool, User
from matchmaking.models.imports import imports_folder
from matchmaking.services.audit import audit
from matchmaking.services.background import child_start, task_send_on_commit
from matchmaking.services.checks import require_admin, require_storable, require_valid
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError, TooLargeError

DEFAULT_NAME = "snapshot"


def require_importable(actor: User, size: int) -> None:
    require_admin(actor, "import dumps")
    if size > MAX_IMPORT_BYTES:
        raise TooLargeError(TOO_LARGE)


def import_start(*, actor: User, name: str, files: Sequence["UploadedFile[bytes]"]) -> Import:
    require_importable(actor, sum(file.size or 0 for file in files))
    if not files:
        raise InvalidError("Choose at least one file.", "files")
    record = Import(user=actor, name=name or _free_name(), files=[file.name for file in files])
    require_storable(record.name, "name")
    require_storable("".join(record.files), "files", 255 * len(files))
    require_valid(record, exclude=("pool", "folder", "totals", "warnings", "error_line"))
    if pool_name_is_taken(record.name):
        raise InvalidError(f"There is already a pool named {record.name}.", "name")
    imports_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=imports_folder()))
    try:
        record.folder = folder.name
        for file, path in zip(files, record.paths, strict=True):
            with path.open("wb") as copy:
                copy.writelines(file.chunks())
        record.save()
        audit(actor, "pool.upload", record.name, files=record.files)
    except BaseException:
        shutil.rmtree(folder)
        raise
    task_send_on_commit("run_imports")
    return record


def import_find(*, actor: User, number: int) -> Import:
    require_admin(actor, "see imports")
    if record := Import.objects.filter(pk=number).first():
        return record
    raise NotFoundError(f"There is no import {number}.")


@transaction.atomic
def snapshot_delete(*, actor: User, pool: Pool) -> None:
    require_admin(actor, "delete a pool")
    if pool.kind != Pool.Kind.SNAPSHOT:
        raise ConflictError(f"Only an imported pool can be deleted, and {pool} is not one.")
    Import.objects.filter(pool=pool).update(pool=None)
    audit(actor, "pool.delete", pool)
    pool_discard(pool)


def pool_discard(pool: Pool) -> None:
    """The pool is gone at once and its name free; its rows are cleared away later."""
    Pool.objects.filter(pk=pool.pk).update(is_hidden=True, name=f"~deleted-{pool.pk}")
    task_send_on_commit("run_imports")


def hidden_pools() -> QuerySet[Pool]:
    return Pool.with_hidden.filter(
        is_hidden=True, kind__in=(Pool.Kind.SNAPSHOT, Pool.Kind.HTCONDOR)
    )


def imports_have_work() -> bool:
    return Import.objects.unfinished().exists() or hidden_pools().exists()


def importer_lock() -> FileLock:
    """Held by the one importer. The system frees it if that dies, which is how a crash shows."""
    imports_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(imports_folder().with_suffix(".lock"), timeout=0)


def importer_start() -> None:
    child_start("run_imports", importer_lock())


def pool_name_is_taken(name: str) -> bool:
    promised = Import.objects.unfinished().filter(name=name)
    return Pool.with_hidden.filter(name=name).exists() or promised.exists()


def _free_name() -> str:
    names = (f"{DEFAULT_NAME}-{number}" if number > 1 else DEFAULT_NAME for number in count(1))
    return next(name for name in names if not pool_name_is_taken(name))
