"""Unix accounts."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from poolweb.agent.run_folder import Account

assert sys.platform != "win32" or not TYPE_CHECKING
if sys.platform != "win32":
    import grp
    import pwd


def can_switch_accounts() -> bool:
    return os.geteuid() == 0


def own_account() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return ""


def find_account(name: str) -> Account | None:
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None
    return Account(entry.pw_uid, entry.pw_gid, os.getgrouplist(name, entry.pw_gid))


def home_of(name: str) -> str | None:
    try:
        return pwd.getpwnam(name).pw_dir
    except (KeyError, ValueError):
        return None


def owner_of(number: int) -> str | None:
    with suppress(KeyError):
        return f"the account {pwd.getpwuid(number).pw_name!r}"
    with suppress(KeyError):
        return f"the group {grp.getgrgid(number).gr_name!r}"
    return None


@contextmanager
def acting_as(account: Account | None) -> Iterator[None]:
    """Have only that account's rights for a while. Not for a process with threads."""
    if account is None:
        yield
        return
    gid, groups = os.getegid(), os.getgroups()
    try:
        os.setgroups(account.groups)
        os.setegid(account.gid)
        os.seteuid(account.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
