"""Signing in at a provider, or on a proxy's word."""

import asyncio
import base64
from ipaddress import ip_network

import httpx
import pytest
from django.conf import settings as live_settings
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from matchmaking.models import User
from matchmaking.services.accounts.users import console_access, token_create, user_deactivate
from poolweb import asgi
from poolweb.config.sign_in import sign_on_settings
from tests.pages.reading import as_user, words
from tests.support.provider import CLIENT, SECRET, Provider, new_key

PUBLIC = "http://testserver"
PROXY = "10.0.0.1"
CY = {"sub": "1001", "preferred_username": "Cy"}


@pytest.fixture
def configure(settings, monkeypatch):
    def read(public_url=PUBLIC, proxies=(PROXY,), **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"POOLWEB_{name}", value)
        settings.PUBLIC_URL, settings.TRUSTED_PROXIES = public_url, list(map(ip_network, proxies))
        settings.SIGN_ON = sign_on_settings(
            public_url=public_url, trusted_proxies=settings.TRUSTED_PROXIES
        )

    return read


@pytest.fixture
def provider(configure, pool):
    provider = Provider()
    configure(OIDC_ISSUER=provider.url, OIDC_CLIENT_ID=CLIENT, OIDC_CLIENT_SECRET=SECRET)
    yield provider
    provider.stop()


def who(client, **request):
    page = client.get("/account/", **request)
    return page.wsgi_request.user.username if page.status_code == 200 else None


def way_back(client, page="/"):
    return httpx.get(client.get("/oidc/start/", {"next": page}).url).headers["Location"]


def sign_on(provider, **claims):
    """Who that makes the visitor, or else what they are told."""
    provider.claims, client = CY | claims, Client()
    answer = client.get(way_back(client))
    return who(client) or words(answer)


def test_it_is_off_by_default(pool, ann):
    client = Client(headers={"X-Remote-User": "ann"})
    assert "single sign-on" not in words(client.get("/sign-in/"))
    assert (client.get("/oidc/start/").status_code, who(client)) == (404, None)


def test_an_invited_user_signs_on_and_lands_on_the_page_they_wanted(provider, admin):
    assert "There is no account cy" in sign_on(provider)
    as_user(admin).post("/users/", {"username": "cy", "single_sign_on": "on"})
    provider.claims |= {"email": "cy@example.org", "email_verified": True}
    client = Client()
    assert b'href="/oidc/start/?next=/account/"' in client.get("/account/", follow=True).content
    assert client.get(way_back(client, "/account/")).url == "/account/"
    assert (who(client), User.objects.get(username="cy").email) == ("cy", "cy@example.org")
    assert client.session.get_expiry_age() == live_settings.SESSION_COOKIE_AGE
    assert client.get(way_back(client, "//example.invalid/")).url == "/"

    client.post("/account/", {"password": "staple gun kit", "again": "staple gun kit"})
    assert not User.objects.get(username="cy").has_usable_password()
    as_user(admin).post(f"/users/{User.objects.get(username='cy').pk}/single-sign-on/")
    assert who(client) is None
    assert "not tied" in sign_on(provider)


def test_the_subject_keeps_the_account_and_a_name_or_address_takes_none(provider, configure, admin):
    configure(SSO_ANYONE_JOINS="1")
    User.objects.update(email="boss@example.org")
    assert sign_on(provider, email="boss@example.org", email_verified=True) == "cy"
    assert sign_on(provider, preferred_username="admin") == "cy"
    assert "not tied" in sign_on(provider, sub="2")
    assert "not tied" in sign_on(provider, sub="2", preferred_username="admin")

    as_user(admin).post(f"/users/{admin.pk}/single-sign-on/", {"awaited": ""})
    assert sign_on(provider, sub="2", preferred_username="admin") == "admin"
    assert "not tied" in sign_on(provider, sub="3", preferred_username="admin")

    user_deactivate(actor=admin, user=User.objects.get(username="cy"))
    assert "deactivated" in sign_on(provider)
    assert "deactivated" in sign_on(provider, preferred_username="cy2")


def test_groups_say_who_comes_in_and_who_is_admin_at_every_sign_in(provider, configure):
    configure(SSO_USER_GROUP="lab", SSO_ADMIN_GROUP="ops")
    assert "Only members of lab" in sign_on(provider, groups="laboratory")
    for groups, is_admin in ((["lab"], False), (["ops"], True), (["lab", 7], False)):
        assert sign_on(provider, groups=groups) == "cy"
        assert User.objects.get().is_admin == is_admin
    assert "Only members of lab" in sign_on(provider)
    provider.userinfo = {"groups": ["lab"]}
    assert sign_on(provider) == "cy"
    provider.userinfo |= {"sub": "another"}
    assert "not valid" in sign_on(provider)


def test_an_address_is_a_name_only_if_it_is_verified_and_of_the_domain(provider, configure):
    configure(SSO_ANYONE_JOINS="1", SSO_DOMAIN="example.org", OIDC_NAME_CLAIM="email")
    assert "not verified" in sign_on(provider, email="cy@example.org")
    for name in ("cy@example.com", "\N{KELVIN SIGN}im@example.org", "c" * 65, "c\0y", ""):
        assert "cannot be a user name" in sign_on(provider, email=name, email_verified=True)
    assert sign_on(provider, email="Cy@Example.org", email_verified=True) == "cy"


def unsigned(tokens):
    header = base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    return tokens | {"id_token": f"{header}.{tokens['id_token'].split('.')[1]}."}


def test_a_spoilt_answer_signs_nobody_in(provider, configure):
    configure(SSO_ANYONE_JOINS="1")
    for claims in (
        {"nonce": "another"},
        {"aud": "another", "azp": CLIENT},
        {"iss": "https://example.invalid"},
        {"exp": 1},
        {"sub": ""},
        {"preferred_username": None},
    ):
        assert "not valid" in sign_on(provider, **claims), claims
    provider.signer = new_key("first")
    assert "not valid" in sign_on(provider)
    provider.signer = provider.key
    for provider.tokens in (unsigned, lambda _: {"access_token": "a", "userinfo": CY}):
        assert "not valid" in sign_on(provider)
    assert not User.objects.exists()


def test_the_provider_may_change_its_key(provider, configure):
    configure(SSO_ANYONE_JOINS="1")
    assert sign_on(provider) == "cy"
    provider.key = provider.signer = new_key("second")
    assert sign_on(provider) == "cy"


def test_a_code_works_once_and_only_in_the_browser_that_asked(provider, configure):
    configure(SSO_ANYONE_JOINS="1")
    provider.claims, first, second = CY, Client(), Client()
    url, other = way_back(first), way_back(second)
    assert "begun elsewhere" in words(second.get(url))
    assert "begun elsewhere" in words(Client().get("/oidc/callback/"))
    assert "did not let you in" in words(second.get("/oidc/callback/?error=access_denied"))
    assert first.get(url).status_code == 302
    assert first.get(url).status_code == 403
    stolen = way_back(Client()).partition("&state")[0]
    assert second.get(f"{stolen}&state{other.partition('&state')[2]}").status_code == 502
    assert who(second) is None


def test_a_provider_that_is_down_or_misnamed_leaves_passwords_working(
    provider, configure, ann, caplog
):
    configure(OIDC_ISSUER=provider.url + "/")
    assert Client().get("/oidc/start/").status_code == 502
    assert f"but the provider says {provider.url}" in caplog.text
    provider.stop()
    client = Client()
    assert "could not be reached" in words(client.get("/oidc/start/"))
    client.post("/sign-in/", {"username": "ann", "password": "correct horse"})
    assert who(client) == "ann"


@pytest.fixture
def proxied(configure, pool):
    configure(
        PROXY_USER_HEADER="X-Remote-User",
        PROXY_GROUPS_HEADER="X-Remote-Groups",
        SSO_ANYONE_JOINS="1",
        SSO_ADMIN_GROUP="ops",
    )
    return Client(REMOTE_ADDR=PROXY)


def naming(user, groups=""):
    return {"headers": {"X-Remote-User": user, "X-Remote-Groups": groups}}


def test_only_a_trusted_proxy_is_believed_and_never_by_the_api(proxied, ann):
    outsider = Client(REMOTE_ADDR="10.0.0.2", headers={"X-Forwarded-For": PROXY})
    assert who(outsider, follow=False, **naming("cy")) is None
    assert outsider.get("/sign-in/", **naming("cy")).status_code == 200
    assert "not tied" in words(proxied.get("/sign-in/", **naming("ann")))
    assert "cannot be a user name" in words(proxied.get("/sign-in/", **naming("ann,cy")))
    assert who(proxied, follow=True, **naming("cy")) == "cy"
    assert proxied.get("/api/account", **naming("cy")).status_code == 401
    bearer = {"HTTP_AUTHORIZATION": f"Bearer {token_create(user=ann, name='laptop')}"}
    assert proxied.get("/api/account", **naming("cy"), **bearer).json()["username"] == "ann"


@pytest.mark.parametrize(
    "then", [{}, naming("di", "ops"), naming("cy"), naming("cy", "ops") | {"REMOTE_ADDR": "::2"}]
)
def test_the_session_ends_when_the_proxy_says_anything_else(proxied, then):
    assert proxied.get("/users/", follow=True, **naming("cy", "lab, ops")).status_code == 200
    proxied.get("/sign-in/", **naming("cy", "ops"))
    assert proxied.post("/account/", {"name": "laptop"}, **then).url.startswith("/sign-in/")
    assert not User.objects.filter(api_tokens__name="laptop").exists()
    assert who(proxied, **naming("cy", "ops")) is None


def test_behind_a_proxy_signing_out_holds_and_the_consoles_link_works(proxied):
    proxied.get("/sign-in/", **naming("cy"))
    assert "Continue as cy" in words(proxied.post("/sign-out/", follow=True, **naming("cy")))
    proxied.get(f"/link/{console_access()[0]}/", **naming("cy"))
    assert who(proxied, **naming("cy")) == "admin"
    assert who(proxied, **naming("di")) is None


def test_a_header_spelt_with_underscores_never_reaches_django(monkeypatch):
    passed = []

    async def inner(scope, *_):
        passed.extend(scope["headers"])

    monkeypatch.setattr(asgi, "turn_gate", inner)
    headers = [(b"x_remote_user", b"admin"), (b"x-remote-user", b"cy")]
    asyncio.run(asgi.application({"type": "http", "path": "/", "headers": headers}, None, None))
    assert passed == headers[1:]


ISSUER = {"OIDC_ISSUER": "https://id.example.org", "OIDC_CLIENT_ID": CLIENT}
HEADER = {"PROXY_USER_HEADER": "X-Remote-User"}


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        (HEADER | {"proxies": ()}, "needs POOLWEB_TRUSTED_PROXIES"),
        (HEADER | {"SSO_ADMIN_GROUP": "ops"}, "needs POOLWEB_PROXY_GROUPS_HEADER"),
        (HEADER | ISSUER, "not both"),
        ({"PROXY_USER_HEADER": "HTTP_REMOTE_USER"}, "must name a header"),
        ({"OIDC_CLIENT_ID": CLIENT}, "needs POOLWEB_OIDC_ISSUER"),
        ({"SSO_ANYONE_JOINS": "1"}, "needs POOLWEB_OIDC_ISSUER or"),
        (ISSUER | {"OIDC_CLIENT_ID": ""}, "needs POOLWEB_OIDC_CLIENT_ID"),
        (ISSUER | {"public_url": ""}, "needs POOLWEB_PUBLIC_URL"),
        (ISSUER | {"OIDC_ISSUER": "http://id.example.org"}, "https://"),
        (ISSUER | {"SSO_ANYONE_JOINS": "yes"}, "1 or 0"),
    ],
)
def test_a_wrong_setting_stops_start_up(configure, variables, told):
    with pytest.raises(ImproperlyConfigured, match=told):
        configure(**variables)
