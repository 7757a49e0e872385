"""A mirror with no process to keep it, or no HTCondor behind it, and ads to fill it with."""

import base64
import json

from django.utils import timezone

from matchmaking.models import Daemon, User
from matchmaking.services.imports.reasons import reasons_reckon
from matchmaking.services.mirror.connections import connection_create
from matchmaking.services.mirror.owner_mappings import owner_map
from matchmaking.services.mirror.readers import Reader

SIGNATURE = "tokenSignatureThatNobodyMaySee"
COLLECTOR = "127.0.0.1:1"  # Only a mirror's process would try it, and these tests start none.


def mirror_refresh(pool):
    """As its process does, but one daemon after another. Failures go on the daemons' rows."""
    Reader(pool.daemons.get(kind=Daemon.Kind.COLLECTOR)).read(pool)
    for daemon in pool.daemons.exclude(kind=Daemon.Kind.COLLECTOR):
        Reader(daemon).read(pool)
    pool.refresh_from_db(fields=["domain"])
    reasons_reckon(pool)


def id_token(**claims):
    parts = [{"alg": "HS256", "kid": "POOL"}, {"sub": "poolweb@example.org"} | claims]
    encoded = [base64.urlsafe_b64encode(json.dumps(it).encode()).decode() for it in parts]
    return ".".join([*(each.rstrip("=") for each in encoded), SIGNATURE])


def stand_in_mirror(admin, name="campus", keeps_token=False):
    """Without its token, as after a restore, it can call nobody."""
    pool = connection_create(actor=admin, name=name, collector=COLLECTOR, token=id_token())
    if not keeps_token:
        (pool.connection.tokens / "token").unlink()
    Daemon.objects.create(pool=pool, kind="schedd", name="gone.example.org", is_listed=False)
    if cy := User.objects.filter(username="cy").first():
        owner_map(actor=admin, pool=pool, user=cy, owner="carol")
    return pool


def job_ad(cluster=1, proc=0, status=1, owner="alice", **others):
    now = int(timezone.now().timestamp())
    return {
        "ClusterId": cluster,
        "ProcId": proc,
        "JobStatus": status,
        "Owner": owner,
        "User": f"{owner}@example.org",
        "QDate": 1_700_000_000,
        "EnteredCurrentStatus": now if status > 1 else 1_700_000_000,
        "Cmd": "/bin/sleep",
        "RequestCpus": 1,
        "RequestMemory": 64,
        "Requirements": "/Expr(TARGET.Memory >= RequestMemory)/",
    } | others


def slot_ad(name, **others):
    return {
        "Name": name,
        "Machine": name.partition("@")[2],
        "State": "Unclaimed",
        "Activity": "Idle",
        "Cpus": 1,
        "Memory": 1024,
        "Start": True,
        "Requirements": "/Expr(START)/",
    } | others


def lines(*items):
    return [json.dumps(each).encode() for each in items]
