"""Users, and the caller's own password and tokens."""

from datetime import datetime
from typing import Any, Literal

from django.http import HttpResponse
from django.urls import reverse
from ninja import Field, Query, Router, Schema

from matchmaking.models import User
from matchmaking.services.accounts import users as accounts
from matchmaking.services.accounts.identities import identity_reset
from matchmaking.services.accounts.users import LONGEST_PASSWORD
from matchmaking.services.checks import require_admin
from matchmaking.services.submit.uploads import storage_quota
from poolweb.api.common import Page, Paging, UserRequest, user_named
from poolweb.pages.common import public_url

router = Router(tags=["accounts"])


class Person(Schema):
    username: str
    email: str
    is_admin: bool
    is_active: bool
    has_password: bool
    single_sign_on: Literal["tied", "awaited", "no"]
    unix_account: str
    last_sign_in: datetime | None

    @staticmethod
    def of(user: User) -> "Person":
        return Person(
            username=user.username,
            email=user.email,
            is_admin=user.is_superuser,
            is_active=user.is_active,
            has_password=user.has_usable_password(),
            single_sign_on=user.single_sign_on,
            unix_account=user.unix_account,
            last_sign_in=user.last_login,
        )


class Account(Person):
    stored_bytes: int
    quota_bytes: int


class Invitation(Schema):
    username: str
    email: str = ""
    is_admin: bool = False


class UserChange(Schema):
    is_admin: bool | None = None
    unix_account: str | None = None


class SingleSignOn(Schema):
    awaited: bool = Field(description="Whether the next sign-on of this name claims the account")


class PasswordLink(Schema):
    link: str = Field(description="Pass it on: with it the user chooses a password")


class Deactivated(Schema):
    held_jobs: int


class PasswordChange(Schema):
    present: str = Field("", max_length=LONGEST_PASSWORD, description="Needed if you have one")
    password: str = Field(max_length=LONGEST_PASSWORD)


class TokenWanted(Schema):
    name: str


class TokenMade(Schema):
    token: str = Field(description="Shown only this once")


class TokenListed(Schema):
    id: int
    name: str
    created_at: datetime
    last_used_at: datetime | None


@router.get("users")
def list_users(request: UserRequest, paging: Query[Paging]) -> Page[Person]:
    """For admins, as are all routes under `users`."""
    require_admin(request.auth, "manage users")
    return paging.page(User.objects.select_related("identity"), Person.of)


@router.post("users")
def invite_user(request: UserRequest, invitation: Invitation) -> PasswordLink:
    """Makes the user, who has no password until they follow the link."""
    _, secret = accounts.user_invite(actor=request.auth, **invitation.model_dump())
    return _password_link(request, secret)


@router.get("users/{username}")
def read_user(request: UserRequest, username: str) -> Person:
    """One user, active or not."""
    return Person.of(_managed_user(request, username))


@router.patch("users/{username}")
def change_user(request: UserRequest, username: str, change: UserChange) -> Person:
    """What is left out stays as it is."""
    user = _managed_user(request, username)
    present = {"is_admin": user.is_superuser, "unix_account": user.unix_account}
    wanted: dict[str, Any] = present | change.model_dump(exclude_none=True)
    accounts.user_update(actor=request.auth, user=user, **wanted)
    return Person.of(user)


@router.post("users/{username}/reset-password")
def reset_password(request: UserRequest, username: str) -> PasswordLink:
    """Ends the user's password, sessions and tokens."""
    user = _managed_user(request, username)
    return _password_link(request, accounts.password_reset(actor=request.auth, user=user))


@router.put("users/{username}/single-sign-on")
def reset_single_sign_on(request: UserRequest, username: str, wanted: SingleSignOn) -> Person:
    """Unties the account from whoever has it at the provider."""
    user = _managed_user(request, username)
    identity_reset(actor=request.auth, user=user, is_awaited=wanted.awaited)
    return Person.of(user)


@router.post("users/{username}/deactivate")
def deactivate_user(request: UserRequest, username: str) -> Deactivated:
    """Locks the user out, and holds their queued jobs."""
    user = _managed_user(request, username)
    return Deactivated(held_jobs=accounts.user_deactivate(actor=request.auth, user=user))


@router.post("users/{username}/reactivate")
def reactivate_user(request: UserRequest, username: str) -> Person:
    """Held jobs stay held until they are released."""
    user = _managed_user(request, username)
    accounts.user_reactivate(actor=request.auth, user=user)
    return Person.of(user)


@router.get("account")
def read_account(request: UserRequest) -> Account:
    """Whose token this is, and how much they store."""
    user = request.auth
    person = Person.of(user).model_dump()
    return Account(**person, stored_bytes=user.stored_bytes, quota_bytes=storage_quota(user))


@router.put("account/password", response={204: None})
def set_password(request: UserRequest, change: PasswordChange) -> HttpResponse:
    """Signs your browsers out. Your tokens stay."""
    user = request.auth
    accounts.password_change(user=user, present=change.present, password=change.password)
    return HttpResponse(status=204)


@router.get("account/tokens")
def list_tokens(request: UserRequest, paging: Query[Paging]) -> Page[TokenListed]:
    """Your own, without their secrets."""
    return paging.page(request.auth.api_tokens.all(), TokenListed.from_orm)


@router.post("account/tokens")
def create_token(request: UserRequest, wanted: TokenWanted) -> TokenMade:
    """Another token that acts as you."""
    return TokenMade(token=accounts.token_create(user=request.auth, name=wanted.name))


@router.delete("account/tokens/{int:token_id}", response={204: None})
def revoke_token(request: UserRequest, token_id: int) -> HttpResponse:
    """It stops working at once."""
    accounts.token_revoke(user=request.auth, token_id=token_id)
    return HttpResponse(status=204)


def _managed_user(request: UserRequest, username: str) -> User:
    require_admin(request.auth, "manage users")
    return user_named(username)


def _password_link(request: UserRequest, secret: str) -> PasswordLink:
    return PasswordLink(link=public_url(request, reverse("link", args=[secret])))
