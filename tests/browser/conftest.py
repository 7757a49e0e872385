import pytest

from tests.browser.in_process import Site
from tests.pages.reading import as_user


@pytest.fixture
def site(admin, monkeypatch):
    """Signed in as the admin. Ask for it after the fixtures that make rows, and before `page`."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    return Site(as_user(admin, raise_request_exception=False))
