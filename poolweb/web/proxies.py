"""Believes what a proxy says of a request only if POOLWEB_TRUSTED_PROXIES lists that proxy."""

from collections.abc import Callable
from http import HTTPStatus
from ipaddress import IPv4Address, IPv6Address, ip_address

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase

Handler = Callable[[HttpRequest], HttpResponseBase]

VIA_TRUSTED_PROXY = "POOLWEB_VIA_TRUSTED_PROXY"
MAX_HOPS = 10


def real_client(get_response: Handler) -> Handler:
    """Makes REMOTE_ADDR and the scheme the client's, and sets META[VIA_TRUSTED_PROXY]."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        meta = request.META
        peer = _address(meta.get("REMOTE_ADDR", ""))
        meta[VIA_TRUSTED_PROXY] = peer is not None and _is_trusted(peer)
        if meta[VIA_TRUSTED_PROXY]:
            meta["REMOTE_ADDR"] = str(_client(meta.get("HTTP_X_FORWARDED_FOR", "")) or peer)
            if meta.get("HTTP_X_FORWARDED_PROTO") in ("http", "https"):
                meta["wsgi.url_scheme"] = meta["HTTP_X_FORWARDED_PROTO"]
        response = get_response(request)
        return _loop_explained(request) if _would_loop(request, response) else response

    return middleware


def _would_loop(request: HttpRequest, response: HttpResponseBase) -> bool:
    """Whether a proxy that we do not trust is being sent back to itself."""
    return (
        response.status_code == HTTPStatus.MOVED_PERMANENTLY
        and settings.SECURE_SSL_REDIRECT
        and not request.is_secure()
        and request.headers.get("X-Forwarded-Proto") == "https"
    )


def _loop_explained(request: HttpRequest) -> HttpResponse:
    sentence = f"POOLWEB_TRUSTED_PROXIES does not list {request.META['REMOTE_ADDR']}.\n"
    return HttpResponse(sentence, "text/plain", status=HTTPStatus.BAD_REQUEST)


def client_address(peer: str, forwarded_for: str) -> str:
    """The same answer, for what comes before Django."""
    address = _address(peer)
    return str((address and _is_trusted(address) and _client(forwarded_for)) or peer)


def _client(forwarded_for: str) -> IPv4Address | IPv6Address | None:
    """Each proxy appends its peer, so all to the left of the first stranger is hearsay."""
    client = None
    for hop in reversed(forwarded_for.split(",")[-MAX_HOPS:]):
        address = _address(hop)
        if address is None:
            break
        client = address
        if not _is_trusted(client):
            break
    return client


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _is_trusted(address: IPv4Address | IPv6Address) -> bool:
    return any(address in network for network in settings.TRUSTED_PROXIES)
