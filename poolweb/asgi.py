"""Agents' long polls are held on the event loop; everything else goes to Django's threads."""

import os
from typing import Any

from a2wsgi.asgi_typing import Receive, Scope, Send
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from poolweb.web.stall_guard import StallGuard
from poolweb.web.threads import Threads

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "poolweb.settings")
wsgi_application: Any = get_wsgi_application()

from poolweb.api.long_poll import WAIT_PATH, WaitingRoom, respond  # noqa: E402 - needs Django set up
from poolweb.api.transfer_gate import TransferGate, is_transfer  # noqa: E402
from poolweb.web.turn_gate import TurnGate  # noqa: E402

django_application = StallGuard(Threads(wsgi_application, workers=settings.WEB_THREADS))
waiting_room = WaitingRoom()
transfer_gate = TransferGate(django_application, settings.MAX_TRANSFERS)


async def serve(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http" and scope["path"] == WAIT_PATH:
        await waiting_room.admit(scope, send)
    elif scope["type"] == "http" and is_transfer(scope):
        await transfer_gate(scope, receive, send)
    else:
        await django_application(scope, receive, send)


turn_gate = TurnGate(serve)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] != "http":
        await django_application(scope, receive, send)
    elif scope["path"] == WAIT_PATH:
        await turn_gate(scope, receive, send)
        await waiting_room.hold(scope, receive, send)
    elif any(name == b"transfer-encoding" for name, _ in scope["headers"]):
        # Django would see an empty body, and say nothing.
        await respond(send, 411, {"error": "Send the body with a Content-Length."})
    else:
        # WSGI reads X_User as X-User, so one could pass for a header that only the proxy sets.
        scope["headers"] = [each for each in scope["headers"] if b"_" not in each[0]]
        await turn_gate(scope, receive, send)
