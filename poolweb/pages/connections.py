"""For admins: connecting an HTCondor pool, and looking after the connection."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from matchmaking import bridge
from matchmaking.models import Connection, Pool, User
from matchmaking.services.checks import require_admin
from matchmaking.services.mirror import connections
from matchmaking.services.mirror.connection_check import findings_grouped
from matchmaking.services.mirror.owner_mappings import owner_map, user_named
from poolweb.pages.common import Request, pool_page, refusals_shown_in
from poolweb.pages.sign_in import wanted_page

MOST_SUGGESTED = 200
PLAIN = {"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false"}


class TokenForm(forms.Form):
    collector = forms.CharField(
        help_text="Host or host:port. Separate several with commas.",
        widget=forms.TextInput({"placeholder": "cm.example.org", **PLAIN}),
    )
    token = forms.CharField(
        help_text="An IDTOKEN. It is never shown again.",
        widget=forms.PasswordInput({"autocomplete": "off"}),
    )


class ConnectForm(TokenForm):
    name = forms.CharField(
        label="Pool name",
        help_text="Letters, digits, hyphens and underscores.",
        widget=forms.TextInput({"placeholder": "campus", **PLAIN}),
    )
    field_order = ["name"]


class SettingsForm(forms.Form):
    refresh_seconds = forms.IntegerField(label="Seconds between readings")
    history_days = forms.IntegerField(label="Days of history to keep", help_text="0: for ever.")


class OwnerForm(forms.Form):
    user = forms.CharField(widget=forms.TextInput({"list": "unmapped", **PLAIN}))
    owner = forms.CharField(label="HTCondor owner", required=False, widget=forms.TextInput(PLAIN))


@sensitive_post_parameters("token")
def connect(request: Request) -> HttpResponse:
    require_admin(request.user, "connect a pool")
    form = ConnectForm(request.POST or None)
    if form.is_valid():
        with refusals_shown_in(form):
            pool = connections.connection_create(actor=request.user, **form.cleaned_data)
            return redirect("connection", pool.name)
    context = {
        "form": form,
        "connections": Connection.objects.select_related("pool").order_by("pk"),
        "lack": "" if bridge.is_installed() else str(bridge.NotInstalledError()),
    }
    return render(request, "pages/connect.html", context)


@sensitive_post_parameters("token")
@pool_page
def connection(request: Request, pool: Pool) -> HttpResponse:
    """Its three forms are told apart by the name of their button."""
    link, actor = connections.connection_find(actor=request.user, pool=pool), request.user

    def map_owner(*, actor: User, pool: Pool, user: str, owner: str) -> None:
        owner_map(actor=actor, pool=pool, user=user_named(user), owner=owner)

    kinds: dict[str, tuple[type[forms.Form], Callable[..., None], str]] = {
        "replace": (TokenForm, connections.token_replace, "Replaced the token."),
        "change": (SettingsForm, connections.connection_change, "Saved."),
        "map": (OwnerForm, map_owner, "Saved."),
    }
    names = ("collector", "refresh_seconds", "history_days")
    initial, shown = {name: getattr(link, name) for name in names}, {}
    for button, (kind, service, done) in kinds.items():
        form = shown[button] = kind(
            request.POST if button in request.POST else None, initial=initial
        )
        if form.is_valid():
            with refusals_shown_in(form):
                service(actor=actor, pool=pool, **form.cleaned_data)
                messages.success(request, done)
                return redirect("connection", pool.name)
    return render(request, "pages/connection.html", {"forms": shown, **_facts(pool, link)})


def _facts(pool: Pool, link: Connection) -> dict[str, Any]:
    unmapped = User.objects.filter(is_active=True).exclude(owner_mappings__pool=pool)
    return {
        "pool": pool,
        "connection": link,
        "findings": findings_grouped(link),
        "daemons": pool.daemons.all(),
        "holds_policy": pool.startds.exclude(forms={}).exists(),
        "mappings": pool.owner_mappings.select_related("user"),
        "unmapped": unmapped.order_by("username")[:MOST_SUGGESTED],
    }


@require_POST
@pool_page
def actions(request: Request, pool: Pool) -> HttpResponse:
    allows = "allow" in request.POST
    connections.connection_change(actor=request.user, pool=pool, allows_actions=allows)
    messages.success(request, "Actions are allowed." if allows else f"{pool} is read-only.")
    return redirect("connection", pool.name)


@require_POST
@pool_page
def check(request: Request, pool: Pool) -> HttpResponse:
    connections.check_request(actor=request.user, pool=pool)
    if "next" in request.POST:
        return HttpResponseRedirect(wanted_page(request))
    return redirect("connection", pool.name)


@require_POST
@pool_page
def forget(request: Request, pool: Pool) -> HttpResponse:
    name = request.POST.get("schedd", "")
    connections.schedd_forget(actor=request.user, pool=pool, name=name)
    messages.success(request, f"Forgot the schedd {name}.")
    return redirect("connection", pool.name)


@require_POST
@pool_page
def disconnect(request: Request, pool: Pool) -> HttpResponse:
    connections.connection_delete(actor=request.user, pool=pool)
    messages.success(
        request, f"Disconnected {pool}. Its token still works until HTCondor revokes it."
    )
    return redirect("connect")
