"""Writing the database and the data folder into one archive, while the pool runs."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from django.apps import apps
from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone
from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel

from matchmaking.formats.backup_archive import ArchiveError, ArchiveWriter
from matchmaking.models import Upload
from matchmaking.models.files import content_path
from matchmaking.services.backups.tables import columns_of, snapshot, table_pieces, tables_of
from matchmaking.services.errors import ConflictError, TooLargeError
from matchmaking.services.installation import MARK_FILE

MANIFEST = "manifest.json"
MAX_PIECE_BYTES = 512 * 2**20
# The rest of the data folder is locks, caches and the state of running processes.
SAVED_FOLDERS = ("files", "output", "imports")
SAVED_FILES = ("secret-key", MARK_FILE, "agent/machine-name")


class TableSummary(BaseModel):
    columns: list[str]
    rows: int


class Manifest(BaseModel):
    poolweb_backup: Literal[1]
    taken_at: AwareDatetime
    migrations: list[tuple[str, str]]
    tables: dict[str, TableSummary]

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


@dataclass(frozen=True)
class Saved:
    rows: int
    files: int
    missing_files: int


def backup_write(*, target: IO[bytes]) -> Saved:
    archive = ArchiveWriter(target)
    with work_folder() as pinned:
        # Before the snapshot, for files that are about to go; after it, for those just come.
        _pin_files(pinned)
        with snapshot():
            manifest = _manifest()
            _pin_files(pinned)
            archive.add(MANIFEST, manifest.model_dump_json().encode())
            _add_tables(archive)
            hashes = Upload.objects.values_list("sha256", flat=True).distinct().iterator()
            paths = (content_path(each).relative_to(settings.DATA_DIR) for each in hashes)
            missing = sum(not (pinned / path).exists() for path in paths)
        files = sum(_add_file(archive, pinned, name) for name in _saved_names(pinned))
    archive.finish()
    return Saved(manifest.rows, files, missing)


@contextmanager
def work_folder() -> Iterator[Path]:
    """An empty folder on the data folder's file system, for one backup or restore at a time."""
    folder = Path(settings.DATA_DIR, "backup-work")
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ConflictError(f"Another backup or restore uses {settings.DATA_DIR}.") from None
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def _manifest() -> Manifest:
    return Manifest(
        poolweb_backup=1,
        taken_at=timezone.now(),
        migrations=MigrationLoader(connection).graph.leaf_nodes(),
        tables={
            name: TableSummary(columns=columns_of(table), rows=table._base_manager.count())
            for name, table in tables_of(apps).items()
        },
    )


def _add_tables(archive: ArchiveWriter) -> None:
    for name, table in tables_of(apps).items():
        for number, piece in enumerate(table_pieces(table)):
            if len(piece) > MAX_PIECE_BYTES:
                raise TooLargeError(f"A row of {name} is over {MAX_PIECE_BYTES >> 20} MB.")
            archive.add(f"tables/{name}/{number}.jsonl", piece)


def _saved_names(root: Path) -> Iterator[Path]:
    yield from (Path(name) for name in SAVED_FILES if (root / name).exists())
    for top in SAVED_FOLDERS:
        for folder, _, names in os.walk(root / top, onerror=_raise_unless_gone):
            yield from (Path(folder, name).relative_to(root) for name in names)


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _pin_files(pinned: Path) -> None:
    """A hard link keeps a file that the pool deletes meanwhile."""
    root = Path(settings.DATA_DIR)
    for name in _saved_names(root):
        (pinned / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            try:
                (pinned / name).hardlink_to(root / name)
            except OSError:  # It has gone, or this file system has no hard links.
                (pinned / name).symlink_to(root / name)


def _add_file(archive: ArchiveWriter, pinned: Path, name: Path) -> bool:
    try:
        with (pinned / name).open("rb") as file:
            archive.add_file(f"data/{name.as_posix()}", os.fstat(file.fileno()).st_size, file)
    except FileNotFoundError:
        return False
    except ArchiveError:
        raise ConflictError(f"{name} shrank while it was read. Try again.") from None
    return True
