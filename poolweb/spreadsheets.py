from django.http import HttpResponse

from poolweb.downloads import attachment


def csv_download(text: str, name: str) -> HttpResponse:
    """Without a byte order mark, Excel misreads UTF-8."""
    headers = {"Content-Disposition": attachment(name)}
    return HttpResponse(text.encode("utf-8-sig"), "text/csv; charset=utf-8", headers=headers)
