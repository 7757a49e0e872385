"""Started by the agent as `python -I -S __main__.py RUNS_FOLDER`, with a socket as its input."""

import socket
import sys
from pathlib import Path

if __name__ == "__main__" and sys.platform != "win32":
    sys.path.append(str(Path(__file__).parents[4]))
    from poolweb.agent.system.posix.fork_server import ForkServer

    ForkServer(Path(sys.argv[1]), socket.socket(fileno=sys.stdin.fileno())).serve()
