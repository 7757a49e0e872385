"""Django's mail settings, from the environment. No message here repeats a password."""

import re
from dataclasses import dataclass, field
from email.utils import parseaddr
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured

from poolweb.config.environment import LOOPBACK

PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}


@dataclass(frozen=True)
class MailServer:
    host: str = ""  # none: mail is off
    port: int = 0
    scheme: str = ""
    user: str = ""
    password: str = field(default="", repr=False)


def mail_server(url: str, sender: str, public_url: str) -> MailServer:
    if not url:
        return MailServer()
    server = _parsed(url)
    if server.password and server.scheme == "smtp" and server.host not in LOOPBACK:
        raise ImproperlyConfigured(
            "POOLWEB_MAIL_URL would send its password in the clear; use smtp+starttls:// or smtps://"
        )
    if not sender.isprintable() or not re.fullmatch(r"[^@\s]+@[^@\s]+", parseaddr(sender)[1]):
        raise ImproperlyConfigured(
            "With POOLWEB_MAIL_URL, set POOLWEB_MAIL_FROM to an address such as pool@example.org"
        )
    if not public_url:
        raise ImproperlyConfigured(
            "With POOLWEB_MAIL_URL, set POOLWEB_PUBLIC_URL too: messages link to it"
        )
    return server


def _parsed(url: str) -> MailServer:
    malformed = ImproperlyConfigured(
        "POOLWEB_MAIL_URL must be smtp://, smtp+starttls:// or smtps://, and then "
        "[USER:PASSWORD@]HOST[:PORT]. Percent-encode any /, ? or # in the password"
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise malformed from None
    has_more = parts.path.strip("/") or parts.query or parts.fragment
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    if parts.scheme not in PORTS or not parts.hostname or has_more or bool(user) != bool(password):
        raise malformed
    return MailServer(parts.hostname, port or PORTS[parts.scheme], parts.scheme, user, password)
