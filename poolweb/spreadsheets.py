from django.http import HttpResponse
from django.utils.http import content_disposition_header


def csv_download(text: str, name: str) -> HttpResponse:
    """Without a byte order mark, Excel misreads UTF-8."""
    headers = {"Content-Disposition": content_disposition_header(True, name) or ""}
    return HttpResponse(text.encode("utf-8-sig"), "text/csv; charset=utf-8", headers=headers)
