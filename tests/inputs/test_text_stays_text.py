"""A user's text in headers, exported config, logs and terminals."""

import logging
import sys
from contextlib import contextmanager

import httpx
import pytest
from click.testing import CliRunner, _NamedTextIOWrapper
from django.conf import settings
from django.http import HttpResponse
from django.utils.module_loading import import_string

from matchmaking.formats.config.reader import read_config
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.macros import Macros
from matchmaking.services.accounts.users import token_create
from matchmaking.services.jobs.actions import job_hold
from poolweb.cli.main import main
from poolweb.downloads import attachment
from tests.support.api import bearing
from tests.support.pool import act, cycle, set_policy, submit

# Retitles the window, rings, clears the screen in two spellings, and writes right to left.
HOSTILE = "mark\x1b]0;x\x07\x1b[2J\x9b2J\u202e"


@pytest.mark.parametrize("name", ["a\n", "a\r\nSet-Cookie: x", 'a"; b="c', HOSTILE, "a\udc80"])
def test_a_downloads_name_stays_one_parameter_of_one_header(name):
    header = HttpResponse(headers={"Content-Disposition": attachment(name)})["Content-Disposition"]
    assert header.isascii()
    assert header.isprintable()
    assert header.replace('\\"', "").count('"') in (0, 2)


@pytest.mark.parametrize("text", ["a\nEVIL = 1", "a\rEVIL = 1", "a\\", "a\n@end\nEVIL = 1"])
def test_no_value_or_name_in_a_heading_adds_or_hides_a_setting(text):
    written = write_config({"A": text, "B": "2"}, f"The policy of {text}.")
    for reading in (written, written.replace("\r", "\n")):
        assert set(read_config(reading, "export", Macros({}), lambda *_: None).places) == {"a", "b"}


def test_a_logged_text_cannot_pass_for_a_record():
    forged = f"{HOSTILE}\n2026-01-01 ERROR django: forged"
    try:
        raise ValueError(forged)
    except ValueError:
        record = logging.makeLogRecord({"msg": forged, "exc_info": sys.exc_info()})
    formatter = import_string(settings.LOGGING["formatters"]["plain"]["class"])()
    first, *others = formatter.format(record).split("\n")
    assert all(line.startswith("  ") for line in others)
    assert (first + "".join(others)).isprintable()


@pytest.fixture
def on_a_terminal(admin, monkeypatch):
    """Runs a command against Django's test client, and returns all that it printed."""
    django = bearing(token_create(user=admin, name="test"))

    @contextmanager
    def stream(self, method, path, **options):
        request = self.build_request(method, path, **options)
        url = request.url.raw_path.decode()
        answer = django.generic(method, url, request.read(), "application/json")
        yield httpx.Response(answer.status_code, content=answer.getvalue(), request=request)

    monkeypatch.setattr(httpx.Client, "stream", stream)
    monkeypatch.setattr(_NamedTextIOWrapper, "isatty", lambda _: True, raising=False)
    env = {"POOLWEB_URL": "http://localhost", "POOLWEB_TOKEN": "unused"}
    return lambda *args: CliRunner().invoke(main, args, env=env, catch_exceptions=False).output


def test_commands_print_no_control_character_of_a_users(admin, ann, node, on_a_terminal):
    set_policy(admin, START=f'Cmd != "{HOSTILE}"')
    lines = [f"batch_name = {HOSTILE}", f"arguments = {HOSTILE}"]
    submit(ann, *lines)
    submit(ann, *lines, f'requirements = Name == "{HOSTILE}"', count=2)
    act(job_hold, ann, "2.1", reason=HOSTILE)
    cycle()
    node.report()
    node.end("1.0")
    cycle()
    for command in [
        ("q",),
        ("q", "--json"),
        ("q", "--constraint", f'"{HOSTILE}" +'),
        ("history",),
        ("why", "2.0"),
        ("why", "2.1"),
        ("why-idle", "slot1@node1"),
        ("policy", "show"),
        ("policy", "export"),
        ("eval", f'"{HOSTILE}"'),
        ("qedit", "2.0", f"{HOSTILE}=1"),
        ("drain", HOSTILE),
    ]:
        printed = on_a_terminal(*command)
        assert "mark" in printed, (command, printed)
        assert printed.replace("\n", "").isprintable(), (command, printed)
