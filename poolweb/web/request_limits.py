"""Refuses a request by its head alone, before the CSRF check would store its whole body."""

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.urls import Resolver404, resolve

from matchmaking.formats.ads.dump import MAX_IMPORT_BYTES
from matchmaking.models import Machine, User
from matchmaking.services.errors import InvalidError, ServiceError, TooLargeError
from matchmaking.services.submit.uploads import storage_quota
from poolweb.web.proxies import Handler
from poolweb.web.refusals import is_api, refusal_of
from poolweb.web.turn_gate import CALLER

MAX_STRANGER_BYTES = 64 * 1024
MAX_BODY_BYTES = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
MAX_FIELDS = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
JOIN_PATH = "/api/agent/join"
PAGES_WITH_INPUT_FILES = ("submit", "submit-review", "submit-in-step")


def request_limits(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        try:
            _require_sound_address(request)
            _require_bounded_body(request)
        except ServiceError as error:
            return refusal_of(request, error)
        response = get_response(request)
        caller = getattr(request, "auth", None) if is_api(request) else _page_user(request)
        if isinstance(caller, User | Machine) and "asgi.scope" in request.META:
            request.META["asgi.scope"][CALLER] = type(caller), caller.pk
        return response

    return middleware


def _page_user(request: HttpRequest) -> object:
    """Only if the page has looked: the database may be down."""
    return getattr(request, "_cached_user", None)


def _require_sound_address(request: HttpRequest) -> None:
    if request.META.get("QUERY_STRING", "").count("&") >= MAX_FIELDS:
        raise InvalidError(f"An address may have at most {MAX_FIELDS:,} fields.")


def _require_bounded_body(request: HttpRequest) -> None:
    size = int(request.META.get("CONTENT_LENGTH") or 0)
    if size <= MAX_STRANGER_BYTES:
        return
    if request.path_info == JOIN_PATH or not (is_api(request) or request.user.is_authenticated):
        most = f"{MAX_STRANGER_BYTES // 1024} KiB"
        raise TooLargeError(f"You are not signed in, so a request may have at most {most}.")
    if size > MAX_BODY_BYTES and size > (limit := MAX_BODY_BYTES + _room_for_files(request)):
        raise TooLargeError(f"The request is too large: it may have {limit // 2**20:,} MiB.")


def _room_for_files(request: HttpRequest) -> float:
    if is_api(request):
        # These routes check the caller and the size themselves, before they read.
        path = request.path_info
        is_put = request.method == "PUT" and path.startswith(("/api/uploads/", "/api/agent/runs/"))
        return float("inf") if is_put or path == "/api/imports" else 0
    try:
        page = resolve(request.path_info).url_name
    except Resolver404:
        return 0
    assert isinstance(request.user, User)
    if page == "imports" and request.user.is_admin:
        return MAX_IMPORT_BYTES
    return storage_quota(request.user) if page in PAGES_WITH_INPUT_FILES else 0
