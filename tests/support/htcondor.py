"""Real HTCondor daemons on loopback, from the chroot that `benchmarks/tools/refpool install` makes.

Two hosts, each with a master, a schedd and a startd; node1 also has the collector and the
negotiator. They accept only IDTOKENS. To keep one up while developing, run as root:

    python -m tests.support.htcondor
"""

import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests.support.backends import free_port

ROOT = Path(os.environ.get("REFPOOL_ROOT") or Path(tempfile.gettempdir(), "refpool"))
DOMAIN = "example.org"
NODES = ("node1", "node2")
HOSTS = tuple(f"{node}.{DOMAIN}" for node in NODES)  # the names of the machines and the schedds
USERS = ("alice", "bob", "carol", "dave")
SERVICE = "poolweb"
PATIENCE_SECONDS = 120

BASE_CONFIG = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = {home}/{node}
LOCK = $(LOCAL_DIR)/lock
RUN = $(LOCAL_DIR)/run
LOCAL_CONFIG_FILE = $(LOCAL_DIR)/local_config
CONDOR_HOST = 127.0.0.1
COLLECTOR_HOST = 127.0.0.1:{port}
NETWORK_INTERFACE = 127.0.0.1
NETWORK_HOSTNAME = {node}.example.org
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
WANT_UDP_COMMAND_SOCKET = false
UID_DOMAIN = example.org
TRUST_DOMAIN = example.org
FILESYSTEM_DOMAIN = example.org
TRUST_UID_DOMAIN = true
CONDOR_VIEW_HOST =
CONDOR_DEVELOPERS = NONE
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
RUNBENCHMARKS = false
ENABLE_KERNEL_TUNING = false
STARTD_DETECT_GPUS = false
SINGULARITY =
DOCKER =
JAVA =
FILETRANSFER_PLUGINS = $(LIBEXEC)/curl_plugin
PREEN =

SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
SEC_PASSWORD_DIRECTORY = {home}/keys
SEC_TOKEN_POOL_SIGNING_KEY_FILE = {home}/keys/POOL
SEC_TOKEN_SYSTEM_DIRECTORY = {home}/tokens/root
ALLOW_READ = {everyone}
ALLOW_WRITE = {everyone}
ALLOW_DAEMON = condor@*
ALLOW_NEGOTIATOR = condor@*
ALLOW_ADMINISTRATOR = condor@*

NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_UPDATE_INTERVAL = 5
NEGOTIATOR_TIMEOUT = 3
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
UPDATE_INTERVAL = 5
POLLING_INTERVAL = 1
MASTER_BACKOFF_CONSTANT = 1
MASTER_BACKOFF_CEILING = 2
CLAIM_WORKLIFE = 0
NUM_CPUS = 2
MEMORY = 2048
"""
NODE_CONFIG = {
    "node1": """
DAEMON_LIST = MASTER, COLLECTOR, NEGOTIATOR, SCHEDD, STARTD
SHARED_PORT_PORT = {port}
SLOT_TYPE_1 = cpus=1
SLOT_TYPE_1_PARTITIONABLE = false
NUM_SLOTS_TYPE_1 = 2
""",
    "node2": """
DAEMON_LIST = MASTER, SCHEDD, STARTD
SHARED_PORT_PORT = 0
SLOT_TYPE_1 = 100%
SLOT_TYPE_1_PARTITIONABLE = true
NUM_SLOTS_TYPE_1 = 1
""",
}
# What docs/htcondor/connecting.md tells an admin to add.
SERVICE_CONFIG = """
ALLOW_READ = $(ALLOW_READ) poolweb@example.org
ALLOW_WRITE = $(ALLOW_WRITE) poolweb@example.org
ALLOW_ADMINISTRATOR = $(ALLOW_ADMINISTRATOR) poolweb@example.org
QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS) poolweb
QUEUE_SUPER_USER_MAY_IMPERSONATE = ^(alice|bob|carol|dave)$
ENABLE_RUNTIME_CONFIG = true
ENABLE_PERSISTENT_CONFIG = true
PERSISTENT_CONFIG_DIR = $(LOCAL_DIR)/persistent
STARTD.SETTABLE_ATTRS_ADMINISTRATOR = START, RANK
"""


def why_unavailable() -> str | None:
    if find_spec("htcondor2") is None:
        return "HTCondor's Python package is not installed (the extra `htcondor`)"
    if not (ROOT / "usr/sbin/condor_master").exists():
        return f"HTCondor is not installed in {ROOT} (run benchmarks/tools/refpool install)"
    if os.geteuid():
        return "HTCondor's daemons run in a chroot, which needs root"
    return None


class CondorPool:
    def __init__(self, config: str = "") -> None:
        self.home = f"/pools/test-{secrets.token_hex(4)}"  # as the daemons see it
        self.folder = ROOT / self.home.lstrip("/")
        self.work = self.folder / "work"  # where commands run; anyone may write there
        self.tools = self.folder / "tools"  # put it on a PATH to have condor_config_val
        self.port = free_port()
        self.collector = f"127.0.0.1:{self.port}"
        self._config, self._keepers = SERVICE_CONFIG + config, {}

    def start(self):
        self._make_files()
        self._make_tokens()
        self._start_node("node1")
        self.wait_for(lambda: self._names("-collector"), "the collector")
        self._start_node("node2")
        self.wait_for(lambda: len(self._names("-schedd")) == 2, "two schedds")
        for node in NODES:
            # A schedd heeds a super user only once it has a record of them.
            self.run("condor_rm", self.submit("hold = true", user=SERVICE, node=node), node=node)
        self.wait_for(lambda: len(self.slots()) == 3, "three slots")
        self.wait_for(lambda: self._names("-negotiator"), "the negotiator")

    def stop(self):
        """Each node is a PID namespace, which ends with its first process."""
        for keeper in self._keepers.values():
            with suppress(psutil.NoSuchProcess):
                for first in psutil.Process(keeper.pid).children():
                    first.kill()
            keeper.wait(PATIENCE_SECONDS)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def token(self):
        return self.token_of(SERVICE)

    def token_of(self, user):
        return (self.folder / "tokens" / user / "token").read_text().strip()

    def new_token(self, identity, *options):
        return self.run("condor_token_create", "-identity", identity, *options).strip()

    def run(self, *command, user="root", node="node1", stdin="", check=True):
        """What a command prints. Root is the pool's administrator."""
        done = subprocess.run(
            self._inside(command, user, node),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert not (check and done.returncode), f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def submit(self, lines="", *, user="alice", node="node1", count=1):
        """Jobs that sleep, unless `lines` say otherwise. Returns their cluster, as text."""
        text = (
            "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\n"
            f"request_memory = 64\nrequest_disk = 1024\n{lines}\nqueue {count}\n"
        )
        printed = self.run("condor_submit", "-terse", user=user, node=node, stdin=text)
        return printed.partition(".")[0]

    def jobs(self, *words, node="node1"):
        return json.loads(self.run("condor_q", "-allusers", "-json", *words, node=node) or "[]")

    def slots(self):
        return json.loads(self.run("condor_status", "-json") or "[]")

    def clear_queues(self):
        for node in NODES:
            self.run("condor_rm", "-all", node=node, check=False)
        self.wait_for(lambda: not any(self.jobs(node=node) for node in NODES), "empty queues")

    def wait_for(self, condition, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            assert time.monotonic() < deadline, f"Waited in vain for {what}.\n{self.logs()}"
            time.sleep(0.25)
        return found

    def logs(self):
        paths = sorted(self.folder.glob("*/log/*Log"))
        return "\n".join(f"== {path}\n{path.read_text(errors='replace')[-1500:]}" for path in paths)

    def daemon(self, name, node="node1"):
        """The process of "schedd", "startd", "collector" or "negotiator"."""
        for process in psutil.Process(self._keepers[node].pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(process.ppid()).name() == "condor_master" and (
                    process.name()[:15] == f"condor_{name}"[:15]
                ):
                    return process
        raise AssertionError(f"{node} has no {name}")

    @contextmanager
    def frozen(self, name, node="node1"):
        process = self.daemon(name, node)
        process.suspend()
        try:
            yield
        finally:
            process.resume()

    @contextmanager
    def configured(self, lines, node="node1"):
        """With further settings, which the daemons read a moment after each reconfig."""
        path = self.folder / node / "local_config"
        try:
            path.write_text(f"{self._config}\n{lines}\n")
            self.run("condor_reconfig", node=node)
            yield
        finally:
            path.write_text(self._config)
            self.run("condor_reconfig", node=node)

    def _names(self, kind):
        return self.run("condor_status", kind, "-af", "Name", check=False).split()

    def _make_files(self):
        for name in ("work", "keys", "tools"):
            (self.folder / name).mkdir(parents=True)
        self.work.chmod(0o1777)
        accounts = (ROOT / "etc/passwd").read_text() + f"{SERVICE}:x:1100:100::/:/bin/sh\n"
        (self.folder / "passwd").write_text(accounts)
        rows = [line.split(":") for line in accounts.splitlines()]
        self._ids = {row[0]: (int(row[2]), int(row[3])) for row in rows}
        everyone = " ".join(["condor@*", *(f"{user}@{DOMAIN}" for user in USERS)])
        for node in NODES:
            for name in ("log", "spool", "execute", "lock", "run", "persistent"):
                (self.folder / node / name).mkdir(parents=True)
                os.chown(self.folder / node / name, *self._ids["condor"])
            values = {"home": self.home, "node": node, "port": self.port, "everyone": everyone}
            config = (BASE_CONFIG + NODE_CONFIG[node]).format(**values)
            (self.folder / node / "condor_config").write_text(config)
            (self.folder / node / "local_config").write_text(self._config)
        libraries = [ROOT / "usr/lib", *ROOT.glob("usr/lib/*-linux-gnu"), ROOT / "usr/lib/condor"]
        loader = next(ROOT.glob("usr/lib/*-linux-gnu/ld-linux-*"))
        words = [loader, "--library-path", ":".join(map(str, libraries))]
        words.append(ROOT / "usr/bin/condor_config_val")
        wrapper = self.tools / "condor_config_val"
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
        wrapper.chmod(0o755)

    def _make_tokens(self):
        self._write_private(self.folder / "keys/POOL", secrets.token_hex(32), "root")
        for user in ("root", SERVICE, *USERS):
            token = self.new_token(f"{'condor' if user == 'root' else user}@{DOMAIN}")
            self._write_private(self.folder / "tokens" / user / "token", token + "\n", user)

    def _write_private(self, path, text, user):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o600)
        os.chown(path, *self._ids[user])

    def _start_node(self, node):
        """The kernel ends it if this process dies."""
        master = self._inside(["sh", "-c", "condor_master -f & wait"], "root", node)
        self._keepers[node] = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", "unshare", "--pid", "--kill-child", *master],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _inside(self, command, user, node):
        """The mounts are the command's own, so the chroot stays as it was installed."""
        script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
        return [
            *("unshare", f"--mount-proc={ROOT}/proc", "sh", "-c", script, "sh"),
            *(str(self.folder / "passwd"), str(ROOT / "etc/passwd")),
            *("chroot", "--userspec={}:{}".format(*self._ids[user]), str(ROOT)),
            *("env", "-i", "-C", f"{self.home}/work", "PATH=/usr/sbin:/usr/bin", f"USER={user}"),
            f"CONDOR_CONFIG={self.home}/{node}/condor_config",
            f"_CONDOR_SEC_TOKEN_DIRECTORY={self.home}/tokens/{user}",
            *command,
        ]


def keep_running():
    pool = CondorPool()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        pool.start()
        for user in ("root", SERVICE, *USERS):
            for node in NODES:
                script = pool.tools / f"{user}@{node}"
                script.write_text(
                    f'#!/bin/sh\nexec {shlex.join(pool._inside([], user, node))} "$@"\n'
                )
                script.chmod(0o755)
        print(f"Collector  {pool.collector}\nToken      {pool.folder}/tokens/{SERVICE}/token")
        print(
            f"Commands   {pool.tools}/alice@node1 condor_q\nStop       kill {os.getpid()}",
            flush=True,
        )
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        pass
    finally:
        pool.stop()


if __name__ == "__main__":
    if reason := why_unavailable():
        raise SystemExit(reason)
    keep_running()
