"""Finding out what a token may do. Nothing here changes the pool.

The library's exceptions do not tell a dead daemon from a refusal, but its log does.
"""

import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import classad2
import htcondor2

from matchmaking.bridge.operations.reading import daemons
from matchmaking.bridge.session import Session

MACHINES_TRIED = 3

# The first that the log has names the obstacle.
_SIGNS = (
    ("denied", '"DENIED"'),
    ("issuer", "No token found"),
    ("token", "Failed to authenticate using IDTOKENS"),
    ("method", "Failed to authenticate with any method"),
)


def collector(session: Session) -> dict[str, Any]:
    if obstacle := _obstacle(lambda: daemons(session)):
        return {"obstacle": obstacle}
    ads = session.collector.query(htcondor2.AdType.Startd, projection=["Machine", "MyAddress"])
    machines = sorted({str(ad.get("Machine")): str(ad.get("MyAddress")) for ad in ads}.items())
    places = {(len(machines) - 1) * at // (MACHINES_TRIED - 1) for at in range(MACHINES_TRIED)}
    tried = [machines[at] for at in sorted(places)] if machines else []
    return {"obstacle": None, "machines": len(machines), "startd": tried, **daemons(session)}


def daemon(
    session: Session, *, address: str, level: str, settings: list[str] | None = None
) -> dict[str, Any]:
    """What stands in the way of reading, and of the further `level`."""
    if obstacle := _obstacle(partial(htcondor2.ping, address, "READ")):
        return {"READ": obstacle}
    found = {"READ": None, level: _obstacle(partial(htcondor2.ping, address, level))}
    config = htcondor2.RemoteParam(classad2.ClassAd({"MyAddress": address})) if settings else {}
    values = {name: config.get(name, "") for name in settings or ()}
    return found | {name: "" if text == "Not defined" else text for name, text in values.items()}


def schedd(session: Session, *, address: str, owners: list[str]) -> dict[str, Any]:
    settings = ["HISTORY", "QUEUE_SUPER_USERS", "QUEUE_SUPER_USER_MAY_IMPERSONATE"]
    found = daemon(session, address=address, level="WRITE", settings=settings)
    if found["READ"]:
        return found
    pattern = found["QUEUE_SUPER_USER_MAY_IMPERSONATE"]
    left_out = [owner for owner in owners if not (pattern and _matches(pattern, owner))]
    return found | {"users": _user_records(address), "left_out": left_out}


def _matches(pattern: str, owner: str) -> bool:
    call = f"regexp({classad2.quote(pattern)}, {classad2.quote(owner)})"
    return classad2.ExprTree(call).eval() is True


def _user_records(address: str) -> list[str] | None:
    """None for a schedd that is too old to keep any."""
    location = classad2.ClassAd({"MyAddress": address, "CondorVersion": ""})
    try:
        return [str(ad.get("User")) for ad in htcondor2.Schedd(location).queryUserAds()]
    except htcondor2.HTCondorException:
        return None


def _obstacle(attempt: Callable[[], object]) -> dict[str, str] | None:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        os.dup2(log.fileno(), 2)
        htcondor2.param["TOOL_DEBUG"] = "D_SECURITY"
        htcondor2.enable_debug()
        try:
            attempt()
        except htcondor2.HTCondorException:
            log.seek(0)
            text = log.read()
        else:
            return None
    issuer = re.search(r"valid tokens from issuer (\S+)\.$", text, re.MULTILINE)
    kind = next((kind for kind, sign in _SIGNS if sign in text), "unreachable")
    return {"kind": kind, "issuer": issuer[1] if issuer else ""}
