"""Calling the API as a script does."""

import json

from django.test import Client

from matchmaking.services.accounts.users import token_create


def bearing(token):
    return Client(headers={"Authorization": f"Bearer {token}"})


def post(client, path, **body):
    return client.post(path, json.dumps(body), "application/json")


def script_of(user):
    return bearing(token_create(user=user, name="test"))
