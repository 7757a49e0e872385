"""Reads settings from the environment. A refusal names the variable, and repeats no secret."""

import ipaddress
import os
import re
from collections.abc import Collection
from difflib import get_close_matches
from urllib.parse import SplitResult, urlsplit

from django.core.exceptions import ImproperlyConfigured

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

PREFIX = "POOLWEB_"
SERVER_VARIABLES = (
    "DATABASE_URL",
    "REDIS_URL",
    "POOLWEB_ALLOWED_HOSTS",
    "POOLWEB_DATA_DIR",
    "POOLWEB_DEBUG",
    "POOLWEB_HSTS_SECONDS",
    "POOLWEB_JOIN_TOKEN",
    "POOLWEB_MAIL_FROM",
    "POOLWEB_MAIL_URL",
    "POOLWEB_PUBLIC_URL",
    "POOLWEB_ROLE",
    "POOLWEB_SECRET_KEY",
    "POOLWEB_TRUSTED_PROXIES",
)
# Agents and commands read these, perhaps in the server's own shell.
CLIENT_VARIABLES = (
    "POOLWEB_AGENT_DIR",
    "POOLWEB_AGENT_RESTART_AS",
    "POOLWEB_POOL",
    "POOLWEB_TOKEN",
    "POOLWEB_URL",
)
LOOPBACK = ("localhost", "127.0.0.1", "::1")
HOST = re.compile(r"\.?[a-z0-9-]+(\.[a-z0-9-]+)*|\[[0-9a-f:.]+\]", re.IGNORECASE)
SHORTEST_SECRET_KEY = 50


def refuse_unknown(more: Collection[str]) -> None:
    known = (*SERVER_VARIABLES, *CLIENT_VARIABLES, *more)
    by_stem = {name.removeprefix(PREFIX): name for name in known}
    for name in sorted(os.environ):
        if name.startswith(PREFIX) and name not in known:
            near = get_close_matches(name.removeprefix(PREFIX).upper(), by_stem, n=1)
            advice = f"Did you mean {by_stem[near[0]]}?" if near else "Unset it."
            raise ImproperlyConfigured(f"{name} is not a setting of poolweb. {advice}")


def words(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def flag(name: str) -> bool:
    value = os.environ.get(name, "")
    if value not in ("", "0", "1"):
        raise ImproperlyConfigured(f"{name} must be 1 or 0")
    return value == "1"


def whole_number(name: str, default: int) -> int:
    value = os.environ.get(name) or str(default)
    if not re.fullmatch(r"[0-9]{1,9}", value):
        raise ImproperlyConfigured(f"{name} must be a whole number of up to nine digits")
    return int(value)


def networks(name: str) -> list[Network]:
    try:
        found = [ipaddress.ip_network(word) for word in words(name)]
    except ValueError as error:
        raise ImproperlyConfigured(
            f"{name} must list addresses or networks, such as 127.0.0.1 or 10.0.0.0/24: {error}"
        ) from None
    if any(network.prefixlen == 0 for network in found):
        raise ImproperlyConfigured(f"{name} would trust everyone; list only your own proxies")
    return found


def hosts(name: str) -> list[str]:
    if not all(word == "*" or HOST.fullmatch(word) for word in words(name)):
        raise ImproperlyConfigured(
            f"{name} must list host names, such as pool.example.org, with no scheme or port"
        )
    return words(name)


def url(name: str, *schemes: str) -> str:
    text = os.environ.get(name, "")
    if text and text.partition("://")[0] not in schemes:
        raise ImproperlyConfigured(f"{name} must start with {schemes[0]}://")
    if not _is_well_formed(text):
        raise ImproperlyConfigured(
            f"{name} is not a valid URL. Check its port, and percent-encode any space, /, ?, # or "
            "@ in its password"
        )
    return text


def _is_well_formed(text: str) -> bool:
    """A password that spills into another part would be shown in errors as a host or a name."""
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        return False
    has_spilled = text.count("@") > 1 or "@" in parts.path or "#" in text
    has_spilled |= "@" in parts.query and not parts.path
    return port != 0 and text.isprintable() and " " not in text and not has_spilled


def redis_url(name: str) -> str:
    text = url(name, "redis", "rediss")
    parts = urlsplit(text)
    if text and not (parts.hostname and re.fullmatch(r"/?[0-9]*", parts.path)):
        raise ImproperlyConfigured(f"{name} must be redis://[:PASSWORD@]HOST[:PORT][/NUMBER]")
    return text


def site_url(name: str) -> str:
    """In the form in which browsers send it as the Origin."""
    parts = urlsplit(url(name, "https", "http"))
    if not parts.scheme:
        return ""
    if not _is_bare_site(parts):
        raise ImproperlyConfigured(
            f"{name} must be a host and no more, such as https://pool.example.org: poolweb cannot "
            "be served under a path"
        )
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}"


def _is_bare_site(parts: SplitResult) -> bool:
    host = parts.netloc.removesuffix(f":{parts.port}")
    return bool(HOST.fullmatch(host)) and not parts.path.strip("/") and not parts.query


def strong_key(key: str, source: str) -> str:
    """By the measure of Django's `check --deploy`."""
    if len(key) < SHORTEST_SECRET_KEY or len(set(key)) < 5 or key.startswith("django-insecure-"):
        raise ImproperlyConfigured(
            f"{source} is too weak: it needs {SHORTEST_SECRET_KEY} random characters or more, "
            "such as those of `openssl rand -hex 32`"
        )
    return key
