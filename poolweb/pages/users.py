"""For admins: who may sign in, and with what rights."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from matchmaking.models import User
from matchmaking.services.accounts import users as accounts
from matchmaking.services.accounts.identities import identity_reset
from matchmaking.services.checks import require_admin
from matchmaking.services.errors import NotFoundError
from matchmaking.services.mail.outbox import address_set, mail_trouble
from poolweb.pages.common import Request, paged, public_url, refusals_shown_in, shown_once


class AdminFlagForm(forms.Form):
    is_admin = forms.BooleanField(
        label="Admin", required=False, help_text="Manages all jobs, policy, machines and users."
    )


class InviteForm(AdminFlagForm):
    username = forms.CharField(
        label="User name",
        help_text="Lower case. It is the Owner of their jobs.",
        widget=forms.TextInput({"autocapitalize": "none", "autocomplete": "off"}),
    )
    email = forms.EmailField(required=False, help_text="Optional. You pass the link on yourself.")

    single_sign_on = forms.BooleanField(
        label="Single sign-on",
        required=False,
        initial=True,
        help_text="The first to sign on under this name gets the account. They need no link.",
    )

    field_order = ["username", "email"]

    def __init__(self, data: QueryDict | None) -> None:
        super().__init__(data)
        if not settings.SIGN_ON.is_on:
            del self.fields["single_sign_on"]


class RightsForm(AdminFlagForm):
    unix_account = forms.CharField(
        required=False, help_text="Their jobs run under it. If empty, under a uid of their own."
    )
    email = forms.EmailField(required=False, help_text="Their mail goes here. If empty, none.")


def users(request: Request) -> HttpResponse:
    require_admin(request.user, "manage users")
    form = InviteForm(request.POST or None)
    if form.is_valid():
        signs_on = form.cleaned_data.pop("single_sign_on", False)
        with refusals_shown_in(form), transaction.atomic():
            person, secret = accounts.user_invite(actor=request.user, **form.cleaned_data)
            if signs_on:
                return _sign_on_reset(request, person, is_awaited=True)
            return _link_page(request, person, secret)
    page = paged(
        request, User.objects.select_related("identity").order_by("-is_active", "username")
    )
    return render(
        request, "pages/users.html", {"form": form, "page": page, "mail_trouble": mail_trouble()}
    )


def user(request: Request, user_id: int) -> HttpResponse:
    person = _managed_user(request, user_id)
    initial = {"is_admin": person.is_superuser, "unix_account": person.unix_account}
    form = RightsForm(request.POST or None, initial=initial | {"email": person.email})
    if form.is_valid():
        with refusals_shown_in(form), transaction.atomic():
            address_set(actor=request.user, user=person, email=form.cleaned_data.pop("email"))
            accounts.user_update(actor=request.user, user=person, **form.cleaned_data)
            messages.success(request, f"Saved {person}.")
            return redirect("users")
    context = {"form": form, "person": person, "has_single_sign_on": settings.SIGN_ON.is_on}
    return render(request, "pages/user.html", context)


@require_POST
def single_sign_on(request: Request, user_id: int) -> HttpResponse:
    person = _managed_user(request, user_id)
    return _sign_on_reset(request, person, is_awaited="awaited" in request.POST)


def _sign_on_reset(request: Request, person: User, *, is_awaited: bool) -> HttpResponse:
    identity_reset(actor=request.user, user=person, is_awaited=is_awaited)
    messages.success(
        request, f"{person} {'can now' if is_awaited else 'cannot'} use single sign-on."
    )
    return redirect("users")


@require_POST
def reset_password(request: Request, user_id: int) -> HttpResponse:
    person = _managed_user(request, user_id)
    return _link_page(request, person, accounts.password_reset(actor=request.user, user=person))


@require_POST
def deactivate(request: Request, user_id: int) -> HttpResponse:
    person = _managed_user(request, user_id)
    held = accounts.user_deactivate(actor=request.user, user=person)
    messages.success(request, f"Deactivated {person}, and held {held:,} job{pluralize(held)}.")
    return redirect("users")


@require_POST
def reactivate(request: Request, user_id: int) -> HttpResponse:
    person = _managed_user(request, user_id)
    accounts.user_reactivate(actor=request.user, user=person)
    messages.success(request, f"Reactivated {person}. Held jobs stay held until they are released.")
    return redirect("users")


def _managed_user(request: Request, user_id: int) -> User:
    require_admin(request.user, "manage users")
    person = User.objects.filter(pk=user_id).first()
    if person is None:
        raise NotFoundError("There is no such user.")
    return person


def _link_page(request: Request, person: User, secret: str) -> HttpResponse:
    link = public_url(request, reverse("link", args=[secret]))
    return shown_once(request, "link", link, person=person)
