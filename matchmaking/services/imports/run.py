"""The importer's process: one import at a time, each into a pool that is hidden until whole."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.db import transaction
from filelock import Timeout

from matchmaking.formats.ads.dump import read_dump
from matchmaking.formats.errors import FormatError
from matchmaking.formats.text import storable
from matchmaking.models import Import, Pool
from matchmaking.models.imports import imports_folder
from matchmaking.services.audit import audit
from matchmaking.services.background import INTERRUPTED, failure_told
from matchmaking.services.bulk import BATCH
from matchmaking.services.errors import ConflictError
from matchmaking.services.imports.pool import PoolWriter
from matchmaking.services.imports.reasons import reasons_reckon
from matchmaking.services.imports.requests import hidden_pools, importer_lock

# No upload takes this long to be copied, so a folder that is older and has no import is litter.
LITTER_SECONDS = 3600


def imports_run() -> None:
    parent = os.getppid()
    with suppress(Timeout, KeyboardInterrupt), importer_lock():
        for crashed in Import.objects.filter(state=Import.State.RUNNING):
            _fail(crashed, INTERRUPTED)
        _sweep()
        while record := Import.objects.filter(state=Import.State.WAITING).last():
            _attempt(record, lambda: os.getppid() == parent)
            if os.getppid() != parent:
                return
        for pool in hidden_pools():
            _purge(pool)


def _attempt(record: Import, server_is_up: Callable[[], bool]) -> None:
    record.state = Import.State.RUNNING
    record.save(update_fields=["state"])
    with failure_told(record, partial(_fail, record)):
        try:
            _publish(record, _read(record, server_is_up))
        except FormatError as error:
            _fail(record, str(error), error.place.line)


def _read(record: Import, server_is_up: Callable[[], bool]) -> PoolWriter:
    pool = Pool.objects.create(name=f"~import-{record.pk}", kind=Pool.Kind.SNAPSHOT, is_hidden=True)
    writer = PoolWriter(pool)
    total, done = sum(path.stat().st_size for path in record.paths), 0
    for name, path in zip(record.files, record.paths, strict=True):
        with path.open("rb") as file:
            for _ in writer.add_file(read_dump(file, name, writer.warnings.add)):
                if not server_is_up():
                    raise ConflictError(INTERRUPTED)
                _show_progress(record, 99 * (done + file.tell()) // total)
            done += file.tell()
    writer.finish()
    reasons_reckon(pool)
    return writer


def _show_progress(record: Import, percent: int) -> None:
    if percent != record.percent:
        record.percent = percent
        record.save(update_fields=["percent"])


def _publish(record: Import, writer: PoolWriter) -> None:
    pool, totals = writer.pool, writer.totals()
    _delete_files(record)
    with transaction.atomic():
        if Pool.objects.filter(name=record.name).exists():
            raise ConflictError(f"There is already a pool named {record.name}.")
        pool.name, pool.is_hidden = record.name, False
        pool.save()
        record.pool, record.state, record.percent = pool, Import.State.DONE, 100
        record.totals, record.warnings = list(totals.items()), writer.warnings.sentences()
        record.save()
        audit(record.user, "pool.import", pool, pool, files=record.files)


def _fail(record: Import, reason: str, line: int | None = None) -> None:
    _delete_files(record)
    failed = Import.objects.filter(pk=record.pk)
    failed.update(state=Import.State.FAILED, error=storable(reason), error_line=line)


def _delete_files(record: Import) -> None:
    shutil.rmtree(imports_folder() / record.folder, ignore_errors=True)


def _sweep() -> None:
    """Delete the files of a web server that died while it received them."""
    wanted = set(Import.objects.unfinished().values_list("folder", flat=True))
    for folder in imports_folder().iterdir():
        with suppress(FileNotFoundError):
            if folder.name not in wanted and time.time() - folder.stat().st_mtime > LITTER_SECONDS:
                shutil.rmtree(folder)


def _purge(pool: Pool) -> None:
    """In short transactions, so that other writers never wait long."""
    for rows in (pool.jobs, pool.submissions, pool.slots, pool.machines):
        while keys := list(rows.order_by().values_list("pk", flat=True)[:BATCH]):
            rows.filter(pk__in=keys).only("pk", "pool").delete()
    pool.delete()
