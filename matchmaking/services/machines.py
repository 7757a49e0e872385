"""Enrolling machines, and knowing their agents again."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from matchmaking.models import JoinToken, Machine, MachineGroup, Pool, User
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin
from matchmaking.services.errors import (
    ConflictError,
    InvalidError,
    NotFoundError,
    UnauthenticatedError,
)
from matchmaking.services.pools import pool_locked
from matchmaking.services.secrets import digest, new_secret

JOIN_TOKEN_LIFE = timedelta(days=1)
SHORTEST_JOIN_TOKEN = 20


@transaction.atomic
def join_token_create(*, actor: User | None, pool: Pool, secret: str | None = None) -> str:
    """A token with which agents enrol for a day. An installer may bring its own `secret`."""
    require_admin(actor, "add machines")
    if not pool.takes_agents:
        raise ConflictError(f"The pool {pool.name} takes no agents.")
    if secret is not None and len(secret) < SHORTEST_JOIN_TOKEN:
        raise InvalidError(f"A join token needs at least {SHORTEST_JOIN_TOKEN} characters.")
    secret = secret or new_secret()
    fresh = {"pool": pool, "expires_at": timezone.now() + JOIN_TOKEN_LIFE}
    JoinToken.objects.update_or_create(digest=digest(secret), defaults=fresh)
    audit(actor, "machine.join-token", pool, pool)
    return secret


def machine_join(*, join_token: str, name: str) -> str:
    """Returns the machine's own credential."""
    token = JoinToken.objects.filter(digest=digest(join_token)).first()
    if token is None or token.expires_at < timezone.now():
        raise UnauthenticatedError("The join token is unknown or has expired.")
    with pool_locked(token.pool_id) as pool:
        namesake = pool.machines.filter(name=name).first()
        # Its jobs may still run, and the newcomer would report them lost.
        if namesake and (not namesake.is_absent or namesake.runs.filter(ended_at=None).exists()):
            raise ConflictError(f"A machine named {name} is in the pool; choose another --name.")
        return machine_enrol(pool=pool, name=name)


@transaction.atomic
def machine_enrol(*, pool: Pool, name: str) -> str:
    """Returns a new credential for the machine, which ends any earlier one."""
    credential = new_secret()
    fresh = {"credential_digest": digest(credential), "has_left": True}
    Machine.objects.update_or_create(pool=pool, name=name, defaults=fresh)
    audit(None, "machine.enrol", name, pool)
    return credential


def machine_named(pool: Pool, name: str) -> Machine:
    machine = pool.machines.filter(name=name).first() if name.isprintable() else None
    if machine is None:
        raise NotFoundError(f"There is no machine named {name}.")
    return machine


def group_named(pool: Pool, name: str) -> MachineGroup:
    group = pool.machine_groups.filter(name=name).first() if name.isprintable() else None
    if group is None:
        raise NotFoundError(f"There is no machine group named {name}.")
    return group


def machine_authenticate(credential: str) -> Machine | None:
    return Machine.objects.filter(credential_digest=digest(credential)).first()
