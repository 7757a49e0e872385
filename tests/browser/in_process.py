"""A browser whose requests Django's test client answers: no server, and the test's own rows."""

from urllib.parse import urlsplit

from django.contrib.staticfiles import finders
from django.db import connections

ORIGIN = "http://localhost"


class Site:
    """Make it before the browser starts, and set DJANGO_ALLOW_ASYNC_UNSAFE."""

    def __init__(self, client):
        self.client = client
        self.connection = connections["default"]

    def serve(self, context):
        self.share_connection()
        context.route("**/*", self._answer)

    def share_connection(self):
        """Under Playwright's event loop, Django would open one outside the test's transaction."""
        connections["default"] = self.connection

    def _answer(self, route, request):
        assert request.url.startswith(f"{ORIGIN}/"), f"A page asked another site: {request.url}"
        url = urlsplit(request.url)
        if url.path.startswith("/static/") and (file := finders.find(url.path[len("/static/") :])):
            route.fulfill(path=file)
            return
        self.share_connection()
        headers = request.all_headers()
        for cookie in filter(None, headers.pop("cookie", "").split("; ")):
            name, _, value = cookie.partition("=")
            self.client.cookies[name] = value
        response = self.client.generic(
            request.method,
            f"{url.path}?{url.query}",
            request.post_data_buffer or b"",
            headers.pop("content-type", ""),
            headers=headers,
        )
        route.fulfill(
            status=response.status_code, headers=dict(response.headers), body=response.getvalue()
        )
