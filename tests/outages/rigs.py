"""Networks, disks and jobs for tests of outages."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from tests.support.backends import Redis
from tests.support.servers import SeparateServer
from tests.support.waiting import wait_for

IDLE, RUNNING, COMPLETED = 1, 2, 4


def require(*tools):
    if os.geteuid() != 0 or not Redis.program() or not all(map(shutil.which, tools)):
        pytest.skip(f"It needs root, Redis and {', '.join(tools)}")


def run(command):
    subprocess.run(command.split(), check=True)


@contextmanager
def open_folder():
    """One that jobs' accounts can enter."""
    with tempfile.TemporaryDirectory(prefix="poolweb-outage-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@contextmanager
def small_disk(folder, megabytes=16):
    folder.mkdir(parents=True)
    run(f"mount -t tmpfs -o size={megabytes}m,mode=755 tmpfs {folder}")
    try:
        yield folder
    finally:
        run(f"umount --lazy {folder}")


def fill(disk):
    """Returns the file to remove."""
    filler = disk / "filler"
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(shutil.disk_usage(disk).total + 1))
    return filler


class Cable:
    """A network namespace, joined to ours by a veth pair."""

    def __init__(self):
        self.name = f"pw{secrets.token_hex(4)}"
        # A /30 in the range that is set aside for network tests.
        net, base = f"198.18.{secrets.randbelow(256)}", 4 * secrets.randbelow(64)
        self.near, self.far = f"{net}.{base + 1}", f"{net}.{base + 2}"
        # Unlike `ip netns exec`, this leaves the machine's /sys and mounts as they are.
        self.prefix = ["nsenter", f"--net=/run/netns/{self.name}"]

    def __enter__(self):
        name = self.name
        with ExitStack() as undo:
            run(f"ip netns add {name}")
            undo.callback(run, f"ip netns delete {name}")
            run(f"ip link add {name} type veth peer name far netns {name}")
            undo.callback(run, f"ip link delete {name}")
            run(f"ip address add {self.near}/30 dev {name}")
            run(f"ip link set {name} up")
            run(f"ip -n {name} address add {self.far}/30 dev far")
            self.mend()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def cut(self):
        run(f"ip -n {self.name} link set far down")

    def mend(self):
        run(f"ip -n {self.name} link set far up")


class Rig(SeparateServer):
    """Its jobs note the time in `records` ten times a second, until they are told to end."""

    def __init__(self, folder, *args, **options):
        super().__init__(folder, *args, **options)
        self.records = folder / "records"
        self.records.mkdir()
        self.records.chmod(0o777)
        for env in (self.env, self.agent_env):
            env["no_proxy"] = env["NO_PROXY"] = f"{self.host},127.0.0.1"

    def __enter__(self):
        try:
            self.start(agent=None)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def set_lease(self, seconds):
        edit = {"changes": {"JOB_DEFAULT_LEASE_DURATION": str(seconds)}, "confirmed": True}
        self.api("POST", "pools/main/policy", json=edit).raise_for_status()

    def submit_recorder(self, name, *lines, then="echo done"):
        """Returns the job's name."""
        script = self.records / f"{name}.sh"
        script.write_text(
            f"until [ -e {self.records}/{name}.end ]; do\n"
            f"  echo $$ $(cut -d' ' -f1 /proc/uptime) >> {self.records}/{name}; sleep 0.1\n"
            f"done\n{then}"
        )
        head = ["executable = /bin/sh", "transfer_executable = false", f"arguments = {script}"]
        text = "\n".join([*head, *lines, "queue"])
        queued = self.api("POST", "pools/main/submissions", json={"text": text})
        return f"{queued.raise_for_status().json()['cluster_id']}.0"

    def is_running(self, name):
        script = str(self.records / f"{name}.sh")
        return any(script in (it.info["cmdline"] or []) for it in psutil.process_iter(["cmdline"]))

    def lives(self, name):
        """The first and last sign of life of each of the job's runs."""
        path, times = self.records / name, {}
        for line in path.read_text().split("\n")[:-1] if path.exists() else ():
            pid, *at = line.split()
            times.setdefault(pid, []).extend(map(float, at))
        return [(each[0], each[-1]) for each in times.values() if each]

    def wait_for_runs(self, name, count=1):
        wait_for(lambda: len(self.lives(name)) >= count, f"run {count} of {name}")

    def finish(self, name):
        (self.records / f"{name}.end").touch()

    def wait_for_status(self, job, status):
        wait_for(lambda: self.job(job)["JobStatus"] == status, f"{job} to have status {status}")
        return self.job(job)

    def sql(self, statement):
        with psycopg.connect(self.env["DATABASE_URL"], autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def signed_in(self):
        browser = httpx.Client(
            base_url=self.url, trust_env=False, follow_redirects=True, timeout=60
        )
        browser.get(self.admin_link)
        token = {"csrfmiddlewaretoken": browser.cookies.get("poolweb_csrf", "")}
        if "poolweb_session" not in browser.cookies:
            browser.post(self.admin_link, data=token)
        return browser
