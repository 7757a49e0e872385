"""Tokens, links and credentials. They are long and random, so a plain hash protects them."""

import hashlib
import secrets


def new_secret() -> str:
    return secrets.token_hex(24)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
