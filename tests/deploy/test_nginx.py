"""deploy/nginx.conf in front of a real server, on loopback, with a self-signed certificate."""

import hashlib
import os
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import httpx
import pytest

from tests.support.backends import Redis, free_port, is_listening, kill_family
from tests.support.servers import SeparateServer
from tests.support.waiting import wait_for

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(
        not (shutil.which("nginx") and Redis.program()), reason="nginx or Redis is not installed"
    ),
]
PASSWORD = """
from matchmaking.models import User
User.objects.create_user("ann", password="correct horse")
"""


def start_nginx(folder, port, upstream):
    certify = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    certify += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem"]
    subprocess.run([*certify, "-out", "certificate.pem"], cwd=folder, check=True)
    site = Path("deploy/nginx.conf").read_text()
    for old, new in {
        "listen 80;": f"listen 127.0.0.1:{free_port()};",
        "listen 443 ": f"listen 127.0.0.1:{port} ",
        "http://127.0.0.1:8000": upstream,
        "/etc/poolweb/tls": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        site = site.replace(old, new)
    kinds = ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    temporary = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    top = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    top += f" user {folder.owner()} {folder.group()};"
    (folder / "nginx.conf").write_text(f"{top} http {{ access_log off; {temporary}\n{site}}}")
    return subprocess.Popen(["nginx", "-c", folder / "nginx.conf", "-e", folder / "errors"])


def test_people_commands_and_agents_work_through_it(tmp_path, postgres):
    server, port = SeparateServer(tmp_path / "server", postgres), free_port()
    public, authority = f"https://127.0.0.1:{port}", str(tmp_path / "certificate.pem")
    server.env |= {"POOLWEB_PUBLIC_URL": public, "POOLWEB_TRUSTED_PROXIES": "127.0.0.1"}
    server.env |= {"POOLWEB_PROXY_USER_HEADER": "X-Remote-User", "POOLWEB_SSO_ANYONE_JOINS": "1"}
    nginx = start_nginx(tmp_path, port, server.url)
    try:
        wait_for(lambda: is_listening(port), "nginx")
        server.start(agent=None)
        server.manage(PASSWORD)
        trust = ssl.create_default_context(cafile=authority)
        with httpx.Client(base_url=public, verify=trust, trust_env=False, timeout=60) as browser:
            page = browser.get("/", headers={"X-Remote-User": "eve"}, follow_redirects=True)
            assert "sign-in" in page.url.path
            assert "max-age=15552000" in page.headers["Strict-Transport-Security"]
            form = {"username": "ann", "password": "correct horse"}
            form["csrfmiddlewaretoken"] = browser.cookies["poolweb_csrf"]
            foreign = browser.post(page.url, data=form, headers={"Origin": "https://other.test"})
            assert foreign.status_code == 403
            signed_in = browser.post(page.url, data=form, headers={"Origin": public})
            assert signed_in.status_code == 302
            assert all(cookie.secure for cookie in browser.cookies.jar)
            assert "sign-in" not in str(browser.get("/", follow_redirects=True).url)
            browser.get(server.admin_link.replace(server.url, public))

        untrusting = server.cli("q", env={"POOLWEB_URL": public}, check=False)
        assert "CERTIFICATE_VERIFY_FAILED" in untrusting.stderr
        through = {"POOLWEB_URL": public, "SSL_CERT_FILE": authority}
        server.agent_env |= through
        server.client_env |= through
        server.start_agent("node1")
        time.sleep(35)  # Nothing is awaited: a long poll must last its whole time undisturbed.
        content = os.urandom(2**20) * 200
        (server.work / "big").write_bytes(content)
        server.submit_script("sha256sum big; cp big back", "transfer_input_files = big", wait=True)
        assert server.output("1.0").split()[0] == hashlib.sha256(content).hexdigest()
        assert (server.work / "back").read_bytes() == content
        assert "Cannot reach" not in (server.folder / "node1.log").read_text()
    finally:
        server.stop()
        kill_family(nginx)
    log = (tmp_path / "poolweb.log").read_text()
    assert '"GET /api/agent/" 204' in log
    assert "/link/" not in log
    assert "timed out" not in (tmp_path / "errors").read_text()
