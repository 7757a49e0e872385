"""A pool with one of everything, secrets planted in it, and the callers who might reach them."""

import hashlib
import json
import re
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from matchmaking.formats.protocol import OutputFile
from matchmaking.formats.submit import Entry, Manifest
from matchmaking.models import AuditRecord, Import, JoinToken, Mail, Pool, Run, User
from matchmaking.services.accounts import users as accounts
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.holds import others_hold
from matchmaking.services.machines.draining import machine_drain
from matchmaking.services.machines.enrolment import join_token_create
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.policy.recipes import recipe_apply
from matchmaking.services.runs import outputs
from matchmaking.services.secrets import digest
from matchmaking.services.simulations.requests import simulation_start
from matchmaking.services.simulations.run import simulations_run
from matchmaking.services.submit.submissions import SubmitRequest, submission_create
from matchmaking.services.submit.templates import template_save
from matchmaking.services.submit.uploads import upload_store
from tests.support.mirrors import stand_in_mirror
from tests.support.pool import Node, act, cycle, set_policy, submit

# What only the owner and admins may read. Each has this word in it.
PRIVATE = re.compile(r"PLANTED\w*", re.IGNORECASE)
PASSWORD = "correct horse"
INPUT, RESULT = b"PLANTED_input", b"PLANTED_result"
SUBMIT_FILE = """# PLANTED_comment
executable = /bin/true
environment = "KEY=PLANTED_environment PLANTED_name=$(Process) HOME=$ENV(HOME)"
transfer_input_files = input.txt
queue {}
"""
# Signing in and reading leave these traces, which grant nothing.
TRACES = {"Session": None, "FailureCount": None, "ApiToken": "last_used_at", "User": "last_login"}
TRACES |= {"Run": "followed_until", "Machine": "has_orders"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class World:
    """Ann owns batch 1: job 1.0 has ended, 1.1 runs on node1, 1.2 is idle, 1.3 and 1.4 are held."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.pool = Pool.objects.get()
        self.admin, self.ann, self.bob, self.cy, self.gone = (
            User.objects.create_user(name, password=PASSWORD, is_superuser=name == "admin")
            for name in ("admin", "ann", "bob", "cy", "gone")
        )
        self.names = {"cy": self.cy.pk, "gone": self.gone.pk}
        self._jobs()
        self._administration()
        self._callers()
        Pool.objects.update(ticked_at=timezone.now() + timedelta(hours=1))
        self.rows = self._rows()
        self.files = self._files()

    def _jobs(self):
        pool, ann, admin = self.pool, self.ann, self.admin
        self.node = Node(pool, slots=2)
        upload_store(user=ann, chunks=[INPUT], sha256=sha256(INPUT), size=len(INPUT))
        manifest = Manifest.of_uploads({"input.txt": Entry(size=len(INPUT), sha256=sha256(INPUT))})
        manifest = manifest.model_copy(update={"variables": {"HOME": "PLANTED_variable"}})
        submission_create(
            actor=ann, pool=pool, request=SubmitRequest(SUBMIT_FILE.format(5), manifest)
        )
        cycle()
        self.node.report()
        ended, live = Run.objects.order_by("job__proc_id")
        for run in (ended, live):
            for stream in ("stdout", "stderr"):
                text = f"PLANTED_{stream}".encode()
                outputs.stream_store(run=run, stream=stream, chunks=[text], offset=0, length=14)
        outputs.output_store(run=ended, chunks=[RESULT], sha256=sha256(RESULT), size=len(RESULT))
        self.node.end("1.0", outputs=[OutputFile(path="PLANTED_file", sha256=sha256(RESULT))])
        act(jobs_edit, ann, "1.2", assignments=['Environment="KEY=PLANTED_edit"'])
        act(job_hold, ann, "1.3")
        pool.jobs.filter(proc_id=3).update(hold_code=34)
        submit(self.cy)
        act(job_hold, ann, "1.2")
        others_hold(actor=admin, pool=pool, username="cy")
        pool.jobs.filter(proc_id=2).update(status=1, reason="")
        self.elsewhere = Node(pool, "node2", slots=1)
        template = template_save(actor=ann, name="mine", text=SUBMIT_FILE.format(1))
        self.names |= {"run": ended.pk, "file": ended.outputs.get().pk, "run_token": live.token}
        self.names |= {"input": sha256(INPUT), "result": sha256(RESULT), "template": template.pk}
        self.names["hold"] = AuditRecord.objects.get(action="job.hold_others").pk

    def _administration(self):
        pool, admin = self.pool, self.admin
        set_policy(admin, RANK="0.5")
        set_policy(admin, RANK="1", GROUP_NAMES="physics", GROUP_QUOTA_physics="2")
        recipe_apply(actor=admin, pool=pool, name="fill-order", options={}, confirmed=True)
        for group, member in (("lab", "node1"), ("attic", "node3")):
            group_change(
                actor=admin, pool=pool, name=group, definition=GroupDefinition([member], "", 0)
            )
        machine_drain(actor=admin, machine=Node(pool, "node3").machine, evict=False, reason="")
        start = timezone.now() + timedelta(days=7)
        window = pool.maintenance_windows.create(
            starts_at=start, ends_at=start + timedelta(hours=2), reason="New disks"
        )
        Pool.objects.create(name="old", kind=Pool.Kind.SNAPSHOT)
        stand_in_mirror(admin, "condor")
        Mail.objects.create(user=self.ann, address="ann@example.org", status=Mail.Status.FAILED)
        User.objects.update(email="someone@example.org")
        accounts.user_deactivate(actor=admin, user=self.gone)
        self.names |= {
            "window": window.pk,
            "import": Import.objects.create(
                user=admin, name="x", files=[], state=Import.State.FAILED
            ).pk,
            "simulated": simulation_start(
                actor=admin, pool=pool, changes={"RANK": "2"}, hours=1
            ).pk,
            "link": accounts.user_invite(actor=admin, username="new")[1],
            "console_link": accounts.console_access()[0],
        }
        simulations_run()
        self.names["simulating"] = simulation_start(
            actor=admin, pool=pool, changes={"RANK": "4"}
        ).pk
        self.names |= {"policy": Pool.objects.get(name="main").policy_number, "day": start.date()}
        Pool.objects.update(cycle_wanted=False)

    def _callers(self):
        people = {"other": self.bob, "owner": self.ann, "admin": self.admin}
        self.bearers = {it: accounts.token_create(user=people[it], name="laptop") for it in people}
        self.bearers |= {"agent": self.node.credential, "other agent": self.elsewhere.credential}
        self.bearers["joiner"] = join_token_create(actor=None, pool=self.pool)
        self.names |= {"token": self.ann.api_tokens.get().pk, "join": JoinToken.objects.get().pk}
        self.sessions = {}
        for caller, user in people.items():
            client = Client()
            client.force_login(user)
            self.sessions[caller] = client.session.session_key
        links = self.names["link"], self.names["console_link"]
        self.credentials = [*self.bearers.values(), *self.sessions.values(), *links]
        self.digests = [*map(digest, self.credentials), self.ann.password]

    def stored(self):
        return json.dumps([list(m.objects.values()) for m in apps.get_models()], default=repr)

    def _rows(self):
        rows = {}
        for model in apps.get_models():
            if trace := TRACES.get(model.__name__, "none"):
                columns = [it.attname for it in model._meta.fields if it.name != trace]
                rows[model._meta.db_table] = model.objects.order_by("pk").values_list(*columns)
        return {table: (query, list(query.all())) for table, query in rows.items()}

    def _files(self):
        return {each: each.read_bytes() for each in self.folder.rglob("*") if each.is_file()}

    @contextmanager
    def undone(self):
        """Yields a list, which in the end names the tables and files that the block changed."""
        changed, writes = [], []

        def watch(execute, sql, *rest):
            if not sql.startswith(("SELECT", "SAVEPOINT", "RELEASE", "ROLLBACK")):
                writes.append(sql)
            return execute(sql, *rest)

        with transaction.atomic():
            with connection.execute_wrapper(watch):
                yield changed
            for table, (query, before) in self.rows.items():
                if any(f'"{table}"' in sql for sql in writes) and list(query.all()) != before:
                    changed.append(table)
            transaction.set_rollback(True)
        if (files := self._files()) != self.files:
            changed.append("files")
            for path in files.keys() - self.files.keys():
                path.unlink()
            for path, content in self.files.items():
                path.write_bytes(content)
