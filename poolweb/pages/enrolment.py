"""Adding machines, shutting them out and retiring them."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from matchmaking.models import Pool
from matchmaking.services.machines.enrolment import (
    MAX_LABEL_LENGTH,
    TokenTerms,
    join_token_create,
    join_token_revoke,
    join_tokens_listed,
    require_agents,
)
from matchmaking.services.machines.retirement import (
    machine_retire,
    machine_revoke,
    retired_machines,
)
from poolweb.join_command import join_command, obstacle_to_joining
from poolweb.pages.common import Request, paged, pool_page, refusals_shown_in, shown_once

LIVES = [(1, "An hour"), (24, "A day"), (168, "A week"), (720, "30 days"), (8760, "A year")]


class TermsForm(forms.Form):
    label = forms.CharField(
        required=False, max_length=MAX_LABEL_LENGTH, help_text="To know it by, such as rack 3."
    )
    hours = forms.TypedChoiceField(label="Works for", choices=LIVES, coerce=int, initial=24)
    max_uses = forms.IntegerField(
        label="Number of machines", required=False, min_value=1, help_text="If empty, any number."
    )
    group = forms.ChoiceField(required=False, help_text="They enter it, and start with its policy.")

    def __init__(self, request: Request, pool: Pool) -> None:
        super().__init__(request.POST if request.method == "POST" else None, label_suffix="")
        names = pool.machine_groups.filter(constraint="").values_list("name", flat=True)
        group = self.fields["group"]
        assert isinstance(group, forms.ChoiceField)
        group.choices = [("", "None"), *((name, name) for name in names)]


@pool_page
def add(request: Request, pool: Pool) -> HttpResponse:
    tokens = join_tokens_listed(actor=request.user, pool=pool)
    require_agents(pool)
    form, obstacle = TermsForm(request, pool), obstacle_to_joining(request)
    if not obstacle and form.is_valid():
        with refusals_shown_in(form):
            terms = TokenTerms(**form.cleaned_data)
            token = join_token_create(actor=request.user, pool=pool, terms=terms)
            command = join_command(request, token)
            is_plain = " http://" in command
            return shown_once(request, "join", command, pool=pool, terms=terms, is_plain=is_plain)
    context = {"pool": pool, "form": form, "obstacle": obstacle, "page": paged(request, tokens)}
    return render(request, "pages/machine_add.html", context)


@require_POST
@pool_page
def revoke_token(request: Request, pool: Pool, number: int) -> HttpResponse:
    join_token_revoke(actor=request.user, pool=pool, number=number)
    messages.success(request, "The token is revoked. Machines that joined with it stay.")
    return redirect("machine-add", pool.name)


@require_POST
@pool_page
def revoke(request: Request, pool: Pool, name: str) -> HttpResponse:
    machine_revoke(actor=request.user, pool=pool, name=name)
    return redirect("machine", pool.name, name)


@require_POST
@pool_page
def retire(request: Request, pool: Pool, name: str) -> HttpResponse:
    at_once = "at_once" in request.POST
    if machine_retire(actor=request.user, pool=pool, name=name, at_once=at_once).retired_at:
        messages.success(request, f"{name} is retired.")
        return redirect("machines-retired", pool.name)
    return redirect("machine", pool.name, name)


@pool_page
def retired(request: Request, pool: Pool) -> HttpResponse:
    page = paged(request, retired_machines(pool))
    return render(request, "pages/machines_retired.html", {"pool": pool, "page": page})
