"""Connecting to an HTCondor pool, and disconnecting. The mirror's process does all the talking."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.views.decorators.debug import sensitive_variables

from matchmaking.formats.id_tokens import read_claims
from matchmaking.models import Connection, Daemon, Pool, Startd, User
from matchmaking.models.connections import REFRESH_SECONDS, tokens_folder
from matchmaking.services.audit import audit
from matchmaking.services.background import task_send_on_commit
from matchmaking.services.checks import require_admin, require_storable, require_valid
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.imports.requests import pool_discard, pool_name_is_taken
from matchmaking.services.mirror.htcondor import TOKEN_FILE, connection_of
from matchmaking.services.mirror.jobs import jobs_lose
from matchmaking.services.pools import any_pool_locked

MOST_CONNECTIONS = 20  # Each has a process of its own.
MAX_ADDRESS = 500
_HOST = re.compile(
    r"(?:[A-Za-z0-9][A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?(?:\?sock=[\w-]+)?",
    re.ASCII,
)


def connection_find(*, actor: User, pool: Pool) -> Connection:
    require_admin(actor, "see a pool's connection")
    return connection_of(pool)


@sensitive_variables()
def connection_create(
    *, actor: User, name: str, collector: str, token: str, refresh_seconds: int = REFRESH_SECONDS
) -> Pool:
    """It is kept even if nothing works yet, since the check then says what the pool lacks."""
    require_admin(actor, "connect a pool")
    if Connection.objects.count() >= MOST_CONNECTIONS:
        raise ConflictError(f"{MOST_CONNECTIONS} pools are connected. Disconnect one first.")
    require_storable(name, "name")
    pool = Pool(name=name, kind=Pool.Kind.HTCONDOR)
    taken = InvalidError(f"There is already a pool named {name}.", "name")
    if pool_name_is_taken(name):
        raise taken
    require_valid(pool)
    connection = Connection(collector=_address(collector), refresh_seconds=refresh_seconds)
    with _token_stored(connection, token), transaction.atomic():
        pool.domain = connection.identity.partition("@")[2] or pool.domain
        try:
            pool.save()
        except IntegrityError:
            raise taken from None
        connection.pool = pool
        connection.save()
        Daemon.objects.create(pool=pool, kind=Daemon.Kind.COLLECTOR)
        audit(actor, "connection.create", pool, pool, **_told(connection))
        task_send_on_commit("keep_mirror", pool.pk)
    return pool


@sensitive_variables()
def token_replace(*, actor: User, pool: Pool, token: str, collector: str = "") -> None:
    """The address changes only with a token, so that a stored one is never used elsewhere."""
    connection = connection_find(actor=actor, pool=pool)
    connection.collector = _address(collector or connection.collector)
    with _token_stored(connection, token), any_pool_locked(pool.pk):
        old = connection_of(pool).tokens
        connection.save(update_fields=["collector", "token_folder", "identity", "token_expires_at"])
        audit(actor, "connection.token", pool, pool, **_told(connection))
        check_request(actor=actor, pool=pool)
    shutil.rmtree(old, ignore_errors=True)


@transaction.atomic
def connection_change(
    *,
    actor: User,
    pool: Pool,
    allows_actions: bool | None = None,
    refresh_seconds: int | None = None,
    history_days: int | None = None,
) -> None:
    connection = connection_find(actor=actor, pool=pool)
    given = {"refresh_seconds": refresh_seconds, "history_days": history_days}
    if changes := {k: v for k, v in given.items() if v not in (None, getattr(connection, k))}:
        for name, value in changes.items():
            setattr(connection, name, value)
        require_valid(connection)
        connection.refresh_wanted_at = timezone.now()
        connection.save(update_fields=[*changes, "refresh_wanted_at"])
        audit(actor, "connection.change", pool, pool, **changes)
    if allows_actions is not None:
        pools = Pool.objects.filter(pk=pool.pk, allows_actions=not allows_actions)
        if pools.update(allows_actions=allows_actions):
            audit(actor, "connection.allow" if allows_actions else "connection.forbid", pool, pool)
        pool.allows_actions = allows_actions


def check_request(*, actor: User, pool: Pool) -> None:
    """Everything is read anew too, and startds that failed are tried again at once."""
    connections = Connection.objects.filter(pk=connection_find(actor=actor, pool=pool).pk)
    connections.update(check_wanted_at=timezone.now(), refresh_wanted_at=timezone.now())
    failed = pool.startds.filter(failures__gt=0).exclude(due_at=None)
    failed.update(result=Startd.Result.PENDING, detail="", failures=0, due_at=timezone.now())
    task_send_on_commit("keep_mirror", pool.pk)


def schedd_forget(*, actor: User, pool: Pool, name: str) -> None:
    """For one that has gone for good. Its queued jobs count as lost; its history stays."""
    connection_find(actor=actor, pool=pool)
    require_storable(name, "name")
    with any_pool_locked(pool.pk):
        schedd = pool.daemons.filter(kind=Daemon.Kind.SCHEDD, name=name).first()
        if schedd is None:
            raise NotFoundError(f"The pool {pool} has no schedd named {name}.")
        if schedd.is_listed:
            raise ConflictError(f"The collector still lists {name}.")
        jobs_lose(pool.jobs.filter(submission__schedd=name))
        schedd.delete()
        audit(actor, "connection.forget", name, pool)


def connection_delete(*, actor: User, pool: Pool) -> None:
    """Our copy and the token go. Nothing in HTCondor changes."""
    connection_find(actor=actor, pool=pool)
    with any_pool_locked(pool.pk):
        connection = connection_of(pool)
        audit(actor, "connection.delete", pool, collector=connection.collector)
        connection.delete()
        pool_discard(pool)
    shutil.rmtree(connection.tokens, ignore_errors=True)


def _address(text: str) -> str:
    hosts = text.replace(",", " ").split() if len(text) <= MAX_ADDRESS else []
    found = [_HOST.fullmatch(host) for host in hosts]
    is_sound = all(each and 0 < int(each[1] or 1) < 2**16 for each in found)
    if not hosts or not is_sound or any(map(read_claims, hosts)):
        raise InvalidError("Give the collector as a host, or as host:port.", "collector")
    return ",".join(hosts)


def _told(connection: Connection) -> dict[str, str]:
    return {"collector": connection.collector, "identity": connection.identity}


@contextmanager
def _token_stored(connection: Connection, token: str) -> Iterator[None]:
    """In a new folder, which is deleted again if the block fails."""
    claims = read_claims(token.strip())
    if claims is None:
        message = "That is not an IDTOKEN. Give the one line that condor_token_create prints."
        raise InvalidError(message, "token")
    if claims.expires_at and claims.expires_at <= timezone.now():
        raise InvalidError(f"That token expired on {claims.expires_at:%Y-%m-%d}.", "token")
    connection.identity, connection.token_expires_at = claims.identity, claims.expires_at
    require_valid(connection, exclude=("pool", "token_folder"))
    tokens_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=tokens_folder()))
    try:
        (folder / TOKEN_FILE).touch(mode=0o600)
        (folder / TOKEN_FILE).write_text(f"{token.strip()}\n", encoding="ascii")
        connection.token_folder = folder.name
        yield
    except BaseException:
        shutil.rmtree(folder)
        raise
