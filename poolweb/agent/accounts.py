"""Chooses the Unix account that a job runs as."""

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Launch
from poolweb.agent import system
from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import Account

# Below 65536, since many containers have no more, and clear of the ranges that systemd hands out.
DEFAULT_FIRST_UID = 50_000
MAX_UID = 2**31 - 1


def home_for(launch: Launch) -> str | None:
    """Only a job that runs in place has its account's home."""
    return system.home_of(launch.account) if launch.in_place and launch.account else None


def account_for(launch: Launch, first_uid: int) -> Account | None:
    """None means the agent's own."""
    if not system.can_switch_accounts():
        if launch.in_place and launch.account not in (None, system.own_account()):
            raise StartError(
                f"The job must run as {launch.account!r}, and this machine's agent cannot switch "
                "accounts. Run the agent as root, or take it out of the file system domain."
            )
        return None
    if launch.account is not None:
        return _named_account(launch.account)
    return _numbered_account(first_uid + launch.user_number)


def _named_account(name: str) -> Account:
    account = system.find_account(name)
    if account is None:
        raise StartError(
            f"The machine has no account {name!r}. Ask an admin to create it, or to map you to "
            "another.",
            HoldCode.FAILED_TO_ACCESS_USER_ACCOUNT,
        )
    if account.uid == 0:
        raise StartError(
            f"The account {name!r} is root, and jobs never run as root. "
            "Ask an admin to map you to another account.",
            HoldCode.FAILED_TO_ACCESS_USER_ACCOUNT,
        )
    return account


def _numbered_account(uid: int) -> Account:
    advice = "Start the agent with a --first-uid that begins a free range."
    if not 0 < uid <= MAX_UID:
        raise StartError(f"The job's uid would be {uid}, which no job can have. {advice}")
    if owner := system.owner_of(uid):
        raise StartError(f"The job's uid and gid would be {uid}, which {owner} has. {advice}")
    return Account(uid, uid, [])
