"""Reading daemons' configuration, and changing that of startds."""

import re
import subprocess
import time
from typing import Any

import classad2
import htcondor2

from matchmaking.bridge.session import Session

MOST_SETTINGS = 5000
TOOL_SECONDS = 10
RECONFIG_SECONDS = 5


def of_negotiator(session: Session, *, names: str) -> dict[str, str]:
    return _read(session.negotiator_ad()["MyAddress"], names)


def of_startd(session: Session, *, address: str, names: str) -> dict[str, Any]:
    return {"values": _read(address, names)}


def change_startd(
    session: Session, *, address: str, names: str, changes: list[dict[str, Any]]
) -> dict[str, Any]:
    """The changes are `engine.mirror.changes.Change`s."""
    before = _read(address, names)
    # A startd accepts any text, and then dies of it.
    if unparsed := [it["name"] for it in changes if it["text"] and not _parses(it["expected"])]:
        return {"values": before, "unparsed": unparsed}
    forms, refused = {}, []
    for change in changes:
        forms[change["name"]], is_done = _place(address, change)
        refused += [] if is_done else [change["name"]]
    if len(refused) == len(changes) and all(forms[it["name"]] == it["held"] for it in changes):
        values = before
    else:
        values = _reconfigured(address, names, before, changes)
    is_admin = not refused or _is_admin(address)
    return {"values": values, "forms": forms, "refused": refused, "is_admin": is_admin}


def _read(address: str, names: str) -> dict[str, str]:
    """Expanded, by upper-case name."""
    remote = htcondor2.RemoteParam(_location(address))
    keys = [key for key in remote if re.fullmatch(names, key, re.I)][:MOST_SETTINGS]
    texts = {key.upper(): remote[key].strip() for key in keys}
    return {key: "" if text == "Not defined" else text for key, text in texts.items()}


def _parses(text: str) -> bool:
    """The parser of config syntax stops silently at an error, so this is put in the strict one."""
    try:
        classad2.ExprTree(re.sub(r'\\(?!")', r"\\\\", text))
    except classad2.ClassAdException:
        return False
    return True


def _place(address: str, change: dict[str, Any]) -> tuple[list[str], bool]:
    """The forms in which the startd now holds something of ours, and whether that is as ordered."""
    name, text, held = change["name"], change["text"], change["held"]
    used = []
    if text:
        form = next((it for it in change["forms"] if _set(address, it, name, text)), None)
        if form is None:
            return held, False
        used = [form]
    left = [it for it in held if it not in used and not _unset(address, it, name)]
    return sorted(used + left), not left


def _set(address: str, form: str, name: str, text: str) -> bool:
    if form == "lasting":
        return _config_val(address, "-set", f"{name} = {text}")
    try:
        htcondor2.RemoteParam(_location(address))[name] = text
    except htcondor2.HTCondorException:
        return False
    return True


def _unset(address: str, form: str, name: str) -> bool:
    if form == "lasting":
        return _config_val(address, "-unset", name)
    # The bindings delete a setting by making it empty, and an empty START kills the startd.
    return _set(address, form, name, f"$({name})")


def _config_val(address: str, *words: str) -> bool:
    command = ["condor_config_val", "-address", address, "-startd", *words]
    try:
        done = subprocess.run(command, capture_output=True, timeout=TOOL_SECONDS, check=False)
    except OSError:
        return False
    return done.returncode == 0


def _reconfigured(
    address: str, names: str, before: dict[str, str], changes: list[dict[str, Any]]
) -> dict[str, str]:
    """The command returns before it takes effect."""
    htcondor2.send_command(_location(address), htcondor2.DaemonCommand.Reconfig)
    deadline = time.monotonic() + RECONFIG_SECONDS
    while True:
        time.sleep(0.1)
        values = _read(address, names)
        is_expected = all(values.get(it["name"]) == it["expected"] for it in changes)
        if is_expected or values != before or time.monotonic() > deadline:
            return values


def _is_admin(address: str) -> bool:
    try:
        return bool(htcondor2.ping(_location(address), "ADMINISTRATOR")["AuthorizationSucceeded"])
    except (htcondor2.HTCondorException, KeyError):
        return False


def _location(address: str) -> Any:
    """The bindings send no command to a slot's ad. As a master's, it reaches the startd alone."""
    return classad2.ClassAd({"MyAddress": address, "MyType": "DaemonMaster", "Name": "startd"})
