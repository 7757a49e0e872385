"""Which HTCondor owner each user is. A mirrored job is the user's whose owner it names."""

from django.utils import timezone

from matchmaking.models import Connection, OwnerMapping, Pool, User
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_storable, require_valid
from matchmaking.services.errors import InvalidError
from matchmaking.services.mirror.htcondor import connection_of
from matchmaking.services.pools import any_pool_locked


def owner_name(pool: Pool, user: User) -> str:
    """The Owner of the user's jobs. Empty if none can be theirs."""
    if not pool.is_mirror:
        return user.username if pool.runs_jobs else ""
    return pool.owner_mappings.filter(user=user).values_list("owner", flat=True).first() or ""


def user_named(name: str) -> User:
    if user := User.is_valid_name(name) and User.objects.filter(username=name).first():
        return user
    raise InvalidError("There is no user of that name.", "user")


def owner_map(*, actor: User, pool: Pool, user: User, owner: str) -> None:
    """An empty `owner` takes the user's away."""
    require_admin(actor, "map users to HTCondor's owners")
    require_storable(owner, "owner")
    connection, mapping = connection_of(pool), OwnerMapping(pool=pool, user=user, owner=owner)
    if owner:
        require_valid(mapping, exclude=("pool", "user"))
    if owner.lower() == connection.account.lower():
        raise InvalidError(f"{owner} is poolweb's own identity, which reaches every job.", "owner")
    with any_pool_locked(pool.pk):
        if other := pool.owner_mappings.filter(owner__iexact=owner).exclude(user=user).first():
            raise InvalidError(f"{other.owner} is already the owner of {other.user}.", "owner")
        if owner == owner_name(pool, user):
            return
        pool.owner_mappings.filter(user=user).delete()
        pool.submissions.filter(user=user).update(user=None)
        if owner:
            mapping.save()
            pool.submissions.filter(owner=owner).update(user=user)
        Connection.objects.filter(pool=pool).update(check_wanted_at=timezone.now())
        audit(actor, "connection.map" if owner else "connection.unmap", user, pool, owner=owner)
