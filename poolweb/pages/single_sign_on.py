"""The way to an OpenID Connect provider and back."""

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_GET

from matchmaking.services.accounts.throttles import guess, provider_throttles
from matchmaking.services.errors import NotFoundError, ServiceError
from poolweb.config.sign_in import OidcSettings
from poolweb.pages.common import public_url
from poolweb.pages.sign_in import admit, sign_in_refused, wanted_page

NEXT = "after_sign_on"
SECONDS_TO_RETURN = 3600


@login_not_required
@require_GET
def start(request: HttpRequest) -> HttpResponse:
    """Reached by a link: `form-action` would stop a form's redirect to another site."""
    oidc = _provider()
    from poolweb.sign_in.oidc import to_provider  # Slow to import, and most servers never need it.

    try:
        with guess(provider_throttles(address=request.META["REMOTE_ADDR"])):
            redirect = to_provider(request, oidc, public_url(request, reverse("oidc-callback")))
    except ServiceError as error:
        return sign_in_refused(request, error)
    request.session[NEXT] = wanted_page(request)
    if not request.user.is_authenticated:
        request.session.set_expiry(SECONDS_TO_RETURN)
    return redirect


@login_not_required
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    oidc = _provider()
    from poolweb.sign_in.oidc import from_provider

    try:
        with guess(provider_throttles(address=request.META["REMOTE_ADDR"])):
            visitor = from_provider(request, oidc)
        return admit(request, visitor, request.session.pop(NEXT, reverse("home")))
    except ServiceError as error:
        return sign_in_refused(request, error)


def _provider() -> OidcSettings:
    if not settings.SIGN_ON.oidc:
        raise NotFoundError("This server has no sign-in provider.")
    return settings.SIGN_ON.oidc
