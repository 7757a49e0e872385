import subprocess
import sys
from pathlib import Path

import poolweb.agent

PACKAGE = Path(poolweb.agent.__file__).parent
# Libraries are loaded first, since they would look for parts of Windows that are not here.
IMPORT_AS_IF_ON_WINDOWS = """
import asyncio, ctypes, importlib, os, pkgutil, signal, sys, types
import click, filelock, httpx, platformdirs, psutil, matchmaking.formats.protocol
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
sys.modules["msvcrt"] = types.ModuleType("msvcrt")
del os.fork, os.geteuid, os.O_NONBLOCK, os.O_NOFOLLOW, signal.SIGKILL
import poolweb.agent
for module in pkgutil.walk_packages(poolweb.agent.__path__, "poolweb.agent."):
    importlib.import_module(module.name)
print(poolweb.agent.system.Job.__module__)
"""


def test_every_module_imports_without_what_windows_lacks():
    chosen = subprocess.check_output([sys.executable, "-c", IMPORT_AS_IF_ON_WINDOWS], text=True)
    assert chosen == "poolweb.agent.system.windows.job\n"


def test_an_agent_starts_and_runs_a_job_without_importing_django(machine):
    machine.start(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert machine.server.result(machine.launch("/bin/true")).exit_code == 0
    machine.stop()
    imported = {line.rpartition("|")[2].strip() for line in machine.log().splitlines()}
    assert "poolweb.agent.main" in imported
    assert not imported & {"django", "celery"}


def test_only_the_system_package_asks_which_system_this_is():
    asking = [path for path in PACKAGE.rglob("*.py") if "sys.platform" in path.read_text()]
    assert {path.relative_to(PACKAGE).parts[0] for path in asking} == {"system"}
