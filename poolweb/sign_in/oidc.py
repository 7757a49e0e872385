"""Signing in at an OpenID Connect provider: the code flow, with state, nonce and PKCE."""

import logging
from functools import cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingStateError, OAuthError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from joserfc.errors import JoseError
from requests import RequestException

from matchmaking.formats.text import storable
from matchmaking.services.accounts.identities import Visitor
from matchmaking.services.errors import ForbiddenError, ServiceError
from poolweb.config.sign_in import OidcSettings

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
# A malformed answer makes the libraries raise plain errors too.
FAULTS = (AuthlibBaseError, JoseError, RequestException, ValueError, LookupError, RuntimeError)


class ProviderError(ServiceError):
    status = 502

    def __init__(self, cause: object) -> None:
        logger.warning("Single sign-on failed: %.500r", str(cause))
        super().__init__(
            "The sign-in provider could not be reached, or its answer was not valid."
            " The server's log has the cause."
        )


def to_provider(request: HttpRequest, oidc: OidcSettings, callback_url: str) -> HttpResponse:
    """The session keeps the state, the nonce and the PKCE verifier."""
    try:
        redirect: HttpResponse = _client(oidc).authorize_redirect(request, callback_url)
    except FAULTS as error:
        raise ProviderError(error) from None
    return redirect


def from_provider(request: HttpRequest, oidc: OidcSettings) -> Visitor:
    if "error" in request.GET:
        raise ForbiddenError("The sign-in provider did not let you in.")
    try:
        claims = _claims(request, oidc)
    except MismatchingStateError:
        raise ForbiddenError("That sign-in was too old, or begun elsewhere. Try again.") from None
    except FAULTS as error:
        raise ProviderError(error) from None
    name, groups = claims.get(oidc.name_claim), claims.get(oidc.groups_claim)
    if not isinstance(name, str):
        raise ProviderError(f"no claim {oidc.name_claim}; see POOLWEB_OIDC_NAME_CLAIM")
    is_verified = claims.get("email_verified") is True
    if oidc.name_claim == "email" and not is_verified:
        raise ForbiddenError("The sign-in provider has not verified your mail address.")
    return Visitor(
        issuer=oidc.issuer,
        subject=str(claims["sub"]),
        name=name,
        email=storable(str(claims.get("email", ""))) if is_verified else "",
        groups=frozenset(
            each for each in (groups if isinstance(groups, list) else [groups]) if type(each) is str
        ),
    )


def _claims(request: HttpRequest, oidc: OidcSettings) -> dict[str, Any]:
    client = _client(oidc)
    required = {
        "iss": {"essential": True, "values": [oidc.issuer]},
        "aud": {"essential": True, "values": [oidc.client_id]},
        "sub": {"essential": True},
    }
    token = client.authorize_access_token(request, claims_options=required)
    # Only with an ID token does the library check anything, and replace `userinfo`.
    if "id_token" not in token:
        raise OAuthError(description="The provider sent no ID token.")
    claims = dict(token["userinfo"])
    admission = settings.SIGN_ON.admission
    lacks_groups = (admission["user_group"] or admission["admin_group"]) and (
        oidc.groups_claim not in claims
    )
    can_ask = "userinfo_endpoint" in client.server_metadata
    if can_ask and (lacks_groups or oidc.name_claim not in claims):
        return {**client.userinfo(token=token), **claims}
    return claims


@cache
def _client(oidc: OidcSettings) -> Any:
    """Discovery happens at the first sign-in, so a provider that is down stops no server."""
    client: Any = OAuth().register(
        "provider",
        client_id=oidc.client_id,
        client_secret=oidc.client_secret or None,
        server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": oidc.scopes,
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )
    if (issuer := client.load_server_metadata().get("issuer")) != oidc.issuer:
        raise ValueError(f"POOLWEB_OIDC_ISSUER is {oidc.issuer}, but the provider says {issuer}")
    return client
