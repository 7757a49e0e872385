"""Sending a file, in such a way that no browser shows it as a page."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from matchmaking.models.files import CHUNK_BYTES
from matchmaking.services.errors import NotFoundError

BINARY = "application/octet-stream"
MAX_NAME_LENGTH = 255


def attachment(name: str) -> str:
    """A Content-Disposition. Django would leave a final line break in, and then refuse it."""
    plain = "".join(each if each.isprintable() else "_" for each in name[:MAX_NAME_LENGTH])
    return content_disposition_header(True, plain) or ""


def download(path: Path, name: str, offset: int = 0) -> StreamingHttpResponse:
    """A stream may grow meanwhile, so only the bytes that it has now are sent."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        raise NotFoundError("The file is no longer on the server.") from None
    length = max(0, os.fstat(file.fileno()).st_size - offset)
    headers = {
        "Content-Length": str(length),
        "Content-Disposition": attachment(name),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    return StreamingHttpResponse(_chunks(file, offset, length), BINARY, headers=headers)


def csv_download(text: str, name: str) -> HttpResponse:
    """Without a byte order mark, Excel misreads UTF-8."""
    headers = {"Content-Disposition": attachment(name)}
    return HttpResponse(text.encode("utf-8-sig"), "text/csv; charset=utf-8", headers=headers)


def _chunks(file: BinaryIO, offset: int, length: int) -> Iterator[bytes]:
    with file:
        file.seek(offset)
        while chunk := file.read(min(length, CHUNK_BYTES)):
            length -= len(chunk)
            yield chunk
