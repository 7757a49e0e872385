"""Tells web servers at once that machines have orders. They also look by themselves."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from django.db import connection

CHANNEL = "poolweb_orders"
RETRY_SECONDS = 2


def bell_ring() -> None:
    """It is heard when the transaction commits."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"NOTIFY {CHANNEL}")


async def bell_listen(on_ring: Callable[[], None]) -> None:
    """Until it is cancelled. SQLite has no bell."""
    if connection.vendor != "postgresql":
        return
    import psycopg

    parameters = connection.get_connection_params()
    parameters.update(autocommit=True, cursor_factory=None)
    while True:
        with suppress(psycopg.Error):
            async with await psycopg.AsyncConnection.connect(**parameters) as listener:
                await listener.execute(f"LISTEN {CHANNEL}")
                async for _ in listener.notifies():
                    on_ring()
        await asyncio.sleep(RETRY_SECONDS)
