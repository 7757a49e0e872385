"""Users' and groups' priorities and shares, which admins edit in place."""

import json

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render

from matchmaking.models import Pool
from matchmaking.models.samples import Span
from matchmaking.models.shares import group_key
from matchmaking.services.accounting.shares import share_history
from matchmaking.services.accounting.standings import Standings, UserShare
from matchmaking.services.accounting.submitters import (
    group_quota_set,
    submitter_update,
    usage_reset,
)
from matchmaking.services.checks import require_actions, require_admin
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.policy.edits import UnconfirmedError
from poolweb.pages.common import Request, filters_of, pool_page, refusals_shown_in
from poolweb.pages.lists import uncounted_page

MOST_SUGGESTIONS = 200


class Choices(forms.Form):
    q = forms.CharField(required=False, max_length=400)
    user = forms.CharField(required=False, max_length=700, help_text="Whose shares are drawn.")
    group = forms.CharField(required=False, max_length=400, help_text="Drawn in a user's place.")
    other = forms.CharField(required=False, max_length=700, help_text="The user's rival.")
    span = forms.ChoiceField(required=False, choices=[(each.value, each.value) for each in Span])
    edit = forms.CharField(required=False, max_length=700)
    edit_group = forms.CharField(required=False, max_length=400)


class PriorityForm(forms.Form):
    name = forms.CharField(label="User", help_text="As in ann, or physics.ann within a group.")
    factor = forms.FloatField(required=False, help_text="Half the factor is twice the share.")
    floor = forms.FloatField(required=False, help_text="Cores that they get first.")
    ceiling = forms.FloatField(required=False, help_text="The most that they may use.")


class QuotaForm(forms.Form):
    quota = forms.CharField(max_length=40)
    based_on = forms.IntegerField(widget=forms.HiddenInput, min_value=0, max_value=2**31 - 1)
    confirmed = forms.CharField(required=False, help_text="The quota that was warned about.")
    needs_confirming = False


@pool_page
def priorities(request: Request, pool: Pool) -> HttpResponse:
    chosen, standings = filters_of(Choices(request.GET)), Standings(pool)
    form: forms.Form
    if chosen["edit_group"]:
        group = standings.group_named(chosen["edit_group"])
        initial = {"quota": group.quota, "based_on": pool.policy_number}
        form = QuotaForm(request.POST or None, initial=initial)
        is_saved = form.is_valid() and _quota_save(request, pool, group.name, form)
    else:
        present = _limits(standings.named(chosen["edit"])) if chosen["edit"] else {}
        form = PriorityForm(request.POST or None, initial=present)
        is_saved = form.is_valid() and _limits_save(request, pool, form)
    if is_saved:
        query = request.GET.copy()
        for name in ("edit", "edit_group"):
            query.pop(name, None)
        return HttpResponseRedirect(f"{request.path}?{query.urlencode()}".removesuffix("?"))
    found = [each for each in standings.users if chosen["q"].lower() in each.name.lower()]
    context = {
        "pool": pool,
        "standings": standings,
        "page": uncounted_page(request, found),
        "form": form,
        "chosen": chosen,
        "may_edit": request.user.is_admin and pool.takes_actions,
        "suggestions": standings.users[:MOST_SUGGESTIONS],
        **_comparison(request, standings, chosen),
    }
    return render(request, "pages/priorities.html", context)


@pool_page
def reset_usage(request: Request, pool: Pool) -> HttpResponse:
    """Of `?user=`, or of everyone."""
    require_admin(request.user, "reset usage")
    require_actions(pool)
    standings, name = Standings(pool), request.GET.get("user")
    user = None if name is None else standings.named(name)
    if request.method == "POST":
        usage_reset(actor=request.user, pool=pool, name=user.name if user else None)
        messages.success(request, f"Reset the usage of {user.label if user else 'all users'}.")
        return redirect("priorities", pool.name)
    context = {"pool": pool, "one": user, "count": len(standings.users)}
    return render(request, "pages/reset_usage.html", context)


def _limits(user: UserShare) -> dict[str, object]:
    submitter = user.submitter
    limits = {
        "factor": submitter.factor if submitter.factor_is_own else None,
        "floor": submitter.floor or None,
        "ceiling": submitter.ceiling,
    }
    whole = {key: int(it) for key, it in limits.items() if it is not None and it == int(it)}
    return {"name": submitter.name, **limits, **whole}


def _limits_save(request: Request, pool: Pool, form: forms.Form) -> bool:
    settable = ("factor", "floor", "ceiling") if pool.runs_jobs else ("factor",)
    changes = {name: form.cleaned_data[name] for name in settable}
    with refusals_shown_in(form):
        try:
            name = form.cleaned_data["name"]
            updated = submitter_update(actor=request.user, pool=pool, name=name, changes=changes)
        except NotFoundError as error:
            raise InvalidError(str(error), "name") from None
        messages.success(request, f"Saved the settings of {updated}.")
    return not form.errors


def _quota_save(request: Request, pool: Pool, name: str, form: QuotaForm) -> bool:
    given = form.cleaned_data
    with refusals_shown_in(form):
        try:
            revision = group_quota_set(
                actor=request.user,
                pool=pool,
                name=name,
                quota=given["quota"],
                based_on=given["based_on"],
                confirmed=given["confirmed"] == given["quota"],
            )
        except UnconfirmedError:
            form.needs_confirming = True
            raise
        done = f"Saved the quota of {name} as {revision}." if revision else "Nothing changed."
        messages.success(request, done)
    return not form.errors


def _comparison(
    request: Request, standings: Standings, chosen: dict[str, str]
) -> dict[str, object]:
    """Two users, why one is ahead, and their charts. A mistyped name spoils only this part."""
    span = Span(chosen["span"] or Span.DAY)
    context: dict[str, object] = {"span": span, "spans": list(Span)}
    drawn: dict[str, str] = {}
    try:
        if chosen["group"]:
            name = standings.group_named(chosen["group"]).name
            drawn[group_key(name)] = f"Group {name}"
        pair = standings.pair(request.user, chosen["user"], chosen["other"])
        context["pair"] = pair
        drawn |= {each.name: each.label for each in pair[: 2 - len(drawn)]}
        if len(pair) == 2:
            context["precedence"] = standings.compare(*pair)
    except (NotFoundError, InvalidError) as error:
        context["refusal"] = str(error)
    return context | {"charts": _charts(standings.pool, drawn, span)}


def _charts(pool: Pool, titles: dict[str, str], span: Span) -> list[tuple[str, str]]:
    """On one scale. A pool with no samples has none."""
    histories = share_history(pool, list(titles), span)
    known = [it for each in histories for it in each.actual + each.deserved if it is not None]
    charts = []
    for title, history in zip(titles.values(), histories, strict=True):
        series = [
            {"label": "Actual", "values": history.actual, "tone": "accent"},
            {"label": "Deserved", "values": history.deserved, "tone": "warn"},
        ]
        chart = {"times": history.times, "series": series, "max": max(known, default=0)}
        charts.append((title, json.dumps(chart)))
    return charts if known else []
