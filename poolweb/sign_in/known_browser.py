"""A signed cookie that marks a browser in which someone has signed in. It signs nobody in."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from matchmaking.models import User
from matchmaking.services.secrets import new_secret

COOKIE = "poolweb_known"
LIFE = timedelta(days=365)


def known_browser(request: HttpRequest, username: str | None = None) -> str:
    """The browser's mark, if it has one: for that user, or for anyone."""
    mark = request.get_signed_cookie(COOKIE, default="", max_age=LIFE) or ""
    return mark if username in (None, mark.partition("/")[0]) else ""


def remember_browser(request: HttpRequest, response: HttpResponse, user: User) -> None:
    response.set_signed_cookie(
        COOKIE,
        known_browser(request, user.username) or f"{user.username}/{new_secret()}",
        max_age=LIFE,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Lax",
    )
