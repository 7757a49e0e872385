"""Listing machine groups, and making, changing, draining and deleting one."""

import re
from functools import partial

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from matchmaking.engine.settings.machine_groups import FACTS
from matchmaking.models import MachineGroup, Pool
from matchmaking.models.machine_groups import in_order
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_actions, require_admin
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.draining import group_drain, group_resume
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.machines.names import group_named
from matchmaking.services.machines.search import Total, loads_of
from matchmaking.services.policy.history import differences
from poolweb.pages.common import Request, fingerprint_of, pool_page, refusals_shown_in
from poolweb.pages.fields import CODE, TextField
from poolweb.pages.word_diff import marked


class GroupForm(forms.Form):
    name = forms.SlugField(max_length=50, help_text="Letters, digits, - and _.")
    machines = TextField(
        required=False,
        widget=forms.Textarea(CODE | {"rows": 3}),
        help_text="Names, with spaces or commas between. They need not have joined yet.",
    )
    constraint = TextField(
        label="Or a constraint",
        required=False,
        widget=forms.Textarea(CODE | {"rows": 2, "placeholder": "TotalGPUs > 0"}),
        help_text=f"It can read {', '.join(FACTS)}.",
    )
    order = forms.IntegerField(
        initial=0, help_text="For a machine in several groups, the highest order wins."
    )

    def definition(self) -> GroupDefinition:
        typed = self.cleaned_data
        names = re.findall(r"[^\s,]+", typed["machines"])
        return GroupDefinition(names, typed["constraint"], typed["order"])


class DrainForm(forms.Form):
    reason = forms.CharField(required=False, help_text="Shown on each machine's page.")
    evict = forms.BooleanField(
        required=False, label="Evict their jobs, rather than let them finish"
    )


@pool_page
def machine_groups(request: Request, pool: Pool) -> HttpResponse:
    settings = scopes_of(pool).groups
    known = {each.name: each for each in loads_of(pool, pool.machines.all())}
    drained = set(pool.machines.exclude(drain="").values_list("name", flat=True))
    rows = [
        {
            "group": group,
            "total": Total(known[name] for name in group.members if name in known),
            "missing": [name for name in group.members if name not in known],
            "drained": len(drained.intersection(group.members)),
            "settings": sorted(settings.get(group.name, {})),
        }
        for group in in_order(pool.machine_groups.all())
    ]
    return render(request, "pages/machine_groups.html", {"pool": pool, "rows": rows})


@pool_page
def drain(request: Request, pool: Pool, name: str) -> HttpResponse:
    """Says first how much it would take out of service."""
    require_admin(request.user, "drain and resume machines")
    require_actions(pool)
    group, form = group_named(pool, name), DrainForm(request.POST or None)
    if not pool.runs_jobs:
        form.initial["evict"] = form.fields["evict"].disabled = True
        form.fields["evict"].help_text = "HTCondor always does, after their retirement time."
    if form.is_valid():
        with refusals_shown_in(form):
            count = group_drain(actor=request.user, group=group, **form.cleaned_data)
            messages.success(request, f"Draining {count:,} machine{pluralize(count)} of {name}.")
            return redirect("machine-groups", pool.name)
    total = Total(loads_of(pool, group.machines()))
    context = {"pool": pool, "group": group, "form": form, "total": total}
    return render(request, "pages/machine_group_drain.html", context)


@require_POST
@pool_page
def resume(request: Request, pool: Pool, name: str) -> HttpResponse:
    count = group_resume(actor=request.user, group=group_named(pool, name))
    messages.success(request, f"Resumed {count:,} machine{pluralize(count)} of {name}.")
    return redirect("machine-groups", pool.name)


@pool_page
def machine_group(request: Request, pool: Pool, name: str | None = None) -> HttpResponse:
    """Saves only what its last answer showed, and otherwise shows what it would do now."""
    require_admin(request.user, "change machine groups")
    group = group_named(pool, name) if name else None
    form, deleting = _form(request, group), bool(group) and "delete" in request.POST
    if deleting:
        form.fields.clear()
    context: dict[str, object] = {"pool": pool, "group": group, "form": form, "deleting": deleting}
    if form.is_valid():
        with refusals_shown_in(form):
            chosen = name or form.cleaned_data["name"]
            if group is None and pool.machine_groups.filter(name=chosen).exists():
                raise InvalidError(f"There is a group named {chosen} already.", "name")
            wanted = None if deleting else form.definition()
            change = partial(group_change, actor=request.user, pool=pool, name=chosen)
            review = change(definition=wanted, dry_run=True)
            does_harm = bool(review.preview and review.preview.does_harm)
            fingerprint = fingerprint_of(chosen, wanted, does_harm)
            if request.POST.get("shown") == fingerprint:
                change(definition=wanted, confirmed=does_harm)
                messages.success(request, f"{'Deleted' if deleting else 'Saved'} group {chosen}.")
                return redirect("machine-groups", pool.name)
            lost = scopes_of(pool).groups.get(chosen, {}) if deleting else {}
            context |= {"review": review, "fingerprint": fingerprint}
            if group and deleting:
                context["windows"] = group.maintenance_windows.filter(ends_at__gt=pool.now)
            context |= {"differences": marked(differences(lost, {}))}
    return render(request, "pages/machine_group.html", context)


def _form(request: Request, group: MachineGroup | None) -> GroupForm:
    if group is None:
        return GroupForm(request.POST or None)
    listed = "" if group.constraint else " ".join(group.members)
    initial = {"machines": listed, "constraint": group.constraint, "order": group.order}
    form = GroupForm(request.POST or None, initial=initial)
    del form.fields["name"]
    return form
