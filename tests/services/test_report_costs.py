import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext

from matchmaking.formats.protocol import Result
from matchmaking.models import Job, Slot
from matchmaking.services.runs.order_bell import bell_listen, bell_ring
from tests.support.pool import Node, cycle, job, submit


def statements(node):
    with CaptureQueriesContext(connection) as captured:
        node.report()
    return [each["sql"] for each in captured]


def fill(ann, node, count, *lines):
    submit(ann, *lines, count=count)
    cycle()
    node.report()


def mark_ended(run, **result):
    run.state, run.result = "ended", Result(**result)


def test_a_report_with_no_news_writes_only_its_machine(ann, node):
    fill(ann, node, 2)
    written = [sql for sql in statements(node) if "SELECT" not in sql and "SAVEPOINT" not in sql]
    assert [sql.split()[:2] for sql in written] == [["UPDATE", '"matchmaking_machine"']]


def test_many_completions_take_no_more_statements_than_two(ann, pool):
    node, counts = Node(pool, slots=6), []
    for jobs in (2, 6):
        fill(ann, node, jobs)
        for run in node.runs.values():
            mark_ended(run, kind="exited", exit_code=0)
        counts.append(len(statements(node)))
    assert counts[0] == counts[1]
    assert Job.objects.filter(status=Job.Status.COMPLETED).count() == 8


def test_results_in_one_report_each_have_their_own_effect(clock, ann, pool):
    node = Node(pool)
    fill(ann, node, 4, "max_retries = 1")
    mark_ended(node.runs["1.0"], kind="exited", exit_code=0)
    mark_ended(node.runs["1.1"], kind="exited", exit_code=3)
    mark_ended(node.runs["1.2"], kind="failed", hold_code=6, message="No such program.")
    node.report()
    assert [job(f"1.{number}").get_status_display() for number in range(4)] == [
        *("Completed", "Idle", "Held", "Running")
    ]
    kinds = job("1.0").events.order_by("pk").values_list("kind", flat=True)
    assert list(kinds) == ["matched", "started", "exited", "completed"]
    assert (job("1.1").exit_code, job("1.1").completions, job("1.1").starts) == (3, 1, 1)
    parent = Slot.objects.get(parent=None)
    assert (parent.cpus, len(parent.cores), parent.children.count()) == (3, 3, 1)


@pytest.mark.django_db
def test_the_bell_is_heard_on_another_connection_where_there_is_one():
    async def hear(thread):
        heard, loop = asyncio.Event(), asyncio.get_running_loop()
        listening = asyncio.create_task(bell_listen(heard.set))
        async with asyncio.timeout(60):
            while not (heard.is_set() or listening.done()):
                await loop.run_in_executor(thread, bell_ring)
                await asyncio.sleep(0.02)
        await loop.run_in_executor(thread, connections.close_all)
        return heard.is_set() or listening.result()

    with ThreadPoolExecutor(1) as thread:
        assert bool(asyncio.run(hear(thread))) == (connection.vendor == "postgresql")
