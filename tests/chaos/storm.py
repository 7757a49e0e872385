"""Feeds a server jobs while it kills its parts. The seed fixes the jobs and the order of kills."""

import random
import subprocess
import time
from collections import Counter, deque
from contextlib import suppress
from functools import partial

import psutil

from tests.chaos.journal import SCRIPT, Journal
from tests.support.servers import POOLWEB
from tests.support.waiting import PATIENCE_SECONDS

KINDS = ("web", "worker", "beat", "agent", "supervisor", "redis", "postgres")
USERS = ("ann", "bob", "cy")
SIZES = (1, 1, 1, 2, 2, 4)
LONGEST_DOWN_SECONDS = 2

ADD_USERS = f"""
from matchmaking.models import User
from matchmaking.services.accounts.users import token_create
print(*(token_create(user=User.objects.create_user(name), name="chaos") for name in {USERS}))
"""


class Storm:
    """`folder` must be one that jobs can enter. `machines` has the cores of each."""

    def __init__(self, server, folder, machines, seed):
        self.server, self.folder, self.machines = server, folder, machines
        self.seed, self.random = seed, random.Random(seed)
        self.journal = Journal(folder / "journal")
        self.names = set()
        self.submits = {}
        self.kills = Counter()
        self.down_until = {}
        self.supervisors_owed = 0

    def gather(self):
        """Enrol the users and the machines, which are shared out among the web servers."""
        server = self.server
        self.urls = list(server.urls.values())
        for number, name in enumerate(self.machines):
            options = f"--url={self.urls[number % len(self.urls)]}"
            scratch = f"--scratch-dir={self.folder}/scratch-{name}"
            server.start_agent(name, options, scratch, slots=None, wait=False)
        self.tokens = dict(zip(USERS, server.manage(ADD_USERS).split(), strict=True))
        for name, cores in self.machines.items():
            server.wait_for_machine(name)
            edit = {"machine": name, "changes": {"NUM_CPUS": str(cores), "MEMORY": "8192"}}
            server.api("POST", "pools/main/policy", json=edit).raise_for_status()
        (server.work / "job.sh").write_text(SCRIPT)

    def rage(self, *, jobs, batches, rounds):
        """Each round kills one part of every kind. Returns once every job has written its end.

        Events are timed by the count of ended jobs, so a slow machine sees as many as a fast one.
        """
        size = jobs // batches
        events = [((at - 2) * size, self._batch(at, size)) for at in range(batches)]
        kinds = [kind for _ in range(rounds) for kind in self.random.sample(KINDS, len(KINDS))]
        for kind in kinds:
            draws = self.random.random(), self.random.uniform(0, LONGEST_DOWN_SECONDS)
            events.append((self.random.uniform(1, 0.8 * jobs), partial(self._kill, kind, *draws)))
        due = deque(sorted(events, key=lambda event: event[0]))
        ended, moved_at = 0, time.monotonic()
        while due or ended < jobs or self.down_until:
            if due and due[0][0] <= ended:
                due.popleft()[1]()
            self.tend()
            if len(self.journal.ended) > ended:
                ended, moved_at = len(self.journal.ended), time.monotonic()
            assert time.monotonic() < moved_at + PATIENCE_SECONDS, f"stuck after {ended} jobs"
            time.sleep(0.1)

    def tend(self):
        """Also does a service manager's work, for parts that started while PostgreSQL was down."""
        self.journal.catch_up()
        self._kill_supervisor()
        for part, process in list(self.server.processes.items()):
            if process.poll() is not None:
                log = (self.server.folder / f"{part}.log").read_text()[-3000:]
                last_words = log.strip().rpartition("\n")[2]
                assert last_words.startswith("Error: The database"), f"{part} gave up: {log}"
                del self.server.processes[part]
                self.down_until[part] = 0
        for part, until in list(self.down_until.items()):
            if until <= time.monotonic():
                self.server.revive(part, wait=False)
                del self.down_until[part]
        for submit, again in list(self.submits.items()):
            if submit.poll() is not None:
                del self.submits[submit]
                errors = submit.communicate()[1]
                if submit.returncode:
                    assert "Nothing was submitted." in errors, errors
                    again()

    def stop(self):
        for submit in self.submits:
            submit.kill()
            submit.communicate()

    def _batch(self, number, size):
        """Writes a submit file, and returns what submits it."""
        user = USERS[number % len(USERS)]
        names = [f"{user}-{number}-{row}" for row in range(size)]
        self.names.update(names)
        rows = (f"{it} {self.random.choice(SIZES)} {self.random.randint(1, 8)}" for it in names)
        lines = [
            "executable = job.sh",
            f"arguments = {self.journal.path} $(name) $(Cluster).$(Process) $(cores) $(tenths)",
            "request_cpus = $(cores)",
            "request_memory = 128 * $(cores)",
            *["queue name, cores, tenths from (", *rows, ")"],
        ]
        (self.server.work / f"{number}.sub").write_text("\n".join(lines))
        return partial(self._submit, f"{number}.sub", user, self.random.choice(self.urls))

    def _submit(self, file, user, url):
        """As a user would, this is repeated only if the command says that it did nothing."""
        env = self.server.client_env | {"POOLWEB_URL": url, "POOLWEB_TOKEN": self.tokens[user]}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        submit = subprocess.Popen([POOLWEB, "submit", file], env=env, cwd=self.server.work, **pipes)
        self.submits[submit] = partial(self._submit, file, user, url)

    def _kill(self, kind, choice, seconds):
        if kind == "supervisor":
            self.supervisors_owed += 1
            return
        server = self.server
        several = {"web": server.urls, "worker": server.workers, "beat": server.beats}
        parts = list((several | {"agent": self.machines}).get(kind, [kind]))
        part = parts[int(choice * len(parts))]
        if part in self.down_until:
            server.revive(part, wait=False)
        server.kill(part)
        self.kills[kind] += 1
        self.down_until[part] = time.monotonic() + seconds

    def _kill_supervisor(self):
        if self.supervisors_owed and (supervisors := self.journal.supervisors(self.server.folder)):
            with suppress(psutil.NoSuchProcess):
                supervisors[-1].kill()
                self.supervisors_owed -= 1
                self.kills["supervisor"] += 1
