"""Filling an unused database and data folder from a backup: all of it, or nothing."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO

import pydantic
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import DataError, IntegrityError, ProgrammingError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Sum
from django.utils import timezone

from matchmaking.formats.backup_archive import ArchiveError, Member, members
from matchmaking.models import Machine, Run, Upload, User
from matchmaking.models.runs import STREAMS
from matchmaking.services.backups.saving import (
    MANIFEST,
    MAX_PIECE_BYTES,
    SAVED_FILES,
    SAVED_FOLDERS,
    Manifest,
    work_folder,
)
from matchmaking.services.backups.tables import (
    Table,
    columns_of,
    piece_insert,
    sequences_reset,
    tables_empty,
    tables_of,
)
from matchmaking.services.errors import ConflictError, InvalidError, TooLargeError
from matchmaking.services.runs.restore_waits import restore_waits_begin

MAX_MANIFEST_BYTES = 2**20
PIECE_NAME = re.compile(r"tables/(\w+)/\d+\.jsonl")
FILE_NAME = re.compile(rf"({'|'.join(SAVED_FOLDERS)})(/[\w-][\w.-]*)+", re.ASCII)
BAD_ROW = (
    *(DataError, IntegrityError, ProgrammingError, ValidationError),
    *(ValueError, TypeError, OverflowError, RecursionError),
)


@dataclass(frozen=True)
class Restored:
    taken_at: datetime
    rows: int
    live_runs: int


def backup_restore(*, source: IO[bytes]) -> Restored:
    with work_folder() as staged:
        _require_unused()
        try:
            contents = members(source)
            manifest = _manifest(next(contents, None))
            tables = _tables_made_for(manifest)
            with transaction.atomic():
                tables_empty(tables)
                _load(contents, manifest, tables, staged)
                sequences_reset(tables.values())
                _move_in(staged)
        except ArchiveError as error:
            raise InvalidError(f"This backup cannot be restored: {error}.") from None
    call_command("migrate", verbosity=0)
    _restart_leases()
    restore_waits_begin()
    _recount_storage()
    return Restored(manifest.taken_at, manifest.rows, Run.objects.live().count())


def _require_unused() -> None:
    """What `poolweb migrate` alone leaves counts as unused."""
    present = connection.introspection.table_names()
    if any(each._meta.db_table in present and each.objects.exists() for each in (User, Machine)):
        raise ConflictError("The database already holds a pool. Restore into a new one.")
    for name in SAVED_FOLDERS:
        if any(Path(settings.DATA_DIR, name).glob("*")):
            raise ConflictError(
                f"{Path(settings.DATA_DIR, name)} is not empty. Restore into a new data folder."
            )


def _manifest(member: Member | None) -> Manifest:
    if member is None or member.name != MANIFEST:
        raise ArchiveError("it is not a poolweb backup")
    try:
        return Manifest.model_validate_json(_content(member, MAX_MANIFEST_BYTES))
    except pydantic.ValidationError:
        raise ArchiveError("its manifest is damaged, or from a newer poolweb") from None


def _tables_made_for(manifest: Manifest) -> dict[str, Table]:
    """The tables as they were when the backup was taken. Later migrations run afterwards."""
    executor = MigrationExecutor(connection)
    if not manifest.migrations or set(manifest.migrations) - set(executor.loader.graph.nodes):
        raise ArchiveError("it is from a newer poolweb, or one with other ways of signing in")
    tables = tables_of(executor.loader.project_state(manifest.migrations).apps)
    expected = {name: sorted(columns_of(table)) for name, table in tables.items()}
    if expected != {name: sorted(table.columns) for name, table in manifest.tables.items()}:
        raise ArchiveError("its tables are not those of this poolweb")
    executor.migrate(manifest.migrations)
    return tables


def _load(
    contents: Iterator[Member], manifest: Manifest, tables: dict[str, Table], staged: Path
) -> None:
    rows = Counter[str]()
    for member in contents:
        piece = PIECE_NAME.fullmatch(member.name)
        if not piece or piece[1] not in tables:
            _stage(member, staged)
            continue
        name, content = piece[1], _content(member, MAX_PIECE_BYTES)
        try:
            rows[name] += piece_insert(tables[name], manifest.tables[name].columns, content)
        except BAD_ROW as error:
            raise ArchiveError(f"a row of {name} is refused ({_brief(error)})") from None
    for name, table in manifest.tables.items():
        if rows[name] != table.rows:
            raise ArchiveError(f"it has {rows[name]:,} of the {table.rows:,} rows of {name}")
    try:
        connection.check_constraints()
    except IntegrityError as error:
        raise ArchiveError(f"its rows do not fit together ({_brief(error)})") from None


def _brief(error: Exception) -> str:
    """Later lines would quote the row, which may hold a secret."""
    return ascii(str(error).partition("\n")[0][:200])[1:-1]


def _content(member: Member, limit: int) -> bytes:
    if member.size > limit:
        raise ArchiveError(f"{member.name!r} is over {limit >> 20} MB")
    return b"".join(member.chunks)


def _stage(member: Member, staged: Path) -> None:
    top, _, name = member.name.partition("/")
    if top != "data" or not (name in SAVED_FILES or FILE_NAME.fullmatch(name)):
        raise ArchiveError(f"{member.name!r} has no place in a data folder")
    if member.size > shutil.disk_usage(staged).free:
        raise TooLargeError(f"{settings.DATA_DIR} has no room for {name} ({member.size:,} bytes).")
    try:
        for folder in reversed(Path(name).parents):
            (staged / folder).mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(staged / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise ArchiveError(f"it has {member.name!r} twice") from None
    with os.fdopen(descriptor, "wb") as file:
        file.writelines(member.chunks)
        file.flush()
        os.fsync(descriptor)


def _move_in(staged: Path) -> None:
    for name in (*SAVED_FOLDERS, *SAVED_FILES):
        if (staged / name).exists():
            target = Path(settings.DATA_DIR, name)
            target.parent.mkdir(mode=0o700, exist_ok=True)
            (staged / name).replace(target)


def _restart_leases() -> None:
    """The old server may have renewed them until just now, so their jobs must not run elsewhere."""
    now = timezone.now()
    busy = Machine.objects.filter(pk__in=Run.objects.live().values("machine"))
    for pk, reported_at, lease_until in busy.values_list("pk", "reported_at", "lease_until"):
        if reported_at and lease_until:
            renewed = max(now, reported_at) + (lease_until - reported_at)
            Machine.objects.filter(pk=pk).update(lease_until=renewed)


def _recount_storage() -> None:
    """Running jobs' output went on growing after the rows were read."""
    sizes = Upload.objects.values_list("user").annotate(Sum("size"))
    stored = Counter(dict(sizes))
    runs = Run.objects.filter(has_expired=False).values_list("token", "job__submission__user")
    for token, user in runs.iterator():
        stored[user] += sum(map(Run(token=token).stream_size, STREAMS))
    for user, counted in User.objects.values_list("pk", "stored_bytes"):
        if counted != stored[user]:
            User.objects.filter(pk=user).update(stored_bytes=stored[user])
