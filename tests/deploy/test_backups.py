import gzip
import hashlib
import io
import os
import random
import subprocess
import tarfile
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest.mock import ANY

import pytest
from django.apps import apps
from django.db import connections, models
from django.utils import timezone

from matchmaking.models import AuditRecord, Job, Machine, Run, Upload, User
from matchmaking.models.files import content_path
from matchmaking.services.backups.restoring import backup_restore
from matchmaking.services.backups.saving import backup_write
from matchmaking.services.backups.tables import tables_empty, tables_of
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.installation import MARK_FILE, data_folder_claim
from matchmaking.services.runs.outputs import stream_store
from matchmaking.services.submit.uploads import upload_store, uploads_collect
from poolweb.data_folder import stored_secret
from tests.support.pool import cycle, submit
from tests.support.servers import POOLWEB

pytestmark = pytest.mark.django_db(transaction=True)

TEXT = 'é\t\\N\n"😀'
SAMPLES = [
    (models.JSONField, {"b": [1, 2.5, None, TEXT], "a": 2**62}),
    (models.UUIDField, uuid.UUID(int=7)),
    (models.BooleanField, True),
    (models.DateTimeField, timezone.now()),
    (models.FloatField, 0.1 + 0.2),
    (models.IntegerField, 7),
    (models.Field, TEXT),
]


@pytest.fixture(autouse=True)
def data(settings, tmp_path):
    settings.DATA_DIR = tmp_path / "old"
    settings.DATA_DIR.mkdir()


@pytest.fixture
def upload(node, ann):
    """In a pool with a running job."""
    submit(ann)
    cycle()
    node.report()
    stream_store(run=Run.objects.get(), stream="stdout", chunks=[b"so far"], offset=0, length=6)
    return upload_store(user=ann, chunks=[b"in"], sha256=hashlib.sha256(b"in").hexdigest(), size=2)


@pytest.fixture
def start_afresh(settings, tmp_path):
    def start_afresh():
        tables_empty(tables_of(apps))
        settings.DATA_DIR = tmp_path / "new"
        settings.DATA_DIR.mkdir()

    return start_afresh


def saved(target=None):
    target = target or io.BytesIO()
    assert backup_write(target=target).missing_files == 0
    return target.getvalue()


def all_rows():
    tables = tables_of(apps).items()
    return {name: list(table._base_manager.order_by("pk").values()) for name, table in tables}


def some_row(model):
    """Makes one up if there is none, so that a new model is tested with no word about it here."""
    if row := model._base_manager.first():
        return row
    values = {}
    for field in model._meta.concrete_fields:
        if field.is_relation:
            values[field.name] = None if field.null else some_row(field.related_model)
        elif not isinstance(field, models.AutoField) and not field.has_default():
            values[field.name] = next(it for kind, it in SAMPLES if isinstance(field, kind))
    return model._base_manager.bulk_create([model(**values)])[0]


def test_every_row_of_every_model_survives_a_move_through_sqlite(upload, start_afresh, tmp_path):
    data_folder_claim(mark=stored_secret(tmp_path / "old", MARK_FILE))
    for table in tables_of(apps).values():
        some_row(table)
    AuditRecord.objects.update(detail=models.Value(None, models.JSONField()))
    before, archive = all_rows(), saved()
    env = os.environ | {"POOLWEB_DATA_DIR": str(tmp_path / "between")}
    subprocess.run([POOLWEB, "restore", "-"], input=archive, env=env, check=True)
    archive = subprocess.check_output([POOLWEB, "backup", "-"], env=env, stdin=subprocess.DEVNULL)
    start_afresh()

    assert backup_restore(source=io.BytesIO(archive)).live_runs == 1
    for machine in before["matchmaking_machine"]:
        machine["lease_until"] = ANY
    for pool in before["matchmaking_pool"]:  # A restore makes matching wait for the machines.
        pool["lease_token"] = pool["lease_until"] = ANY
    before["matchmaking_awaitedmachine"] = ANY
    before["matchmaking_preemption"] = []  # A restore cancels them, and tells job and machine.
    before["matchmaking_job"][0]["version"] += 1
    before["matchmaking_job"][0]["wait_cause"] = "unseen"
    before["matchmaking_machine"][0]["has_orders"] = True
    assert all_rows() == before
    assert content_path(upload.sha256).read_bytes() == b"in"
    assert content_path(upload.sha256).stat().st_mode & 0o777 == 0o600
    assert Run.objects.get().stream_path("stdout").read_bytes() == b"so far"


def test_a_busy_machine_has_a_whole_lease_after_an_old_backup_is_restored(upload, start_afresh):
    then, lease = timezone.now() - timedelta(days=1), timedelta(hours=2)
    Machine.objects.update(reported_at=then, lease_until=then + lease)
    archive = saved()
    start_afresh()
    began = timezone.now()

    backup_restore(source=io.BytesIO(archive))

    assert began + lease <= Run.objects.get().machine.lease_until <= timezone.now() + lease


def test_a_backup_is_of_one_moment_while_the_pool_goes_on(upload, ann, start_afresh):
    def go_on():
        submit(ann)
        Upload.objects.update(kept_until=timezone.now())
        uploads_collect(Upload.objects.all())
        stream_store(run=Run.objects.get(), stream="stdout", chunks=[b"!"], offset=6, length=1)
        connections.close_all()

    class Interrupted(io.BytesIO):
        def write(self, content):
            if not self.tell():
                with ThreadPoolExecutor() as elsewhere:
                    elsewhere.submit(go_on).result()
            return super().write(content)

    archive = saved(Interrupted())
    assert (Job.objects.count(), content_path(upload.sha256).exists()) == (2, False)
    start_afresh()
    backup_restore(source=io.BytesIO(archive))
    assert (Job.objects.count(), content_path(upload.sha256).exists()) == (1, True)
    assert User.objects.get().stored_bytes == len("in") + len("so far!")


def test_a_backup_counts_the_files_that_the_data_folder_has_lost(upload):
    content_path(upload.sha256).unlink()
    assert backup_write(target=io.BytesIO()).missing_files == 1


def test_a_restore_overwrites_nothing(upload):
    archive = saved()
    with pytest.raises(ConflictError, match="already holds a pool"):
        backup_restore(source=io.BytesIO(archive))
    tables_empty(tables_of(apps))
    with pytest.raises(ConflictError, match="files is not empty"):
        backup_restore(source=io.BytesIO(archive))


def repacked(archive, edit=lambda name, content: content, extra=None, kind=tarfile.REGTYPE):
    packed = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(archive)) as old,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as new,
    ):
        for member in old:
            content = edit(member.name, old.extractfile(member).read())
            member.size = len(content)
            new.addfile(member, io.BytesIO(content))
        if extra:
            member = tarfile.TarInfo(extra)
            member.type, member.linkname = kind, ".."
            new.addfile(member)
    return gzip.compress(packed.getvalue())


def test_a_bad_archive_is_refused_and_leaves_nothing(upload, start_afresh, settings, tmp_path):
    good = saved()
    start_afresh()

    def replacing(part, old, new):
        return repacked(good, lambda name, it: it.replace(old, new) if part in name else it)

    for archive, said in [
        (b"", "cut short"),
        (b"some text", "does not unpack"),
        (gzip.compress(b"x" * 600), "no tar archive"),
        (good[:-20], "cut short"),
        (good[:-8] + bytes(8), "CRC"),
        (good + good, "after its end"),
        (replacing("manifest", b'"poolweb_backup":1', b'"poolweb_backup":2'), "newer poolweb"),
        (replacing("manifest", b"0001_initial", b"0999_future"), "newer poolweb"),
        (replacing("manifest", b'"sha256"', b'"other"'), "its tables"),
        (replacing("matchmaking_user/", b'"ann"', b"null"), "a row of matchmaking_user"),
        (replacing("matchmaking_user/", b"]", b""), "a row of matchmaking_user"),
        (replacing("matchmaking_user/", b"[", b"[99"), "do not fit together"),
        (repacked(good, lambda name, it: b"" if "_job/" in name else it), "0 of the 1 rows"),
        (repacked(good, extra="data/files/../../../escaped"), "no place"),
        (repacked(good, extra=str(tmp_path / "escaped")[-90:]), "no place"),
        (repacked(good, extra="data/poolweb.sqlite3"), "no place"),
        (repacked(good, extra=f"data/files/{upload.sha256[:2]}"), "twice"),
        (repacked(good, extra="data/files/link", kind=tarfile.SYMTYPE), "not a plain file"),
    ]:
        with pytest.raises(InvalidError, match=said):
            backup_restore(source=io.BytesIO(archive))
        assert not User.objects.exists()
        assert {path.name for path in settings.DATA_DIR.iterdir()} <= {"backup-work.lock"}
    assert not (tmp_path / "escaped").exists()
    assert backup_restore(source=io.BytesIO(good)).live_runs == 1


@pytest.mark.long
def test_memory_does_not_grow_with_the_pool(pool, ann, start_afresh, tmp_path):
    big = random.Random(0).randbytes(2**20) * 100
    upload_store(user=ann, chunks=[big], sha256=hashlib.sha256(big).hexdigest(), size=len(big))
    rows = (AuditRecord(action="x", detail={"text": "x" * 1000}) for _ in range(100_000))
    AuditRecord.objects.bulk_create(rows, 1000)
    tracemalloc.start()
    try:
        with (tmp_path / "archive").open("w+b") as archive:
            backup_write(target=archive)
            start_afresh()
            archive.seek(0)
            backup_restore(source=archive)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    print(f"peak: {peak / 2**20:.1f} MB")
    assert AuditRecord.objects.count() == 100_000
    assert peak < 25 * 2**20
