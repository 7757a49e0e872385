"""No account is switched: every job runs as the agent's own."""

import os
from contextlib import AbstractContextManager, nullcontext

from poolweb.agent.run_folder import Account


def can_switch_accounts() -> bool:
    return False


def own_account() -> str:
    return os.environ.get("USERNAME", "")


def find_account(name: str) -> Account | None:
    return None


def home_of(name: str) -> str | None:
    return os.environ.get("USERPROFILE") if name == own_account() else None


def owner_of(number: int) -> str | None:
    return None


def acting_as(account: Account | None) -> AbstractContextManager[None]:
    return nullcontext()
