"""Signing in on the word of a trusted proxy, which names the user in a header."""

from django.conf import settings
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponseBase

from matchmaking.services.accounts.identities import Visitor
from matchmaking.services.secrets import digest
from poolweb.web.proxies import VIA_TRUSTED_PROXY, Handler

ISSUER = "proxy"
SESSION_KEY = "proxy_said"


def from_proxy(request: HttpRequest) -> Visitor | None:
    name = _header(request, settings.SIGN_ON.user_header)
    if not name:
        return None
    groups = (each.strip() for each in _header(request, settings.SIGN_ON.groups_header).split(","))
    subject = name.lower() if name.isascii() else name
    return Visitor(ISSUER, subject, name, groups=frozenset(filter(None, groups)))


def _header(request: HttpRequest, name: str) -> str:
    is_believed = name and request.META[VIA_TRUSTED_PROXY]
    return request.headers.get(name, "").strip() if is_believed else ""


def session_follows_proxy(get_response: Handler) -> Handler:
    """A session lasts while the proxy says what it said at sign-in, even if that was nothing."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.user.is_authenticated and request.session.get(SESSION_KEY, "") != said(request):
            logout(request)
        return get_response(request)

    return middleware


def said(request: HttpRequest) -> str:
    visitor = from_proxy(request)
    return digest(ascii((visitor.subject, sorted(visitor.groups)))) if visitor else ""
