"""Installs poolweb's agent from a pool's server into a virtual environment, and starts it.

Any other option goes to the agent. Run it again to upgrade.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path


def data_home():
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")


def parse():
    own = Path("/opt/poolweb-agent") if os.geteuid() == 0 else data_home() / "poolweb-agent-venv"
    state = os.environ.get("POOLWEB_AGENT_DIR") or data_home() / "poolweb-agent"
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--url", required=True, help="the server")
    parser.add_argument("--install-dir", type=Path, default=own)
    parser.add_argument("--install-only", action="store_true", help="do not start the agent")
    parser.add_argument("--state-dir", type=Path, default=state)
    return parser.parse_known_args()


def secret_for(state_dir):
    try:
        return os.environ.get("POOLWEB_JOIN_TOKEN") or (state_dir / "credential").read_text()
    except OSError:
        sys.exit(f"Set POOLWEB_JOIN_TOKEN: there is no credential to read in {state_dir}.")


def download(url, secret, folder):
    request = urllib.request.Request(f"{url.rstrip('/')}/api/agent/package")
    request.add_unredirected_header("Authorization", f"Bearer {secret.strip()}")
    try:
        with urllib.request.urlopen(request, timeout=60) as reply:
            path = Path(folder, Path(reply.headers.get_filename("poolweb.whl")).name)
            path.write_bytes(reply.read())
    except urllib.error.HTTPError as error:
        sys.exit(f"{url} refused to send the agent: {error.read(500).decode(errors='replace')!r}")
    except OSError as error:
        sys.exit(f"Cannot fetch the agent from {url}: {error}")
    return path


def install(wheel, folder):
    python = folder / "bin/python"
    pip = [python, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if not (folder / "bin/pip").exists():
        run(sys.executable, "-I", "-m", "venv", folder)
    run(*pip, wheel)
    # The server may have new code under the same version.
    run(*pip, "--force-reinstall", "--no-deps", wheel)


def run(*command):
    variables = {name: value for name, value in os.environ.items() if name != "POOLWEB_JOIN_TOKEN"}
    if subprocess.call(command, env=variables, stdin=subprocess.DEVNULL):
        sys.exit("The agent could not be installed; the cause is above.")


def main():
    if sys.version_info < (3, 11) or os.name != "posix":
        sys.exit("This installer needs Python 3.11 or newer, on Linux or macOS.")
    options, for_agent = parse()
    os.umask(os.umask(0) | 0o022)  # Jobs must not be able to change the agent.
    print(f"Installing the agent in {options.install_dir} ...", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        install(download(options.url, secret_for(options.state_dir), folder), options.install_dir)
    agent = options.install_dir / "bin/poolweb-agent"
    print(f"Installed {agent}.", flush=True)
    if not options.install_only:
        os.execv(agent, [agent, "--url", options.url, "--state-dir", options.state_dir, *for_agent])


if __name__ == "__main__":
    main()
