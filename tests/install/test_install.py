"""poolweb as a stranger gets it: installed outside the checkout, with only what it declares."""

import re
import subprocess
import sys
import venv
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.servers import PLAIN, UpServer

pytestmark = pytest.mark.install

CHECKOUT = Path(__file__).parents[2]
PINNED = f"--constraint={CHECKOUT / 'requirements.txt'}"
PIP = [sys.executable, "-m", "pip"]
# Where each folder of the checkout is among the installed packages.
FOLDERS = {"matchmaking": ".", "poolweb": ".", "static": "poolweb", "templates": "poolweb"}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def use_as_a_newcomer(environment, folder):
    (packages,) = environment.glob("lib/*/site-packages")
    for name in run("git", "-C", CHECKOUT, "ls-files", *FOLDERS).splitlines():
        assert (packages / FOLDERS[name.partition("/")[0]] / name).is_file()

    server = UpServer(folder, from_nothing=True)
    server.program = str(environment / "bin" / "poolweb")
    try:
        server.start()
        assert str(environment) in " ".join(psutil.Process(server.processes["up"].pid).cmdline())
        server.submit_script("echo installed", "output = out.txt", wait=True)
        assert (server.work / "out.txt").read_text() == "installed\n"
        with httpx.Client(base_url=server.url, follow_redirects=True, **PLAIN) as browser:
            browser.timeout = 60
            read_every_page_of_the_menu(browser, server.admin_link)
            assert "installed" in browser.get("/pools/main/jobs/1.0/").text
    finally:
        server.stop()
    assert "Traceback" not in server.logs(), server.logs()


def read_every_page_of_the_menu(browser, link):
    home = browser.get(link).raise_for_status().text
    menu = re.search(r'<nav [^>]*aria-label="Main".*?</nav>', home, re.DOTALL)[0]
    paths, files = re.findall(r'href="(/[^"]*)"', menu), set()
    assert {"/pools/main/submit/", "/users/"} <= set(paths)
    for path in paths:
        files |= set(re.findall(r'"(/static/[^"]+)"', browser.get(path).raise_for_status().text))
    assert {".css", ".js"} <= {Path(each).suffix for each in files}
    for path in files:
        assert browser.get(path).raise_for_status().content


def test_a_wheel_and_an_install_from_git_each_run_a_pool(tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    there = f"--python={environment / 'bin' / 'python'}"

    run(*PIP, "wheel", "--no-deps", f"--wheel-dir={tmp_path}", CHECKOUT)
    # uv, since pip would take half a minute over the dependencies.
    run(sys.executable, "-m", "uv", "pip", "install", there, PINNED, *tmp_path.glob("*.whl"))
    use_as_a_newcomer(environment, tmp_path / "from-wheel")

    run(*PIP, there, "uninstall", "--yes", "poolweb")
    run(*PIP, there, "install", PINNED, "--no-compile", f"git+{CHECKOUT.as_uri()}")
    use_as_a_newcomer(environment, tmp_path / "from-git")
