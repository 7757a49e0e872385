"""Users, the links that let them in, and their API tokens."""

from datetime import timedelta

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from matchmaking.models import AccessLink, ApiToken, Identity, Job, Pool, User
from matchmaking.services.accounts.throttles import (
    guess,
    present_password_throttles,
    throttles_clear,
)
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_storable, require_valid
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.secrets import digest, new_secret

FIRST_ADMIN = "admin"
MAX_TOKENS = 100
LONGEST_PASSWORD = 4096
DEAD_LINK = "This link was used, has expired or was replaced. Ask an admin for a new one."
CONSOLE_TOKEN = "Commands on the server (poolweb up)"
LINK_LIFE = {
    AccessLink.Purpose.SIGN_IN: timedelta(days=1),
    AccessLink.Purpose.SET_PASSWORD: timedelta(days=7),
}
# Noting every use of a token would make each read a write.
TOKEN_USE_PRECISION = timedelta(minutes=5)


@transaction.atomic
def user_invite(
    *, actor: User | None, username: str, email: str = "", is_admin: bool = False
) -> tuple[User, str]:
    """A new user, and the secret of the link with which they choose a password."""
    require_admin(actor, "invite users")
    require_storable(username, "username")
    user = User(username=username, email=email, is_superuser=is_admin)
    user.set_unusable_password()
    require_valid(user)
    user.save()
    audit(actor, "user.invite", user, admin=is_admin)
    return user, _link_create(user, AccessLink.Purpose.SET_PASSWORD)


@transaction.atomic
def user_update(*, actor: User, user: User, is_admin: bool, unix_account: str) -> None:
    require_admin(actor, "change users")
    if user == actor and not is_admin:
        raise ConflictError("You cannot give up your own admin rights; ask another admin.")
    user.is_superuser, user.unix_account = is_admin, unix_account
    require_valid(user, exclude=("username",))
    user.save(update_fields=["is_superuser", "unix_account"])
    audit(actor, "user.update", user, admin=is_admin, unix_account=unix_account)


@transaction.atomic
def user_deactivate(*, actor: User, user: User) -> int:
    """Lock a leaver out and hold their queued jobs. Returns how many were held."""
    require_admin(actor, "deactivate users")
    if user == actor:
        raise ConflictError("You cannot deactivate yourself; ask another admin.")
    user.is_active = user.awaits_identity = False
    user.save(update_fields=["is_active", "awaits_identity"])
    user.links.all().delete()
    user.api_tokens.all().delete()
    audit(actor, "user.deactivate", user)
    jobs = Job.objects.filter(submission__user=user)
    return sum(
        job_hold(actor=actor, pool=pool, jobs=jobs, reason="its owner was deactivated").changed
        for pool in Pool.objects.all()
        if pool.runs_jobs
    )


@transaction.atomic
def user_reactivate(*, actor: User, user: User) -> None:
    require_admin(actor, "reactivate users")
    user.is_active = True
    user.save(update_fields=["is_active"])
    audit(actor, "user.reactivate", user)


@transaction.atomic
def password_reset(*, actor: User, user: User) -> str:
    """End the user's password, sessions and tokens. Returns the secret of a link to set one."""
    require_admin(actor, "reset passwords")
    if not user.is_active:
        raise ConflictError(f"{user} is deactivated; reactivate the account first.")
    if user == actor:
        raise ConflictError("Change your own password on your account page.")
    user.set_unusable_password()
    user.save(update_fields=["password"])
    user.links.all().delete()
    user.api_tokens.all().delete()
    audit(actor, "user.reset-password", user)
    return _link_create(user, AccessLink.Purpose.SET_PASSWORD)


def password_change(*, user: User, present: str, password: str) -> None:
    if signs_in_elsewhere(user):
        # A password of their own would keep them in after the provider has shut them out.
        raise ConflictError("You sign in through single sign-on, and have no password here.")
    if user.has_usable_password():
        with guess(present_password_throttles(username=user.username)):
            if not user.check_password(present):
                raise InvalidError("That is not your present password.", "present")
    password_set(user=user, password=password)


def signs_in_elsewhere(user: User) -> bool:
    return not user.has_usable_password() and Identity.objects.filter(user=user).exists()


@transaction.atomic
def password_set(*, user: User, password: str) -> None:
    """The caller has seen the old password or a link. The user's links end with it."""
    try:
        validate_password(password, user)
    except ValidationError as error:
        raise InvalidError(" ".join(error.messages), "password") from None
    user.set_password(password)
    user.save(update_fields=["password"])
    user.links.all().delete()
    audit(user, "user.set-password", user)


@transaction.atomic
def admin_recover(*, username: str) -> tuple[User, str]:
    """For the server's console: make this user an active admin, with a link to a new password."""
    throttles_clear()
    user = User.objects.filter(username=username).first()
    if user is None:
        return user_invite(actor=None, username=username, is_admin=True)
    user.is_active = user.is_superuser = True
    user.save(update_fields=["is_active", "is_superuser"])
    audit(None, "user.recover-admin", user)
    return user, _link_create(user, AccessLink.Purpose.SET_PASSWORD)


@transaction.atomic
def console_access() -> tuple[str, str]:
    """For whoever starts the server: a sign-in link and an API token of the first admin.

    Each call ends the pair before it. A new installation gets its admin here.
    """
    admins = User.objects.filter(is_superuser=True, is_active=True)
    admin = admins.order_by("pk").first() or admin_recover(username=FIRST_ADMIN)[0]
    admin.api_tokens.filter(name=CONSOLE_TOKEN).delete()
    link = _link_create(admin, AccessLink.Purpose.SIGN_IN)
    return link, token_create(user=admin, name=CONSOLE_TOKEN)


def link_find(secret: str) -> AccessLink:
    valid = AccessLink.objects.filter(expires_at__gt=timezone.now(), user__is_active=True)
    link = valid.filter(digest=digest(secret)).select_related("user").first()
    if link is None:
        raise NotFoundError(DEAD_LINK)
    return link


def link_spend(link: AccessLink) -> None:
    """Of two who found the link at once, one is refused."""
    if not AccessLink.objects.filter(digest=link.digest).delete()[0]:
        raise NotFoundError(DEAD_LINK)


def _link_create(user: User, purpose: AccessLink.Purpose) -> str:
    secret = new_secret()
    fresh = {"digest": digest(secret), "expires_at": timezone.now() + LINK_LIFE[purpose]}
    AccessLink.objects.update_or_create(user=user, purpose=purpose, defaults=fresh)
    return secret


@transaction.atomic
def token_create(*, user: User, name: str) -> str:
    """Returns the token, which is not stored and cannot be shown again."""
    require_storable(name, "name")
    # The console's token is made at each start, which must not fail.
    if user.api_tokens.count() >= MAX_TOKENS + (name == CONSOLE_TOKEN):
        raise ConflictError(f"You may have at most {MAX_TOKENS} tokens. Revoke one first.")
    secret = new_secret()
    token = ApiToken(user=user, name=name.strip(), digest=digest(secret))
    require_valid(token)
    token.save()
    audit(user, "token.create", token)
    return secret


@transaction.atomic
def token_revoke(*, user: User, token_id: int) -> None:
    token = user.api_tokens.filter(pk=token_id).first()
    if token is None:
        raise NotFoundError("You have no such token.")
    audit(user, "token.revoke", token)
    token.delete()


def token_authenticate(secret: str) -> User | None:
    tokens = ApiToken.objects.filter(digest=digest(secret), user__is_active=True)
    token = tokens.select_related("user").first()
    if token is None:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > TOKEN_USE_PRECISION:
        tokens.update(last_used_at=now)
    return token.user
