"""What the routes share: who is asking, about which pool, and with what bytes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Generic, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from ninja import Field, Path, Schema
from ninja.security import HttpBearer
from pydantic import BaseModel

from matchmaking.models import Machine, Pool, User
from matchmaking.models.accounts import MAX_USERNAME
from matchmaking.models.files import CHUNK_BYTES
from matchmaking.services.accounts.users import token_authenticate
from matchmaking.services.errors import NotFoundError, UnauthenticatedError
from matchmaking.services.machines.enrolment import machine_authenticate

MAX_PAGE = 10_000

Sha256 = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
Ad = dict[str, Any]
Caller = TypeVar("Caller")
Item = TypeVar("Item")
Row = TypeVar("Row", bound=Model)


class Request(HttpRequest, Generic[Caller]):
    auth: Caller


UserRequest = Request[User]


class UserToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return token_authenticate(token)


class MachineCredential(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Machine:
        if machine := machine_authenticate(token):
            return machine
        raise UnauthenticatedError("The machine's credential is not valid.")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: int | None = Field(description="`after` for the next page; null on the last")


class Paging(Schema):
    after: int = Field(0, ge=0, lt=2**63, description="`next` of the page before")
    limit: int = Field(1000, ge=1, le=MAX_PAGE)

    def cut(self, rows: QuerySet[Row]) -> tuple[list[Row], int | None]:
        """By key, not by offset, so that rows which come and go shift no other."""
        page = list(rows.filter(pk__gt=self.after).order_by("pk")[: self.limit + 1])
        return page[: self.limit], page[-2].pk if len(page) > self.limit else None

    def page(self, rows: QuerySet[Row], item_of: Callable[[Row], Item]) -> Page[Item]:
        found, following = self.cut(rows)
        return Page(items=[item_of(row) for row in found], next=following)

    def page_of(self, items: Sequence[Item]) -> Page[Item]:
        """For a short list that is no table, by position."""
        end = self.after + self.limit
        return Page(items=list(items[self.after : end]), next=end if end < len(items) else None)


class AdPage(Schema):
    items: list[Ad]
    next: int | None


def pool_named(name: str) -> Pool:
    pool = None if "\0" in name else Pool.objects.filter(name=name).first()
    if pool is None:
        known = ", ".join(Pool.objects.values_list("name", flat=True))
        raise NotFoundError(f"There is no pool named {name!r}. The pools are: {known}.")
    return pool


def user_named(name: str) -> User:
    user = User.objects.filter(username=name).first() if name.isprintable() else None
    if user is None:
        raise NotFoundError(f"There is no user {name[:MAX_USERNAME]!r}.")
    return user


def body_chunks(request: HttpRequest) -> Iterator[bytes]:
    return iter(lambda: request.read(CHUNK_BYTES), b"")


def body_size(request: HttpRequest) -> int:
    return int(request.headers.get("Content-Length") or 0)
