"""What an HTCondor IDTOKEN says of itself. Only the pool can tell whether it is genuine."""

import base64
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

MAX_LENGTH = 8000
_FORM = re.compile(r"eyJ[\w-]+\.([\w-]+)\.[\w-]+", re.ASCII)
_IDENTITY = re.compile(r"[\w.+-]{1,100}(@[\w.:-]{1,200})?", re.ASCII)


@dataclass(frozen=True)
class Claims:
    identity: str
    expires_at: datetime | None
    levels: list[str]  # to which it is limited, such as READ; empty if it is not


def read_claims(token: str) -> Claims | None:
    """None for anything that is not a token."""
    parts = _FORM.fullmatch(token) if len(token) <= MAX_LENGTH else None
    if not parts:
        return None
    try:
        claims = json.loads(base64.urlsafe_b64decode(parts[1] + "=="))
        expires_at = datetime.fromtimestamp(claims["exp"], UTC) if "exp" in claims else None
        levels = re.findall(r"condor:/(\w+)", claims.get("scope", ""), re.ASCII)
        is_named = _IDENTITY.fullmatch(claims["sub"])
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        OSError,
        RecursionError,
    ):
        return None
    return Claims(claims["sub"], expires_at, levels) if is_named else None
