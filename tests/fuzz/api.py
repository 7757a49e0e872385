"""python -m tests.fuzz.api FOLDER [OPTION...] runs schemathesis. See docs/development.md.

The server is its own, on loopback. It has no agent and no mail server, so nothing that the
fuzzer submits is run or sent.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.servers import SeparateServer

CONFIG = Path(__file__).with_name("schemathesis.toml")
SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")
PRINT_SCHEMA = """
import json
from poolweb.api.root import api
print(json.dumps(api.get_openapi_schema()))
"""
PRINT_CREDENTIAL = """
from matchmaking.models import Pool
from matchmaking.services.machines.enrolment import machine_enrol
print(machine_enrol(pool=Pool.objects.get(), name="fuzzed"))
"""


def main(folder, *options):
    server = SeparateServer(Path(folder).absolute(), beats=0)
    server.env.pop("POOLWEB_MAIL_URL", None)
    try:
        server.start(agent=None)
        server.submit_script("true", count=3)
        schema = server.work / "openapi.json"
        schema.write_text(server.manage(PRINT_SCHEMA))
        command = [SCHEMATHESIS, "--config-file", CONFIG, "run", schema, "--url", server.url]
        token = server.token
        if "--as-agent" in options:
            token = server.manage(PRINT_CREDENTIAL).strip()
            options = [each for each in options if each != "--as-agent"]
            command += ["--include-path-regex", "^/api/agent/"]
        command += ["--header", f"Authorization: Bearer {token}", *options]
        env = os.environ | {"NO_PROXY": "127.0.0.1"}
        return subprocess.run(command, cwd=server.work, env=env).returncode
    finally:
        server.stop()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
