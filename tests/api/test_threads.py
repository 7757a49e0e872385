"""A response arrives whole, whether it is held back or streamed."""

import asyncio

import httpx
import pytest

from poolweb.web.threads import MOST_HELD_BYTES, Threads


@pytest.mark.parametrize("size", [0, 1, MOST_HELD_BYTES, MOST_HELD_BYTES + 1, 9 * MOST_HELD_BYTES])
def test_a_response_of_any_size_arrives_in_order(size):
    body = bytes(at % 251 for at in range(size))

    def application(_environment, start_response):
        start_response("201 Created", [("X-Size", str(size))])
        return (body[at : at + 10_000] for at in range(0, size, 10_000))

    async def fetch():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(Threads(application))) as client:
            return await client.get("http://testserver/")

    response = asyncio.run(fetch())
    assert (response.status_code, response.headers["X-Size"]) == (201, str(size))
    assert response.content == body
