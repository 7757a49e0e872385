"""What holds for every page: sign-in, browser policy, the reader's time zone, and refusals."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django.utils.deprecation import MiddlewareMixin

from matchmaking.services.errors import ServiceError
from poolweb.api.errors import in_error_format
from poolweb.pages.common import is_htmx
from poolweb.web.proxies import Handler
from poolweb.web.refusals import is_api, refusal_of, wants_json

CONTENT_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
# Swagger UI draws with style attributes and data: images. It needs no inline script.
API_DOCS_POLICY = f"{CONTENT_POLICY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
TIME_ZONE_COOKIE = "poolweb_zone"  # set by static/early.js


def page_headers(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if is_api(request):
            in_error_format(request, response)
        policy = API_DOCS_POLICY if request.path_info == "/api/docs" else CONTENT_POLICY
        response.setdefault("Content-Security-Policy", policy)
        patch_vary_headers(response, ["HX-Request"])
        # Pages show secrets and output, which Back must not bring up after signing out.
        add_never_cache_headers(response)
        return response

    return middleware


def reader_time_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with timezone.override(_zone(request.COOKIES.get(TIME_ZONE_COOKIE, "UTC"))):
            return get_response(request)

    return middleware


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name[:64])
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return UTC


class SignInRequired(LoginRequiredMiddleware):
    """For all views but those marked `login_not_required`. The API checks its own tokens."""

    def process_view(
        self,
        request: HttpRequest,
        view_func: Callable[..., HttpResponseBase],
        view_args: tuple[Any, ...],
        view_kwargs: dict[Any, Any],
    ) -> HttpResponseBase | None:
        if is_api(request):
            return None
        refusal = super().process_view(request, view_func, view_args, view_kwargs)
        # A script would follow a redirect, and put the sign-in form into the middle of a page.
        if refusal is not None and (wants_json(request) or is_htmx(request)):
            expired = {"error": "Your sign-in has expired."}
            return JsonResponse(expired, status=HTTPStatus.UNAUTHORIZED)
        if refusal is not None and request.method == "POST":
            messages.warning(request, "Your sign-in had expired, so nothing was changed.")
            return redirect_to_login(_referring_path(request))
        return refusal


def _referring_path(request: HttpRequest) -> str:
    """A button's own URL has no page to come back to."""
    try:
        return urlsplit(request.headers.get("Referer", "")).path or "/"
    except ValueError:
        return "/"


class RefusalPages(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return refusal_of(request, error) if isinstance(error, ServiceError) else None
