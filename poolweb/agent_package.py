"""The server's own code as a wheel for machines, which have nowhere else to get it."""

import base64
import hashlib
import io
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import matchmaking
import poolweb

# What the agent imports. A machine gets the versions that the server has.
NEEDS = ("click", "filelock", "httpx", "platformdirs", "psutil", "pydantic", "sniffio")
PARTS = {
    poolweb: (
        *("__init__.py", "data_folder.py", "log_format.py", "agent/**/*.py"),
        *("cli/__init__.py", "cli/agent.py", "cli/terminal.py"),
    ),
    matchmaking: ("__init__.py", "formats/*.py"),
}


def wheel_name() -> str:
    return f"poolweb-{version('poolweb')}-py3-none-any.whl"


@cache
def wheel() -> bytes:
    """It installs one command, `poolweb-agent`."""
    info = f"poolweb-{version('poolweb')}.dist-info"
    files = _sources() | {f"{info}/{name}": text.encode() for name, text in _metadata().items()}
    record = [f"{name},sha256={_hash(content)},{len(content)}" for name, content in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def _sources() -> dict[str, bytes]:
    files = {}
    for package, patterns in PARTS.items():
        folder = Path(package.__path__[0])
        for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
            files[path.relative_to(folder.parent).as_posix()] = path.read_bytes()
    return files


def _metadata() -> dict[str, str]:
    about = ["Metadata-Version: 2.1", "Name: poolweb", f"Version: {version('poolweb')}"]
    about += ["Requires-Python: >=3.11", *(f"Requires-Dist: {it}=={version(it)}" for it in NEEDS)]
    return {
        "METADATA": "\n".join(about) + "\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\npoolweb-agent = poolweb.cli.agent:agent\n",
    }


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
