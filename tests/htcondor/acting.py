"""Reaching a mirror as its users do."""

import httpx
from click.testing import CliRunner
from django.test import Client

from matchmaking.models import AuditRecord, Job
from matchmaking.services.accounts.users import token_create
from matchmaking.services.mirror.readers import Reader
from poolweb.cli.main import main
from tests.support.htcondor import HOSTS

PAGES = "/pools/campus"
NODE1, NODE2 = HOSTS
NEVER = "requirements = false"


def api(user, path, body=None, method="POST"):
    headers = {"Authorization": f"Bearer {token_create(user=user, name='test')}"}
    send = getattr(Client(), method.lower())
    data = {} if method == "GET" else {"data": body or {}, "content_type": "application/json"}
    return send(f"/api/pools/campus/{path}", headers=headers, **data)


def refusal(response):
    assert response.status_code >= 400, response.text
    return response.json()["error"]


def schedd_read(mirror, node="node1"):
    schedd = mirror.daemons.get(name=f"{node}.example.org")
    Reader(schedd).read(mirror)
    schedd.refresh_from_db()
    assert (schedd.error, schedd.warning) == ("", "")


def queued(condor, mirror, lines=NEVER, node="node1", **options):
    """Submitted at the schedd, and mirrored. Returns the cluster."""
    cluster = condor.submit(lines, node=node, **options)
    schedd_read(mirror, node)
    return cluster


def rows(cluster, schedd=NODE1):
    return Job.objects.filter(submission__cluster_id=cluster, submission__schedd=schedd)


def deeds():
    records = AuditRecord.objects.filter(action__regex="^(job|htcondor|machine|submitter)")
    return list(records.order_by("pk").values_list("action", flat=True))


def commands(user, monkeypatch):
    """Runs `poolweb ...` in this process, with Django's test client for its network."""

    def answer(request):
        response = Client().generic(
            request.method,
            request.url.raw_path.decode(),
            request.read(),
            request.headers.get("Content-Type", "application/octet-stream"),
            headers={"Authorization": request.headers["Authorization"]},
        )
        body = response.getvalue()
        return httpx.Response(response.status_code, headers=response.items(), content=body)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lambda _, sent: answer(sent))
    environment = {
        "POOLWEB_URL": "http://127.0.0.1",
        "POOLWEB_TOKEN": token_create(user=user, name="commands"),
        "POOLWEB_POOL": "campus",
    }
    return lambda *words: CliRunner().invoke(main, words, env=environment, catch_exceptions=False)
