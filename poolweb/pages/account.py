"""The reader's own password, address and API tokens."""

from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from matchmaking.services.accounts.users import (
    password_change,
    signs_in_elsewhere,
    token_create,
    token_revoke,
)
from matchmaking.services.mail.outbox import address_set, mail_is_on, mail_trouble
from matchmaking.services.submit.uploads import storage_quota
from poolweb.pages.common import Request, paged, public_url, refusals_shown_in, shown_once
from poolweb.pages.password_forms import ChangePasswordForm


class TokenForm(forms.Form):
    name = forms.CharField(label="Token name", help_text="Where you will use it, such as laptop.")


class AddressForm(forms.Form):
    email = forms.EmailField(label="Your address", required=False, help_text="If empty, no mail.")


def account(request: Request) -> HttpResponse:
    user, posted = request.user, request.POST
    password_form = ChangePasswordForm(posted if "password" in posted else None, user)
    if password_form.is_valid():
        with refusals_shown_in(password_form):
            typed = password_form.cleaned_data
            password_change(user=user, present=typed.get("present", ""), password=typed["password"])
            update_session_auth_hash(request, user)
            messages.success(request, "Your password is set, and other browsers are signed out.")
            return redirect("account")
    token_form = TokenForm(posted if "name" in posted else None)
    if token_form.is_valid():
        with refusals_shown_in(token_form):
            token = token_create(user=user, name=token_form.cleaned_data["name"])
            return shown_once(request, "token", token, url=public_url(request))
    address_form = AddressForm(posted if "email" in posted else None, initial={"email": user.email})
    if address_form.is_valid():
        with refusals_shown_in(address_form):
            address_set(actor=user, user=user, email=address_form.cleaned_data["email"])
            messages.success(
                request, "Your address is saved." if user.email else "You get no mail."
            )
            return redirect("account")
    context = {
        "address_form": address_form,
        "mail_is_on": mail_is_on(),
        "mail_trouble": user.is_admin and mail_trouble(),
        "password_form": password_form,
        "signs_in_elsewhere": signs_in_elsewhere(user),
        "token_form": token_form,
        "quota": storage_quota(user),
        "page": paged(request, user.api_tokens.all()),
    }
    return render(request, "pages/account.html", context)


@require_POST
def revoke(request: Request, token_id: int) -> HttpResponse:
    token_revoke(user=request.user, token_id=token_id)
    messages.success(request, "The token is revoked.")
    return redirect("account")
