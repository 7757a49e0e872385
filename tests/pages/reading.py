"""Visiting pages as someone, and reading what they say."""

import html
import re

from django.test import Client

MAIN = "/pools/main"
HTMX = {"HX-Request": "true"}


def as_user(user, **options):
    client = Client(**options)
    client.force_login(user)
    return client


def words(response):
    """The page's text, with no markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def job_rows(response):
    return re.findall(r'<tr id="job-([0-9.]+)"', response.text)


def error_beside(response, field):
    found = re.search(rf'id="id_{field}_error">(.*?)</p>', response.text, re.DOTALL)
    return html.unescape(found[1]) if found else ""


def secret_in(response):
    return html.unescape(re.search(r'id="secret">(.*?)</pre>', response.text)[1])


def value_of(response, name):
    return re.search(rf'name="{name}" value="(\w+)"', response.text)[1]
