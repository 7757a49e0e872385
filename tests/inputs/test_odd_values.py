"""Every field that a page reads, given values that no browser would send."""

# ruff: noqa: F811

import re
from urllib.parse import parse_qsl

import pytest
from django.db import transaction
from django.test import Client

from tests.pages.busy import busy  # noqa: F401
from tests.pages.catalogue import LIVE, STILL

ODD = ["a\0", "9" * 30, "9" * 5000, "²", "9999-12-31"]
FORM = re.compile(r"<form\b([^>]*)>(.*?)</form>", re.S)
CONTROL = re.compile(r"<(?:input|select|textarea|button)\b[^>]*>")
LINKED = re.compile(r'href="[^"]*\?([^"#]*)')


def attribute(tag, name):
    found = re.search(rf'\b{name}="([^"]*)"', tag)
    return found[1].replace("&amp;", "&") if found else ""


def requests_of(url, html):
    """The method, address and usual fields of each of a page's forms, and of its own links."""
    path, _, query = url.partition("?")
    queries = "&".join([*LINKED.findall(html), query]).replace("&amp;", "&")
    yield "get", path, dict.fromkeys(dict(parse_qsl(queries)), "") | dict(parse_qsl(query))
    for tag, body in FORM.findall(html):
        fields = {attribute(it, "name"): attribute(it, "value") for it in CONTROL.findall(body)}
        fields = {k: v for k, v in fields.items() if k not in ("", "csrfmiddlewaretoken")}
        method = attribute(tag, "method").lower() or "get"
        yield method, attribute(tag, "action") or (url if method == "post" else path), fields


def faults(admin, variants):
    client, seen, found = Client(), set(), []
    client.force_login(admin)
    for url in [*LIVE, *STILL]:
        for method, path, usual in requests_of(url, client.get(url).content.decode()):
            key = method, re.sub(r"\d+", "", path.partition("?")[0]), tuple(usual)
            if key in seen or not usual or not path.startswith(("/pools/", "/users/", "/account/")):
                continue
            seen.add(key)
            for changed in variants(usual):
                with transaction.atomic():
                    try:
                        getattr(client, method)(path, usual | changed)
                    except Exception as error:
                        found.append(f"{method} {path} {ascii(changed)[:60]}: {error!r:.100}")
                    transaction.set_rollback(True)
    assert len(seen) > 30
    return found


def test_no_page_fails_with_all_its_fields_odd(admin, busy):
    assert faults(admin, lambda usual: [dict.fromkeys(usual, each) for each in ODD[:2]]) == []


@pytest.mark.long
def test_no_page_fails_with_any_one_field_odd(admin, busy):
    found = faults(admin, lambda usual: [{name: each} for name in usual for each in ODD])
    assert not found, "\n".join(found)
