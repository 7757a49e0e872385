"""Settings for the ways of signing in. docs/operations/security.md explains them."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from poolweb.config.environment import LOOPBACK, Network, flag, words

OIDC_VARIABLES = (
    "POOLWEB_OIDC_ISSUER",
    "POOLWEB_OIDC_CLIENT_ID",
    "POOLWEB_OIDC_CLIENT_SECRET",
    "POOLWEB_OIDC_SCOPES",
    "POOLWEB_OIDC_NAME_CLAIM",
    "POOLWEB_OIDC_GROUPS_CLAIM",
)
PROXY_VARIABLES = ("POOLWEB_PROXY_USER_HEADER", "POOLWEB_PROXY_GROUPS_HEADER")
GROUP_VARIABLES = ("POOLWEB_SSO_USER_GROUP", "POOLWEB_SSO_ADMIN_GROUP")
ADMISSION_VARIABLES = (*GROUP_VARIABLES, "POOLWEB_SSO_ANYONE_JOINS", "POOLWEB_SSO_DOMAIN")
# The variables read here. Any other POOLWEB_ name stops start-up as a misspelling.
VARIABLES: tuple[str, ...] = (*OIDC_VARIABLES, *PROXY_VARIABLES, *ADMISSION_VARIABLES)

MAX_ISSUER = 255


@dataclass(frozen=True)
class OidcSettings:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    name_claim: str
    groups_claim: str


@dataclass(frozen=True)
class SignOnSettings:
    oidc: OidcSettings | None
    user_header: str
    groups_header: str
    admission: dict[str, Any]  # for `Admission`, which cannot be imported before the models

    @property
    def is_on(self) -> bool:
        return bool(self.oidc or self.user_header)


def sign_on_settings(*, public_url: str, trusted_proxies: list[Network]) -> SignOnSettings:
    oidc = _oidc(public_url)
    user_header, groups_header = _proxy_headers(trusted_proxies)
    if oidc and user_header:
        raise ImproperlyConfigured("Set POOLWEB_OIDC_ISSUER or POOLWEB_PROXY_USER_HEADER, not both")
    if not oidc and not user_header:
        _refuse(ADMISSION_VARIABLES, "POOLWEB_OIDC_ISSUER or POOLWEB_PROXY_USER_HEADER")
    if user_header and not groups_header:
        _refuse(GROUP_VARIABLES, "POOLWEB_PROXY_GROUPS_HEADER")
    admission = {
        "anyone_joins": flag("POOLWEB_SSO_ANYONE_JOINS"),
        "user_group": _text("POOLWEB_SSO_USER_GROUP"),
        "admin_group": _text("POOLWEB_SSO_ADMIN_GROUP"),
        "domain": _text("POOLWEB_SSO_DOMAIN").removeprefix("@"),
    }
    return SignOnSettings(oidc, user_header, groups_header, admission)


def _oidc(public_url: str) -> OidcSettings | None:
    issuer = _text("POOLWEB_OIDC_ISSUER")
    if not issuer:
        _refuse(OIDC_VARIABLES, "POOLWEB_OIDC_ISSUER")
        return None
    if not _is_issuer(issuer):
        raise ImproperlyConfigured(
            "POOLWEB_OIDC_ISSUER must be the provider's https:// address, without /.well-known/"
        )
    if not (client_id := _text("POOLWEB_OIDC_CLIENT_ID")):
        raise ImproperlyConfigured("POOLWEB_OIDC_ISSUER needs POOLWEB_OIDC_CLIENT_ID")
    if not public_url:
        raise ImproperlyConfigured(
            "POOLWEB_OIDC_ISSUER needs POOLWEB_PUBLIC_URL, to which the provider sends people back"
        )
    scopes = words("POOLWEB_OIDC_SCOPES") or ["profile", "email"]
    return OidcSettings(
        issuer=issuer,
        client_id=client_id,
        client_secret=_text("POOLWEB_OIDC_CLIENT_SECRET"),
        scopes=" ".join(dict.fromkeys(["openid", *scopes])),
        name_claim=_text("POOLWEB_OIDC_NAME_CLAIM") or "preferred_username",
        groups_claim=_text("POOLWEB_OIDC_GROUPS_CLAIM") or "groups",
    )


def _is_issuer(text: str) -> bool:
    try:
        url = urlsplit(text)
    except ValueError:
        return False
    is_safe = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK)
    is_bare = not (url.query or url.fragment or url.username or "/.well-known" in url.path)
    return is_safe and is_bare and bool(url.hostname) and len(text) <= MAX_ISSUER


def _proxy_headers(trusted_proxies: list[Network]) -> tuple[str, str]:
    user, groups = map(_text, PROXY_VARIABLES)
    for name in PROXY_VARIABLES:
        if not re.fullmatch("[A-Za-z0-9-]*", _text(name)):
            raise ImproperlyConfigured(f"{name} must name a header, such as X-Remote-User")
    if not user:
        _refuse(PROXY_VARIABLES, "POOLWEB_PROXY_USER_HEADER")
    elif not trusted_proxies:
        raise ImproperlyConfigured(
            "POOLWEB_PROXY_USER_HEADER needs POOLWEB_TRUSTED_PROXIES: anyone can send a header"
        )
    return user, groups


def _refuse(names: tuple[str, ...], missing: str) -> None:
    for name in names:
        if _text(name) not in ("", "0"):
            raise ImproperlyConfigured(f"{name} needs {missing}")


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()
