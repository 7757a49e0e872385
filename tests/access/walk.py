"""Sends a rule's request as some caller, and says what is wrong with the answer."""

import html
import json
import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import get_resolver, resolve

from poolweb.web.middleware import API_DOCS_POLICY, CONTENT_POLICY
from tests.access.rules import API, OWNER
from tests.access.world import PRIVATE

CSRF_TOKEN = "t" * 32
MAY_READ_PRIVATE = OWNER | {"agent"}


@dataclass
class Answer:
    status: int
    headers: dict
    text: str
    changed: list

    @property
    def is_refusal(self):
        return self.status in (401, 403, 404) or self.headers.get("Location", "").startswith(
            "/sign-in/?next"
        )


def routes(patterns=None, prefix=""):
    """As `resolve` spells them."""
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        if hasattr(each, "url_patterns"):
            yield from routes(each.url_patterns, route)
        else:
            yield route


class Walker:
    def __init__(self, world):
        self.world = world
        self.client = Client(enforce_csrf_checks=True)

    def url(self, rule):
        return rule.path.replace("~", "/pools/main").format(**self.world.names)

    def route(self, rule):
        return resolve(urlsplit(self.url(rule)).path).route

    def send(self, rule, caller, *, takes_token=None, csrf=True, headers=None):
        world, client = self.world, self.client
        takes_token = rule in API if takes_token is None else takes_token
        session, bearer = world.sessions.get(caller), world.bearers.get(caller)
        if caller == "muddler":
            session, bearer = (
                (world.sessions["admin"], None) if takes_token else (None, world.bearers["admin"])
            )
        elif session:
            session, bearer = (None, bearer) if takes_token else (session, None)
        client.cookies.clear()
        client.cookies[settings.CSRF_COOKIE_NAME] = CSRF_TOKEN
        if session:
            client.cookies[settings.SESSION_COOKIE_NAME] = session
        headers = dict(headers or {})
        headers |= {"Authorization": f"Bearer {bearer}"} if bearer else {}
        headers |= {"X-CSRFToken": CSRF_TOKEN} if csrf else {}
        with world.undone() as changed:
            response = self._request(rule, takes_token or rule.is_json, headers)
            body = b"".join(response) if response.streaming else response.content
        return Answer(
            response.status_code, response.headers, body.decode(errors="replace"), changed
        )

    def _request(self, rule, is_json, headers):
        url, body = self.url(rule), rule.body
        if isinstance(body, bytes):
            return self.client.generic(rule.method, url, body, headers=headers)
        body = {name: self._filled(value) for name, value in body.items()}
        has_files = any(isinstance(each, SimpleUploadedFile) for each in body.values())
        if rule.method == "POST" and (has_files or not is_json):
            return self.client.post(url, body, headers=headers)
        data = "" if rule.method == "GET" else json.dumps(body)
        return self.client.generic(rule.method, url, data, "application/json", headers=headers)

    def _filled(self, value):
        if isinstance(value, bytes):
            return SimpleUploadedFile("dump.txt", value)
        return value.format(**self.world.names) if isinstance(value, str) else value

    def completed(self, rule):
        """With what the admin's review gave, so that even a stranger sends the final step."""
        if not rule.reviewed:
            return rule
        review = self.send(rule, "admin").text
        found = re.search(rf'name="{rule.reviewed}" value="(\w+)"', review)
        assert found, f"{rule.path} showed no review: {re.findall('error.*', review)}"
        return replace(rule, body=rule.body | {rule.reviewed: found[1]})

    def faults(self, rule, caller, answer):
        yield from self.leaks(rule, caller, answer)
        if caller not in rule.who:
            if not answer.is_refusal and not (rule.skips and caller == "other"):
                yield f"was not refused: {answer.status}"
            if answer.changed:
                yield f"changed {answer.changed}"
            return
        is_success = answer.status < 400 and not answer.is_refusal
        if not (answer.status == rule.status if rule.status else is_success):
            yield f"failed: {answer.status} {answer.text[:150] if rule in API else ''}"
        elif bool(answer.changed) != rule.writes:
            yield f"changed {answer.changed or 'nothing'}"
        elif rule.shows not in answer.text:
            yield f"does not show {rule.shows}"

    def leaks(self, rule, caller, answer):
        """What holds for every answer."""
        said = html.unescape(f"{answer.headers} {answer.text}")
        if caller not in MAY_READ_PRIVATE and (found := PRIVATE.search(said)):
            yield f"shows {found[0]}"
        secrets = [*self.world.credentials, *self.world.digests]
        if caller != "agent":
            secrets.append(self.world.names["run_token"])
        if any(each in said and each not in self.url(rule) for each in secrets):
            yield "shows a token"
        policy = API_DOCS_POLICY if rule.path == "/api/docs" else CONTENT_POLICY
        if not answer.headers.get("Content-Security-Policy", "").startswith(
            (policy, "sandbox; default-src 'none'")
        ):
            yield "lacks the content security policy"
