"""Signing in and out, by password or by link."""

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, LogoutView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from matchmaking.models import AccessLink
from matchmaking.services.accounts import link_find, password_set
from poolweb.pages.common import refusals_shown_in
from poolweb.pages.password_forms import NewPasswordForm


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "The user name or the password is wrong.",
    }

    def clean_username(self) -> str:
        return str(self.cleaned_data["username"]).lower()


sign_in = LoginView.as_view(template_name="pages/sign_in.html", form_class=SignInForm)
sign_out = login_not_required(LogoutView.as_view(next_page="sign-in"))


@login_not_required
def link(request: HttpRequest, secret: str) -> HttpResponse:
    found = link_find(secret)
    if found.purpose == AccessLink.Purpose.SIGN_IN:
        login(request, found.user)
        return redirect("home")
    form = NewPasswordForm(request.POST or None)
    if form.is_valid():
        with refusals_shown_in(form):
            password_set(user=found.user, password=form.cleaned_data["password"])
            login(request, found.user)
            messages.success(request, f"Your password is set. You are signed in as {found.user}.")
            return redirect("home")
    return render(request, "pages/set_password.html", {"form": form, "person": found.user})
