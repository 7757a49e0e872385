"""Join tokens, enrolling machines, and knowing their agents again."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import CharField, QuerySet
from django.utils import timezone

from matchmaking.models import JoinToken, Machine, MachineGroup, Pool, User
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machines import SILENCE
from matchmaking.models.prepared import Given, Prepared
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_storable
from matchmaking.services.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    UnauthenticatedError,
)
from matchmaking.services.machines.events import machines_note
from matchmaking.services.machines.names import group_named
from matchmaking.services.pools import pool_locked
from matchmaking.services.secrets import digest, new_secret

SHORTEST_JOIN_TOKEN = 20
LONGEST_TOKEN_HOURS = 366 * 24
MOST_TOKEN_USES = 100_000
MAX_LABEL_LENGTH = 100

_BY_CREDENTIAL = Prepared(
    lambda: (
        Machine.objects.filter(credential_digest=Given("digest", CharField))
        .only("pool", "name", "credential_digest", "has_orders")
        .order_by()
    )
)
_BY_KEY = Prepared(lambda: Machine.objects.filter(pk=Given("key")).order_by())


@dataclass(frozen=True)
class TokenTerms:
    hours: float = 24
    max_uses: int | None = None
    group: str = ""  # which joiners enter
    label: str = ""


USUAL_TERMS = TokenTerms()


def join_token_create(
    *, actor: User | None, pool: Pool, terms: TokenTerms = USUAL_TERMS, secret: str | None = None
) -> str:
    """Returns the secret. An installer may bring its own, and renew it until it is revoked."""
    require_admin(actor, "add machines")
    require_agents(pool)
    _require_sound(terms)
    if secret is not None and len(secret) < SHORTEST_JOIN_TOKEN:
        raise InvalidError(f"A join token needs at least {SHORTEST_JOIN_TOKEN} characters.")
    secret = secret or new_secret()
    with pool_locked(pool.pk):
        group = group_named(pool, terms.group) if terms.group else None
        if group and group.constraint:
            raise InvalidError(f"A constraint chooses the machines of {group}.", "group")
        fresh = {"pool": pool, "group": group, "label": terms.label, "max_uses": terms.max_uses}
        expires_at = timezone.now() + timedelta(hours=terms.hours)
        JoinToken.objects.update_or_create(
            digest=digest(secret), defaults={**fresh, "expires_at": expires_at}
        )
        audit(actor, "machine.join-token", pool, pool, **vars(terms))
    return secret


def _require_sound(terms: TokenTerms) -> None:
    if not 0 < terms.hours <= LONGEST_TOKEN_HOURS:
        raise InvalidError(
            f"A token lasts over 0 and up to {LONGEST_TOKEN_HOURS:,} hours.", "hours"
        )
    if terms.max_uses is not None and not 0 < terms.max_uses <= MOST_TOKEN_USES:
        raise InvalidError(f"A token admits 1 to {MOST_TOKEN_USES:,} machines.", "max_uses")
    require_storable(terms.label, "label", MAX_LABEL_LENGTH)
    require_storable(terms.group, "group", MAX_LABEL_LENGTH)


def join_tokens_listed(*, actor: User, pool: Pool) -> QuerySet[JoinToken]:
    require_admin(actor, "add machines")
    return pool.join_tokens.select_related("group").order_by("-pk")


def join_token_revoke(*, actor: User, pool: Pool, number: int) -> JoinToken:
    """Machines that have joined with it stay."""
    tokens = join_tokens_listed(actor=actor, pool=pool)
    with pool_locked(pool.pk):
        token = tokens.filter(pk=number).first()
        if token is None:
            raise NotFoundError(f"There is no join token {number}.")
        if token.revoked_at is None:
            token.revoked_at = timezone.now()
            token.save(update_fields=["revoked_at"])
            audit(actor, "machine.join-token-revoke", token, pool)
    return token


def join_token_authenticate(secret: str) -> JoinToken:
    """It may be expired or used up, so that a join can be repeated."""
    token = JoinToken.objects.filter(digest=digest(secret)).first()
    if token is None:
        raise UnauthenticatedError("The join token is unknown.")
    if token.revoked_at:
        raise UnauthenticatedError("The join token is revoked.")
    return token


def require_open(token: JoinToken) -> None:
    if token.status != "open":
        raise UnauthenticatedError(f"The join token is {token.status}.")


def machine_join(*, join_token: str, name: str, key: str | None = None) -> str:
    """Returns the machine's own credential: the same again to a request that repeats `key`."""
    credential = digest(f"{join_token} {name} {key}") if key else new_secret()
    with pool_locked(join_token_authenticate(join_token).pool_id) as pool:
        token, now = join_token_authenticate(join_token), timezone.now()
        if machine_authenticate(credential):
            return credential
        require_open(token)
        # ClassAds compare names without case, so NODE1 would get the jobs that ask for node1.
        if namesake := pool.machines.filter(name__iexact=name).first():
            _require_vacant(namesake, now)
            name = namesake.name
            machines_note([namesake.pk], MachineEvent.Kind.REJOINED, f"With {token}.", now)
        if token.group:
            _enter(token.group, name)
        token.uses, token.used_at, token.used_by = token.uses + 1, now, name
        token.save(update_fields=["uses", "used_at", "used_by"])
        return machine_enrol(pool=pool, name=name, credential=credential)


def _require_vacant(machine: Machine, now: datetime) -> None:
    """A name passes to a newcomer only from a machine that shows no sign of life."""
    # Nobody could report while the server was down.
    signs = (machine.reported_at, machine.enrolled_at, machine.pool.ticking_since)
    is_heard = now - max(sign for sign in signs if sign) <= SILENCE
    if (is_heard and not machine.revoked_at) or machine.is_retiring:
        raise ConflictError(
            f"A machine named {machine} is in the pool. Its name is free once it has been silent "
            f"for {SILENCE.seconds} seconds, or is retired."
        )
    # They may still run, and the newcomer would report them lost.
    if machine.runs.filter(ended_at=None).exists():
        raise ConflictError(
            f"The machine {machine} may still run jobs. Its name is free when their lease is over."
        )


def _enter(group: MachineGroup, name: str) -> None:
    if group.constraint:
        raise ForbiddenError(f"The token is for {group}, whose machines a constraint now chooses.")
    group.members = sorted({*group.members, name})
    group.save(update_fields=["members"])


@transaction.atomic
def machine_enrol(*, pool: Pool, name: str, credential: str | None = None) -> str:
    """Returns a new credential for the machine, which ends any earlier one."""
    credential = credential or new_secret()
    fresh = {"credential_digest": digest(credential), "has_left": True}
    dates = {"enrolled_at": timezone.now(), "revoked_at": None}
    Machine.objects.update_or_create(pool=pool, name=name, defaults={**fresh, **dates})
    audit(None, "machine.enrol", name, pool)
    return credential


def require_agents(pool: Pool) -> None:
    if not pool.takes_agents:
        raise ConflictError(f"The pool {pool.name} takes no agents.")


def machine_authenticate(credential: str) -> Machine | None:
    return _BY_CREDENTIAL.first(digest=digest(credential))


def machine_still_enrolled(pool: Pool, machine: Machine) -> Machine:
    """Its row as it is now. Its credential may have ended while the caller waited for the lock."""
    found = _BY_KEY.first(key=machine.pk)
    if found is None or found.credential_digest != machine.credential_digest:
        raise UnauthenticatedError("The machine's credential is not valid.")
    found.pool = pool
    return found
