"""Reads settings from the environment. A refusal names the variable, and repeats no secret."""

import ipaddress
import os

from django.core.exceptions import ImproperlyConfigured

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def words(name: str) -> list[str]:
    return os.environ.get(name, "").replace(",", " ").split()


def flag(name: str) -> bool:
    value = os.environ.get(name, "")
    if value not in ("", "0", "1"):
        raise ImproperlyConfigured(f"{name} must be 1 or 0")
    return value == "1"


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
