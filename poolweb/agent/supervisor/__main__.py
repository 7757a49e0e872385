"""Started by the agent as `python -I -S __main__.py RUNS_FOLDER`, with a socket as its input."""

import socket
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[3]))
    from poolweb.agent.supervisor.fork_server import ForkServer

    ForkServer(Path(sys.argv[1]), socket.socket(fileno=sys.stdin.fileno())).serve()
