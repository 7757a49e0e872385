"""What was acknowledged stays, a retry queues once, and a race starts nothing wrong."""

import secrets
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from tests.chaos.gates import LosingProxy, at_once, cycle_frozen, query, wait_for_quiet
from tests.support.waiting import PATIENCE_SECONDS, wait_for

IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5
TWO_SLEEPERS = (
    "executable = /bin/sleep\ntransfer_executable = false\narguments = 600\nhold = true\nqueue 2"
)
RUNS = """
SELECT j.proc_id FROM matchmaking_run r
    JOIN matchmaking_job j ON j.id = r.job_id
    JOIN matchmaking_submission s ON s.id = j.submission_id
WHERE s.cluster_id = %s ORDER BY 1
"""


def races_and_a_crash(doubled):
    """For test_chaos.py's server, which has two of every part and one machine at work."""
    post(doubled, "policy", changes={"NEGOTIATOR_INTERVAL": "3600"})
    two_tries_by_the_api_queue_once(doubled)
    two_tries_by_the_page_queue_once(doubled)
    a_change_that_races_a_cycle_wins(doubled)
    a_worker_that_was_overtaken_commits_nothing(doubled)
    a_killed_cycle_is_taken_over_at_once(doubled)

    def crash():
        for part in [*doubled.processes, *doubled.backends]:
            doubled.kill(part)

    def recover():
        for part in ("postgres", "redis", "worker", "beat", "node1", "web"):
            doubled.revive(part)

    all_that_was_acknowledged_survives(doubled, crash, recover)


@pytest.mark.long
def test_poolweb_up_keeps_what_it_acknowledged(up_server):
    crash = partial(up_server.end, "up", signal.SIGKILL)
    up_server.token = up_server.api("POST", "account/tokens", json={"name": "t"}).json()["token"]
    up_server.client_env = up_server.client_env | {"POOLWEB_TOKEN": up_server.token}
    all_that_was_acknowledged_survives(up_server, crash, up_server.start)


def post(server, route, **body):
    response = server.api("POST", f"pools/main/{route}", json=body)
    assert response.is_success, response.text
    return response.json()


def clusters(server):
    jobs = server.api("GET", "pools/main/jobs", params={"state": "all"}).json()["items"]
    return {job["ClusterId"] for job in jobs}


def two_tries_by_the_api_queue_once(server):
    def send(url):
        body = {"text": TWO_SLEEPERS, "request_id": "once"}
        options = {"headers": {"Authorization": f"Bearer {server.token}"}, "trust_env": False}
        address = f"{url}/api/pools/main/submissions"
        return httpx.post(address, json=body, timeout=PATIENCE_SECONDS, **options).json()

    before = clusters(server)
    answers = [*at_once(server, send), send(server.url)]
    (cluster,) = clusters(server) - before
    assert [(each["cluster_id"], each["jobs"]) for each in answers] == [(cluster, 2)] * 3


def two_tries_by_the_page_queue_once(server):
    before, path = clusters(server), "/pools/main/submit/"
    with httpx.Client(trust_env=False, timeout=PATIENCE_SECONDS) as browser:
        browser.get(server.admin_link)
        browser.get(server.url + path).raise_for_status()
        form = {"nonce": "n", "kind": "script", "script": "true", "count": 1, "cores": 1}
        form |= {"memory": "128 MB", "priority": 0, "hold": "on"}
        form |= {"csrfmiddlewaretoken": browser.cookies["poolweb_csrf"]}

        def send(url):
            return browser.post(url + path, data=form).headers["Location"]

        answers = [*at_once(server, send), send(server.url)]
    (cluster,) = clusters(server) - before
    assert answers == [f"/pools/main/jobs/?submission={cluster}"] * 3


def two_jobs_in_a_frozen_cycle(server):
    """Both of the machine's slots are free, and the cycle has read that the jobs want them."""
    post(server, "jobs/remove", constraint="true")
    wait_for(lambda: not query(server, "SELECT 1 FROM matchmaking_run WHERE ended_at IS NULL"))
    cluster = post(server, "submissions", text=TWO_SLEEPERS)["cluster_id"]
    return cluster, cycle_frozen(server, partial(post, server, "jobs/release", jobs=[str(cluster)]))


def jobs_with_runs(server, cluster):
    return [each.proc_id for each in query(server, RUNS, cluster)]


def a_change_that_races_a_cycle_wins(server):
    dropped = partial(query, server, "SELECT id, dropped FROM matchmaking_cycle WHERE dropped > 0")
    before = set(dropped())
    for route, body, status in [
        ("jobs/hold", {}, HELD),
        ("jobs/remove", {}, REMOVED),
        ("job-edits", {"assignments": ["RequestCpus=2"]}, IDLE),
        ("policy", {"changes": {"START": "TARGET.ProcId == 1"}, "confirmed": True}, IDLE),
    ]:
        cluster, frozen = two_jobs_in_a_frozen_cycle(server)
        with frozen:
            post(server, route, **body | ({} if route == "policy" else {"jobs": [f"{cluster}.0"]}))
        wait_for(partial(jobs_with_runs, server, cluster), "the other job's match")
        wait_for_quiet(server)
        assert jobs_with_runs(server, cluster) == [1], route
        assert server.job(f"{cluster}.0")["JobStatus"] == status
    # The edit of the policy voided its whole plan, and each of the others one match.
    assert [each.dropped for each in set(dropped()) - before] == [1] * 3
    post(server, "jobs/remove", constraint="true")
    post(server, "policy", changes={"START": None})


def a_worker_that_was_overtaken_commits_nothing(server):
    cluster, frozen = two_jobs_in_a_frozen_cycle(server)
    with frozen as worker:
        ports = [each.laddr.port for each in worker.net_connections("tcp")]
        query(server, "UPDATE matchmaking_pool SET lease_until = now()")
        post(server, "cycles")
        wait_for(partial(jobs_with_runs, server, cluster), "another worker's matches")
        ((thawed_at,),) = query(server, "SELECT now()")
    # It has read all, so its next statement begins the transaction that would commit.
    done = "SELECT 1 FROM pg_stat_activity WHERE client_port = ANY(%s) AND state = 'idle'"
    done += " AND query_start > %s"
    wait_for(partial(query, server, done, ports, thawed_at), "the first worker to finish")
    assert jobs_with_runs(server, cluster) == [0, 1]


def a_killed_cycle_is_taken_over_at_once(server):
    cluster, frozen = two_jobs_in_a_frozen_cycle(server)
    with frozen as worker:
        query(server, "UPDATE matchmaking_pool SET lease_until = now() + interval '1 hour'")
        worker.kill()
        post(server, "cycles")
    assert wait_for(partial(jobs_with_runs, server, cluster), "another worker's matches") == [0, 1]
    post(server, "jobs/remove", constraint="true")


def all_that_was_acknowledged_survives(server, crash, recover):
    """The crash comes as a submit's reply is on its way, and the command never gets that reply."""
    idle = post(server, "submissions", text="executable = /bin/true\nrequirements = false\nqueue")
    held = f"{idle['cluster_id']}.0"
    post(server, "jobs/hold", jobs=[held], reason="to stay")
    post(server, "policy", changes={"RANK": "42"})
    before, content = clusters(server), secrets.token_hex()
    (server.work / "in.txt").write_text(content)

    with LosingProxy(server.port) as proxy, ThreadPoolExecutor() as threads:
        server.client_env = server.client_env | {"POOLWEB_URL": proxy.url}
        lines = "transfer_input_files = in.txt", "hold = true"
        command = threads.submit(server.submit_script, "cat in.txt", *lines)
        try:
            wait_for(lambda: proxy.has_lost.is_set() or command.done(), "the submit's reply")
            crash()
        finally:
            proxy.may_hang_up.set()
        recover()
        said = command.result()

    (cluster,) = clusters(server) - before
    assert "Trying again" in said.stderr
    assert said.stdout == f"1 job(s) submitted to cluster {cluster}.\n"
    assert server.job(held)["HoldReason"] == "Held by admin: to stay"
    assert server.api("GET", "pools/main/policy").json()["pool"]["RANK"] == "42"
    post(server, "jobs/release", jobs=[str(cluster)])
    wait_for(lambda: server.job(f"{cluster}.0")["JobStatus"] == COMPLETED, "the job to run")
    assert server.output(f"{cluster}.0") == content
