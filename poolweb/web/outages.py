"""A database that is away and a disk that is full get a plain answer, wherever they strike."""

import errno
import logging
import sys
from http import HTTPStatus

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from matchmaking.services.disk_room import DiskFullError
from poolweb.web.refusals import wants_json

DATABASE_AWAY = (
    "The server cannot use its database just now. Running jobs carry on. Try again shortly."
)


def server_error(request: HttpRequest) -> HttpResponse:
    """Django's handler500, which also sees what middleware raises."""
    outage = _outage(sys.exception())
    if outage is None:
        return defaults.server_error(request)
    status, sentence = outage
    if wants_json(request):
        return JsonResponse({"error": sentence}, status=status)
    # Without the request, whose user would be read from the database.
    page = render_to_string("refusal.html", {"heading": status.phrase, "sentence": sentence})
    return HttpResponse(page, status=status)


def _outage(error: BaseException | None) -> tuple[HTTPStatus, str] | None:
    if isinstance(error, OperationalError | InterfaceError):
        return HTTPStatus.SERVICE_UNAVAILABLE, DATABASE_AWAY
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return HTTPStatus.INSUFFICIENT_STORAGE, str(DiskFullError())
    return None


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and _outage(error := record.exc_info[1]):
        record.msg, record.args = "%s: %s", (record.getMessage(), error)
        record.exc_info = None
    return True


logging.getLogger("django.request").addFilter(_without_traceback)
