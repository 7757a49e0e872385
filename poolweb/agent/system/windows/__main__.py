"""One supervisor: `python -I -S __main__.py RUN_FOLDER`, with the news file as its input."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[4]))
    from poolweb.agent import system
    from poolweb.agent.run_folder import RunFolder
    from poolweb.agent.supervisor.supervisor import Supervisor

    folder = RunFolder(Path(sys.argv[1]))
    orders = system.open_at_once(str(folder.orders), os.O_RDONLY)
    Supervisor(folder, orders, sys.stdin.fileno()).supervise()
