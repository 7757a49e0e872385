"""Makes the users of a live pool, and prints their tokens and session cookies as JSON."""

import json

import django

ADMIN = "boss"
USERS = ("alice", "bob", "carol", "dave")


def main() -> None:
    django.setup()
    from django.conf import settings
    from django.test import Client

    from matchmaking.models import User
    from matchmaking.services.accounts.users import token_create

    found = {}
    for name in (ADMIN, *USERS):
        user, browser = User.objects.create_user(name, is_superuser=name == ADMIN), Client()
        browser.force_login(user)
        session = browser.cookies[settings.SESSION_COOKIE_NAME]
        found[name] = token_create(user=user, name="benchmark"), f"{session.key}={session.value}"
    print(json.dumps(found))


if __name__ == "__main__":
    main()
