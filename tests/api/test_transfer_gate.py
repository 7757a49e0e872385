import asyncio

from poolweb.api.transfer_gate import TransferGate, is_transfer
from poolweb.web.stall_guard import StallGuard


def statuses(requests, patience):
    """Returns each request's status, and the most that were ever inside at once."""
    inside, counts = [], []

    async def application(scope, receive, send):
        inside.append(scope)
        counts.append(len(inside))
        await asyncio.sleep(0.05)
        inside.remove(scope)
        await send({"type": "http.response.start", "status": 200})

    async def all_at_once():
        gate, sent = TransferGate(application, 3, patience), asyncio.Queue()
        await asyncio.gather(*(gate({"number": n}, None, sent.put) for n in range(requests)))
        messages = [sent.get_nowait() for _ in range(sent.qsize())]
        return sorted(each["status"] for each in messages if "status" in each)

    return asyncio.run(all_at_once()), max(counts)


def test_a_download_of_output_is_a_transfer_and_a_page_is_not():
    job = "/pools/main/jobs/1.0/"
    downloads = [f"{job}files/3", f"{job}runs/1/stdout", f"/api{job}output/stderr"]
    paths = [*downloads, job, f"/api{job}outputs"]
    assert [each for each in paths if is_transfer({"method": "GET", "path": each})] == downloads


def test_transfers_beyond_the_cap_wait_their_turn():
    assert statuses(20, patience=60) == ([200] * 20, 3)


def test_those_that_wait_too_long_are_told_to_come_back():
    assert statuses(5, patience=0.01) == ([200, 200, 200, 503, 503], 3)


def test_a_client_that_stops_reading_or_sending_is_let_go():
    seen = []

    async def never(*_):
        await asyncio.Event().wait()

    async def application(scope, receive, send):
        seen.append(await receive())
        for _ in range(100_000):
            await send({"type": "http.response.body", "more_body": True})
        seen.append("finished")

    asyncio.run(StallGuard(application, seconds=0.05)({}, never, never))
    assert seen == [{"type": "http.disconnect"}, "finished"]
