"""What the pages share: the reader, the pool, paging, refreshing, and refusals in forms."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

from django import forms
from django.conf import settings
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django_htmx.http import HttpResponseClientRedirect

from matchmaking.models import Machine, Pool, User
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from matchmaking.services.machines.names import machine_named

PAGE_SIZE = 50

Row = TypeVar("Row", bound=Model)
View = Callable[..., HttpResponseBase]


class Request(HttpRequest):
    """The middleware has turned strangers away."""

    user: User


def pool_page(view: View) -> View:
    """Hands the view the pool that its URL names."""

    @wraps(view)
    def with_pool(request: Request, pool: str, **parts: object) -> HttpResponseBase:
        found = Pool.objects.filter(name=pool).first()
        if found is None:
            raise NotFoundError(f"There is no pool named {pool}.")
        return view(request, found, **parts)

    return with_pool


def chosen_machine(request: HttpRequest, pool: Pool) -> Machine | None:
    """The one in `?machine=`. None stands for the whole pool."""
    name = request.GET.get("machine", "").strip()
    return machine_named(pool, name) if name else None


def redirect_page(request: HttpRequest, url: str) -> HttpResponse:
    """The whole page, also where HTMX sent the form."""
    return HttpResponseClientRedirect(url) if is_htmx(request) else HttpResponseRedirect(url)


def is_htmx(request: HttpRequest) -> bool:
    return bool(getattr(request, "htmx", False))


def live_frame(request: HttpRequest) -> dict[str, str]:
    """A template that extends `live_frame` answers a refresh with only its `live` block."""
    return {"live_frame": "fragment.html" if is_htmx(request) else "live.html"}


def paged(request: HttpRequest, rows: QuerySet[Row], size: int = PAGE_SIZE) -> Page[Row]:
    """A page that has emptied since the reader opened it gives way to the last one."""
    return Paginator(rows, size).get_page(request.GET.get("page"))


def filters_of(form: forms.Form) -> dict[str, Any]:
    """The values of a form that was filled from the URL."""
    for name, errors in form.errors.items():
        raise InvalidError(f"The filter {name} in this address is wrong. {errors[0]}")
    return form.cleaned_data


@contextmanager
def refusals_shown_in(form: forms.Form) -> Iterator[None]:
    """Ends the block with a service's refusal beside the field to blame, or above the form."""
    try:
        yield
    except InvalidError as error:
        form.add_error(error.field if error.field in form.fields else None, str(error))
    except (ConflictError, TooLargeError) as error:
        form.add_error(None, str(error))


def fingerprint_of(*reviewed: object) -> str:
    """A review's button carries it, so that what is applied is what was shown."""
    return hashlib.sha256(ascii(reviewed).encode()).hexdigest()


def public_url(request: HttpRequest, path: str = "") -> str:
    """An address to hand to someone else, who may not reach the server as this reader does."""
    return (settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")) + path


def shown_once(request: HttpRequest, template: str, secret: str, **context: object) -> HttpResponse:
    """A secret is stored only as a digest, so it cannot wait for a redirect."""
    return render(request, f"secrets/{template}.html", {"secret": secret, **context})
