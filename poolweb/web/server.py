import socket
import sys

import uvicorn

from poolweb.web.head_guard import HeadGuard

# A thread that holds a pool's lock waits this long for the interpreter after each statement,
# while another renders a page. At Python's 5 ms, a thousand agents' reports would pile up.
SWITCH_SECONDS = 0.0005


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, backlog=2048)


def web_server() -> uvicorn.Server:
    """Start it with `.run([listen(host, port)])`."""
    from poolweb.web.pulse import start_pulse  # needs Django set up

    sys.setswitchinterval(SWITCH_SECONDS)
    start_pulse()
    config = uvicorn.Config(
        "poolweb.asgi:application",
        lifespan="off",
        http=HeadGuard,
        ws="none",
        log_config=None,
        # Paths hold the secrets of sign-in links.
        access_log=False,
        # Left on, uvicorn would believe anyone on loopback. proxies.py decides instead.
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
