"""Single sign-on: which account belongs to someone whom a provider or a proxy vouches for."""

from dataclasses import dataclass

from django.db import IntegrityError, transaction

from matchmaking.models import Identity, User
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_storable, require_valid
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError

MAX_SUBJECT = 255


@dataclass(frozen=True)
class Visitor:
    issuer: str
    subject: str
    name: str
    email: str = ""
    groups: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Admission:
    """Who may come in, and who is an admin. An empty group is no rule."""

    anyone_joins: bool = False
    user_group: str = ""
    admin_group: str = ""
    domain: str = ""  # cut from the end of names

    def is_admin(self, visitor: Visitor) -> bool:
        return bool(self.admin_group) and self.admin_group in visitor.groups

    def is_member(self, visitor: Visitor) -> bool:
        return bool(self.user_group) and self.user_group in visitor.groups

    def username(self, visitor: Visitor) -> str:
        # Lower case turns some other letters into ASCII ones, such as the kelvin sign into k.
        name = visitor.name.lower() if visitor.name.isascii() else ""
        return name.removesuffix(f"@{self.domain.lower()}") if self.domain else name


@transaction.atomic
def visitor_admit(*, visitor: Visitor, admission: Admission) -> User:
    """The issuer and subject choose the account. The name counts only at the first visit."""
    require_storable(visitor.subject, "subject", MAX_SUBJECT)
    is_admin, is_member = admission.is_admin(visitor), admission.is_member(visitor)
    if admission.user_group and not (is_member or is_admin):
        raise ForbiddenError(f"Only members of {admission.user_group} can sign in. Ask an admin.")
    tied = User.objects.filter(identity__issuer=visitor.issuer, identity__subject=visitor.subject)
    try:
        user = tied.first() or _first_visit(visitor, admission)
    except IntegrityError:
        raise ConflictError("Another sign-in was making this account. Try again.") from None
    if not user.is_active:
        raise ForbiddenError("Your account is deactivated. Ask an admin.")
    if admission.admin_group and user.is_superuser != is_admin:
        user.is_superuser = is_admin
        user.save(update_fields=["is_superuser"])
        audit(None, "user.update", user, admin=is_admin, group=admission.admin_group)
    return user


def _first_visit(visitor: Visitor, admission: Admission) -> User:
    name = admission.username(visitor)
    newcomer = _newcomer(name, visitor)
    user = User.objects.select_for_update().filter(username=name).first()
    if user and not user.awaits_identity:
        raise ForbiddenError(
            f"The account {name} is not tied to this sign-in. If it is yours, ask an admin to"
            " allow single sign-on for it."
        )
    if user is None:
        if not (
            admission.anyone_joins or admission.is_member(visitor) or admission.is_admin(visitor)
        ):
            raise ForbiddenError(f"There is no account {name}. Ask an admin to invite you.")
        user = newcomer
    user.awaits_identity, user.email = False, user.email or newcomer.email
    user.save()
    user.links.all().delete()
    Identity.objects.create(user=user, issuer=visitor.issuer, subject=visitor.subject)
    audit(user, "user.tie", user, issuer=visitor.issuer, identity=visitor.subject)
    return user


def _newcomer(name: str, visitor: Visitor) -> User:
    user = User(username=name, email=visitor.email)
    user.set_unusable_password()
    try:
        require_valid(user, exclude=("username",))
    except InvalidError:
        user.email = ""
    if not User.is_valid_name(name):
        raise ForbiddenError(
            f"Your name, {visitor.name[:64]!r}, cannot be a user name here: one has only letters,"
            " digits, dots, hyphens and underscores. Ask an admin."
        )
    return user


@transaction.atomic
def identity_reset(*, actor: User, user: User, is_awaited: bool) -> None:
    """Untie the account. If `is_awaited`, the next visitor of its name is tied to it."""
    require_admin(actor, "change single sign-on")
    if Identity.objects.filter(user=user).delete()[0] and not user.has_usable_password():
        user.set_unusable_password()  # A new one ends their sessions.
    user.awaits_identity = is_awaited
    user.save(update_fields=["awaits_identity", "password"])
    audit(actor, "user.allow-tie" if is_awaited else "user.untie", user)
