import os
import re
import runpy
import secrets
import socket
import subprocess
import sys
from ipaddress import ip_network
from pathlib import Path

import click
import psycopg
import pytest
import redis
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse

from matchmaking.services.errors import ConflictError
from matchmaking.services.installation import data_folder_claim
from poolweb.cli.startup import require_broker
from poolweb.config import environment
from poolweb.config import sign_in as sign_in_settings
from poolweb.web.proxies import VIA_TRUSTED_PROXY, real_client
from tests.support.backends import Redis
from tests.support.servers import POOLWEB

PRODUCTION = {"POOLWEB_PUBLIC_URL": "https://pool.test", "POOLWEB_TRUSTED_PROXIES": "127.0.0.1"}


@pytest.fixture
def load(monkeypatch, tmp_path):
    def load(**variables):
        for name, value in ({"POOLWEB_DATA_DIR": str(tmp_path)} | variables).items():
            monkeypatch.setenv(name, value)
        return runpy.run_path("poolweb/settings.py")

    return load


def run(*command, **variables):
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "poolweb.settings"} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("DATABASE_URL", "mysql://u:hunter2@h/d", "must start with"),
        ("DATABASE_URL", "postgresql://u:hunter2@h", "HOST/NAME"),
        ("DATABASE_URL", "postgresql://u:hunter2/x@h/d", "percent-encode"),
        ("DATABASE_URL", "postgresql://u:12/hunter2@h/d", "percent-encode"),
        ("DATABASE_URL", "postgresql://u:12?hunter2@h/d", "percent-encode"),
        ("DATABASE_URL", "postgresql://u:hunter2@h:99999/d", "port"),
        ("REDIS_URL", "redis://:hunter2@", "HOST"),
        ("REDIS_URL", "redis://:hunter2@h/zero", "NUMBER"),
        ("REDIS_URL", "redis://:hunter2#@h", "percent-encode"),
        ("POOLWEB_PUBLIC_URL", "pool.test", "must start with"),
        ("POOLWEB_PUBLIC_URL", "https://", "a host"),
        ("POOLWEB_PUBLIC_URL", "https://[", "valid URL"),
        ("POOLWEB_PUBLIC_URL", "https://pool.test/pool", "under a path"),
        ("POOLWEB_PUBLIC_URL", "https://u:hunter2@pool.test", "no more"),
        ("POOLWEB_ALLOWED_HOSTS", "a.test, b.test:8000", "no scheme or port"),
        ("POOLWEB_TRUSTED_PROXIES", "nginx", "addresses"),
        ("POOLWEB_TRUSTED_PROXIES", "0.0.0.0/0", "everyone"),
        ("POOLWEB_HSTS_SECONDS", "-1", "whole number"),
        ("POOLWEB_DEBUG", "true", "1 or 0"),
        ("POOLWEB_SECRET_KEY", "hunter2", "too weak"),
        ("POOLWEB_SECRET_KEY", "ab" * 40, "too weak"),
        ("POOLWEB_MAIL_URL", "smtp://u:hunter2@h", "in the clear"),
        ("POOLWEB_DATA_DIR", f"{__file__}/data", "Not a directory"),
        ("POOLWEB_PUBLIC_URI", "hunter2", "Did you mean POOLWEB_PUBLIC_URL?"),
        ("POOLWEB_DATABASE_URL", "hunter2", "Did you mean DATABASE_URL?"),
        ("POOLWEB_ZZZ", "hunter2", "Unset it"),
    ],
)
def test_a_wrong_setting_is_named_in_one_line_without_its_secret(load, name, value, said):
    with pytest.raises(ImproperlyConfigured) as refusal:
        load(**{name: value})
    message = str(refusal.value)
    assert name in message
    assert said in message
    assert not re.search("hunter2|\n", message)


def test_a_web_server_behind_tls_must_know_its_proxy(load):
    with pytest.raises(ImproperlyConfigured, match="POOLWEB_TRUSTED_PROXIES"):
        load(POOLWEB_PUBLIC_URL="https://pool.test", POOLWEB_ROLE="web")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has this timeout")
@pytest.mark.parametrize("role", ["web", "worker", ""])
def test_a_connection_gives_up_a_silent_database_host_after_30_seconds(load, postgres, role):
    url = postgres.url("postgres")
    options = load(DATABASE_URL=url, POOLWEB_ROLE=role)["DATABASES"]["default"]["OPTIONS"]
    options.pop("pool", None)
    with psycopg.connect(url, **options) as kept, socket.socket(fileno=os.dup(kept.fileno())) as it:
        assert it.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 30_000
        # One that only waits, for an answer or the bell, has no data out to be unanswered.
        assert it.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        probing = (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
        idle, interval, count = (it.getsockopt(socket.IPPROTO_TCP, each) for each in probing)
        assert idle + interval * count == 30


def test_an_emptied_key_file_is_refused(load, tmp_path):
    (tmp_path / "secret-key").write_text("")
    with pytest.raises(ImproperlyConfigured, match="secret-key is too weak"):
        load()


def test_the_public_url_is_read_as_a_browser_would_send_it(load):
    found = load(POOLWEB_PUBLIC_URL="https://Pool.Test:443/")
    assert found["CSRF_TRUSTED_ORIGINS"] == ["https://pool.test"]
    assert "[fd00::1]" in load(POOLWEB_PUBLIC_URL="http://[fd00::1]:8000")["ALLOWED_HOSTS"]


def test_every_variable_in_the_source_is_known():
    source = "".join(path.read_text() for path in Path("poolweb").rglob("*.py"))
    known = environment.SERVER_VARIABLES + environment.CLIENT_VARIABLES + sign_in_settings.VARIABLES
    assert set(re.findall(r"\bPOOLWEB_[A-Z_]+", source)) - set(known) == {VIA_TRUSTED_PROXY}


def test_a_production_setup_passes_the_deployment_check():
    check = [sys.executable, "manage.py", "check", "--deploy", "--fail-level=WARNING"]
    done = run(*check, **PRODUCTION)
    assert done.stdout == "System check identified no issues (0 silenced).\n", done.stderr


def test_manage_stops_with_one_line():
    done = run(sys.executable, "manage.py", "check", POOLWEB_DEBUG="yes")
    assert (done.returncode, done.stderr) == (1, "Error: POOLWEB_DEBUG must be 1 or 0\n")


def test_a_wrong_database_password_stops_a_command_with_one_line(postgres):
    url = postgres.url("postgres").replace(postgres.password, "hunter2")
    done = run(POOLWEB, "up", "--port=0", DATABASE_URL=url)
    assert done.returncode == 1
    assert re.fullmatch("Error: .*DATABASE_URL.*password authentication failed.*\n", done.stderr)
    assert "hunter2" not in done.stderr


@pytest.mark.skipif(not Redis.program(), reason="Redis is not installed")
def test_a_redis_that_refuses_stops_start_up_but_one_that_is_down_does_not(monkeypatch, capsys):
    broker = Redis()
    monkeypatch.setenv("REDIS_URL", f"redis://:hunter2@127.0.0.1:{broker.port}")
    broker.start()
    try:
        redis.Redis.from_url(broker.url).config_set("requirepass", secrets.token_hex(8))
        with pytest.raises(click.ClickException, match="password in REDIS_URL"):
            require_broker()
    finally:
        broker.stop()
    require_broker()
    assert "REDIS_URL does not answer yet" in capsys.readouterr().err


def test_a_database_keeps_to_its_first_data_folder(db):
    data_folder_claim(mark="first")
    data_folder_claim(mark="first")
    with pytest.raises(ConflictError, match=r"POOLWEB_DATA_DIR .* write first into"):
        data_folder_claim(mark="second")


@pytest.mark.parametrize(
    ("peer", "forwarded", "client", "is_trusted"),
    [
        ("192.0.2.9", "198.51.100.1", "192.0.2.9", False),
        ("127.0.0.1", "198.51.100.1", "127.0.0.1", False),
        ("10.0.0.1", "198.51.100.1", "198.51.100.1", True),
        ("::ffff:10.0.0.1", "198.51.100.1", "198.51.100.1", True),
        ("10.0.0.1", "203.0.113.7, 198.51.100.1, 10.0.0.2", "198.51.100.1", True),
        ("10.0.0.1", "198.51.100.1, nonsense", "10.0.0.1", True),
        ("10.0.0.1", "", "10.0.0.1", True),
    ],
)
def test_only_listed_proxies_are_believed(rf, settings, peer, forwarded, client, is_trusted):
    settings.TRUSTED_PROXIES = [ip_network("10.0.0.0/24")]
    headers = {"X-Forwarded-For": forwarded, "X-Forwarded-Proto": "https"}
    request = rf.get("/", REMOTE_ADDR=peer, headers=headers)
    real_client(lambda _: HttpResponse())(request)
    assert request.META["REMOTE_ADDR"] == client
    assert request.META[VIA_TRUSTED_PROXY] is request.is_secure() is is_trusted


def test_pages_go_to_https_and_an_unlisted_proxy_is_told_so(db, client, settings):
    settings.SECURE_SSL_REDIRECT, settings.SECURE_SSL_HOST = True, "pool.test"
    settings.TRUSTED_PROXIES = [ip_network("10.0.0.1")]
    proxied = {"headers": {"X-Forwarded-Proto": "https"}}
    assert client.get("/").url == "https://pool.test/"
    assert client.get("/healthz").status_code == 200
    assert "does not list 127.0.0.1" in client.get("/", **proxied).text
    assert (
        "max-age" in client.get("/", REMOTE_ADDR="10.0.0.1", **proxied)["Strict-Transport-Security"]
    )
