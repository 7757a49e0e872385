"""Settings for the ways of signing in.

In every request, `META["REMOTE_ADDR"]` is the real client, and `META["POOLWEB_VIA_TRUSTED_PROXY"]`
says whether the direct peer is one of `settings.TRUSTED_PROXIES`. See proxies.py.
"""

from typing import Any

from poolweb.environment import Network

# The variables read here. Any other POOLWEB_ name stops start-up as a misspelling.
VARIABLES: tuple[str, ...] = ()


def sign_in_settings(
    *, public_url: str, trusted_proxies: list[Network], apps: list[str], middleware: list[str]
) -> dict[str, Any]:
    """Django settings to add or replace, such as AUTHENTICATION_BACKENDS or MIDDLEWARE."""
    return {}
