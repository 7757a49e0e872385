"""Signing in and out, by password, by link or on a proxy's word."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import authenticate, login, logout
from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods, require_POST

from matchmaking.models import AccessLink, User
from matchmaking.models.accounts import MAX_USERNAME
from matchmaking.services.accounts.identities import Admission, Visitor, visitor_admit
from matchmaking.services.accounts.throttles import (
    ThrottledError,
    guess,
    link_throttles,
    password_throttles,
)
from matchmaking.services.accounts.users import (
    LONGEST_PASSWORD,
    link_find,
    link_spend,
    password_set,
)
from matchmaking.services.errors import InvalidError, ServiceError
from poolweb.pages.common import refusals_shown_in
from poolweb.pages.password_forms import NewPasswordForm
from poolweb.sign_in import proxy as proxy_sign_in
from poolweb.sign_in.known_browser import known_browser, remember_browser

MAX_NEXT = 2000


class SignInForm(forms.Form):
    username = forms.CharField(
        label="User name",
        max_length=MAX_USERNAME,
        widget=forms.TextInput(
            {"autofocus": True, "autocapitalize": "none", "autocomplete": "username"}
        ),
    )
    password = forms.CharField(
        max_length=LONGEST_PASSWORD,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )


@login_not_required
@sensitive_post_parameters()
def sign_in(request: HttpRequest) -> HttpResponse:
    form, visitor = SignInForm(request.POST or None), proxy_sign_in.from_proxy(request)
    try:
        if form.is_valid():
            with refusals_shown_in(form):
                return enter(request, _authenticated(request, form), wanted_page(request))
        elif visitor and request.method == "GET" and "signed-out" not in request.GET:
            return admit(request, visitor, wanted_page(request))
    except ServiceError as error:
        return sign_in_refused(request, error, form)
    return _sign_in_page(request, form)


def _authenticated(request: HttpRequest, form: SignInForm) -> User:
    """A name that nobody has is hashed, counted and refused like any other."""
    username = form.cleaned_data["username"].lower()
    throttles = password_throttles(
        username=username,
        address=request.META["REMOTE_ADDR"],
        known_browser=known_browser(request, username),
    )
    with guess(throttles):
        user = authenticate(request, username=username, password=form.cleaned_data["password"])
        if not isinstance(user, User):
            raise InvalidError("The user name or the password is wrong.")
        return user


def _sign_in_page(request: HttpRequest, form: SignInForm, **more: object) -> HttpResponse:
    context = {
        "form": form,
        "next": wanted_page(request),
        "has_provider": bool(settings.SIGN_ON.oidc),
        "visitor": proxy_sign_in.from_proxy(request),
    }
    return render(request, "pages/sign_in.html", context | more)


def sign_in_refused(
    request: HttpRequest, error: ServiceError, form: SignInForm | None = None
) -> HttpResponse:
    response = _sign_in_page(request, form or SignInForm(), refusal=str(error))
    response.status_code = error.status
    if isinstance(error, ThrottledError):
        response["Retry-After"] = error.seconds
    return response


def wanted_page(request: HttpRequest) -> str:
    url = request.POST.get("next") or request.GET.get("next", "")
    is_ours = url.startswith("/") and url_has_allowed_host_and_scheme(url, allowed_hosts=None)
    return url if is_ours and url.isprintable() and len(url) <= MAX_NEXT else reverse("home")


def admit(request: HttpRequest, visitor: Visitor, page: str) -> HttpResponse:
    user = visitor_admit(visitor=visitor, admission=Admission(**settings.SIGN_ON.admission))
    return enter(request, user, page)


def enter(request: HttpRequest, user: User, page: str) -> HttpResponse:
    login(request, user)
    request.session.set_expiry(None)  # It was short while they were at the provider.
    request.session[proxy_sign_in.SESSION_KEY] = proxy_sign_in.said(request)
    response = HttpResponseRedirect(page)
    remember_browser(request, response, user)
    return response


@login_not_required
@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    logout(request)
    # Otherwise the proxy's word would sign them in again at once.
    stay_out = "?signed-out" if proxy_sign_in.from_proxy(request) else ""
    return HttpResponseRedirect(reverse("sign-in") + stay_out)


@login_not_required
@require_http_methods(["GET", "POST"])  # A link checker's HEAD must not spend it.
@sensitive_post_parameters()
def link(request: HttpRequest, secret: str) -> HttpResponse:
    address = request.META["REMOTE_ADDR"]
    with guess(link_throttles(address=address, known_browser=known_browser(request))):
        found = link_find(secret)
    if found.purpose == AccessLink.Purpose.SIGN_IN:
        link_spend(found)
        return enter(request, found.user, reverse("home"))
    form = NewPasswordForm(request.POST or None)
    if form.is_valid():
        with refusals_shown_in(form), transaction.atomic():
            link_spend(found)
            password_set(user=found.user, password=form.cleaned_data["password"])
            messages.success(request, f"Your password is set. You are signed in as {found.user}.")
            return enter(request, found.user, reverse("home"))
    return render(request, "pages/set_password.html", {"form": form, "person": found.user})
