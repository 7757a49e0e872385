import gc
import shutil
import signal

import pytest
from django.conf import settings
from django.db.models import DateTimeField
from django.utils import timezone
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import expect, sync_playwright

from matchmaking.models import Pool, User
from tests.support.backends import Redis
from tests.support.clock import steady_clock
from tests.support.pool import Node
from tests.support.servers import SeparateServer, UpServer
from tests.support.waiting import PATIENCE_SECONDS

# The first is Chromium without its windows, and the cheapest.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# No page lives long enough to repay optimising its scripts, or collecting their garbage often.
THRIFTY = ["--disable-gpu", "--js-flags=--no-opt --no-maglev --min-semi-space-size=64"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="a skipped test fails")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would every command that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    hypothesis_settings.register_profile(
        "untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    hypothesis_settings.load_profile("untimed")


def pytest_itemcollected(item):
    if item.nodeid.startswith("tests/htcondor/"):
        item.add_marker("htcondor")


def pytest_collection_finish():
    gc.freeze()  # What is loaded by now stays, and need not be searched for garbage again.


def pytest_report_header():
    return f"database: {settings.DATABASES['default']['ENGINE'].rpartition('.')[2]}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def postgres():
    if settings.TEST_POSTGRES is None:
        pytest.skip("PostgreSQL is not installed (no initdb found)")
    settings.TEST_POSTGRES.start()
    yield settings.TEST_POSTGRES
    settings.TEST_POSTGRES.stop()


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    if "postgresql" in settings.DATABASES["default"]["ENGINE"]:
        request.getfixturevalue("postgres")


@pytest.fixture
def clock():
    """Else, in a test that takes long, machines go silent and the worker seems to be down."""
    with steady_clock() as clock:
        yield clock


@pytest.fixture
def db(db):
    """With a pool as if just made: its age and its caches would depend on earlier tests."""
    fields = [each for each in Pool._meta.fields if isinstance(each, DateTimeField)]
    Pool.objects.update(**{each.name: timezone.now() for each in fields if not each.null})


@pytest.fixture
def pool(db):
    Pool.objects.update(ticked_at=timezone.now())  # as if a worker were up
    return Pool.objects.get()


@pytest.fixture
def admin(db):
    return User.objects.create_user("admin", password="correct horse", is_superuser=True)


@pytest.fixture
def ann(db):
    return User.objects.create_user("ann", password="correct horse")


@pytest.fixture
def bob(db):
    return User.objects.create_user("bob", password="correct horse")


@pytest.fixture
def node(pool):
    return Node(pool, slots=2)


def running(server):
    try:
        server.start()
        yield server
    finally:
        server.stop()
    assert "Traceback" not in server.logs(), server.logs()


@pytest.fixture
def up_server(tmp_path):
    yield from running(UpServer(tmp_path / "up"))


@pytest.fixture
def new_up_server(tmp_path):
    """It makes its data folder and database itself."""
    yield from running(UpServer(tmp_path / "up", from_nothing=True))


@pytest.fixture
def separate_server(tmp_path, postgres):
    if not Redis.program():
        pytest.skip("Redis is not installed (no redis-server found)")
    yield from running(SeparateServer(tmp_path / "separate", postgres))


@pytest.fixture(params=["up_server", "separate_server"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def browser():
    """Not shared: while Playwright's event loop runs, Django refuses to query."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip("Chromium is not installed (none found on PATH)")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET + THRIFTY)


@pytest.fixture
def page(browser):
    return browser.new_page()
